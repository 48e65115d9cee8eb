-- Follows a channel. KEYS: its record and members. ARGV: a fresh epoch, then the epoch and the
-- next number that the caller knows, and the most runs to give.
-- Gives the epoch, the first number that is kept, and the runs that the caller lacks.

local channel, members = KEYS[1], KEYS[2]
local epoch = channel_epoch(channel, ARGV[3])
set_following(channel, redis.call('HGET', channel, 'followers') or '', true)
for _, key in ipairs(KEYS) do
  if redis.call('PTTL', key) < 2 * lease then redis.call('PEXPIRE', key, 2 * lease) end
end

local from = epoch == ARGV[4] and ARGV[5] or 0
local out = redis.call('ZRANGE', members, from, '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[6])
table.insert(out, 1, tonumber(redis.call('ZRANGE', members, 0, 0, 'WITHSCORES')[2] or 0))
table.insert(out, 1, epoch)
return out
