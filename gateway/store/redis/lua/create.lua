-- Registers a run. KEYS: the run's. ARGV: token, info, ttl, names, the owner's bytes.

-- The last tenth of the memory is kept for the runs that are already live, and the tenth
-- before it for owners who hold little, so that one owner cannot shut the others out.
local memory = redis.call('INFO', 'memory')
local limit = tonumber(string.match(memory, '\nmaxmemory:(%d+)') or 0)
local room = tonumber(ARGV[7]) > limit * 0.02 and 0.8 or 0.9
if limit > 0 and tonumber(string.match(memory, '\nused_memory:(%d+)')) > limit * room then
  return redis.error_reply('OOM no room for a new run')
end

redis.call('HSET', KEYS[1], 'token', ARGV[3], 'info', ARGV[4], 'names', ARGV[6],
  'holder', node, 'lease', now + lease, 'server', server(), 'read', now)
keep(1, now + lease + ARGV[5])
return 1
