-- Files a run under its owner, or says anew for how long it stays there.
-- KEYS: the expiries, the lists it belongs to, the lists it leaves, its names, and, if it has a
-- channel, the channel's record and members.
-- ARGV: run id, start time, how long it stays (0: it is gone), ttl, the three counts of keys,
-- "link" to take over the names, the channel's digest, a fresh epoch, the number of tombstones.

local expiries, id, started, stay, ttl = KEYS[1], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local linking = ARGV[10] == 'link'

local at = 1
local function next_keys(count, action)
  for _ = 1, tonumber(count) do
    at = at + 1
    action(KEYS[at])
  end
end

redis.call('ZADD', expiries, now + stay, id)
for _, gone in ipairs(redis.call('ZRANGE', expiries, 0, now, 'BYSCORE', 'LIMIT', 0, 16)) do
  redis.call('ZREM', expiries, gone)
end
local last = tonumber(redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2] or now)
redis.call('PEXPIREAT', expiries, last)

next_keys(ARGV[7], function(list)
  redis.call('ZADD', list, started, id)
  for _, oldest in ipairs(redis.call('ZRANGE', list, 0, 7)) do
    if not is_gone(expiries, oldest) then break end
    redis.call('ZREM', list, oldest)
  end
  redis.call('PEXPIREAT', list, last)
end)

next_keys(ARGV[8], function(list) redis.call('ZREM', list, id) end)

next_keys(ARGV[9], function(name)
  if linking then redis.call('SET', name, id) end
  if redis.call('GET', name) == id then redis.call('PEXPIREAT', name, now + stay) end
end)

local function trim(members, tombstones)
  for _ = 1, 2 do
    local edge = redis.call('ZRANGE', members, tombstones, tombstones)[1]
    if not edge or not is_gone(expiries, edge) then return end
    for _, member in ipairs(redis.call('ZRANGE', members, 0, tombstones - 1)) do
      if not is_gone(expiries, member) then return end
    end
    redis.call('ZPOPMIN', members)
  end
end

local channel, members = KEYS[at + 1], KEYS[at + 2]
if channel then
  if linking and not redis.call('ZSCORE', members, id) then
    channel_epoch(channel, ARGV[12])
    redis.call('ZADD', members, redis.call('HINCRBY', channel, 'next', 1) - 1, id)
    trim(members, tonumber(ARGV[13]))
    broadcast(redis.call('HGET', channel, 'followers') or '', 'channel', ARGV[11], '')
  end
  local deadline = math.max(last + ttl, now + lease)
  redis.call('PEXPIREAT', channel, deadline)
  redis.call('PEXPIREAT', members, deadline)
end
deliver()
return 1
