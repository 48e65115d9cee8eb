-- Registers a run. KEYS: the run's. ARGV: token, info, ttl, names.

-- The last tenth of the memory is kept for the runs that are already live.
local memory = redis.call('INFO', 'memory')
local limit = tonumber(string.match(memory, '\nmaxmemory:(%d+)') or 0)
if limit > 0 and tonumber(string.match(memory, '\nused_memory:(%d+)')) > limit * 0.9 then
  return redis.error_reply('OOM no room for a new run')
end

redis.call('HSET', KEYS[1], 'token', ARGV[3], 'info', ARGV[4], 'names', ARGV[6],
  'holder', node, 'lease', now + lease, 'server', server(), 'read', now)
keep(1, now + lease + ARGV[5])
return 1
