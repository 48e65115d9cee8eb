-- Takes over an orphan whose tapes have the given lengths.
-- KEYS: the run's. ARGV: token, ttl, two lengths. Gives its names and any cancel, or nil.

local run = load(KEYS[1])
if run.token ~= ARGV[3] then
  if run.state ~= 'orphaned'
    or redis.call('STRLEN', KEYS[2]) ~= tonumber(ARGV[5])
    or redis.call('STRLEN', KEYS[3]) ~= tonumber(ARGV[6]) then
    return false
  end
  redis.call('HSET', KEYS[1], 'token', ARGV[3], 'holder', node, 'lease', now + lease, 'read', now)
  keep(1, now + lease + ARGV[4])
elseif run.state ~= 'running' then
  return false
end
return {redis.call('HGET', KEYS[1], 'names'), run.cancel}
