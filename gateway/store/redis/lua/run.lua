-- The small operations on one run. KEYS: the run's. ARGV: the operation and its argument.

local key, operation, argument = KEYS[1], ARGV[3], ARGV[4]
local run = load(key)
if run.state == 'missing' or run.state == 'deleted' then return false end

local result = 0
if operation == 'cancel' then
  if run.state ~= 'ended' and redis.call('HSETNX', key, 'cancel', argument) == 1 then
    post(run.holder, 'cancel', run_id(key), argument)
  end
elseif operation == 'delete' then
  -- The marker tells a writer that the run was deleted and not lost.
  result = redis.call('HGET', key, 'info')
  redis.call('UNLINK', unpack(KEYS))
  redis.call('HSET', key, 'token', '', 'ended', 'deleted')
  redis.call('PEXPIRE', key, lease)
  post(run.holder, 'deleted', run_id(key), '')
  broadcast(run.followers, 'changed', run_id(key), '')
elseif operation == 'name' then
  local names = redis.call('HGET', key, 'names')
  if not string.find(names, argument, 1, true) then
    redis.call('HSET', key, 'names', names .. ' ' .. argument)
  end
elseif operation == 'leave' then
  set_following(key, run.followers, false)
  if argument == 'read' then redis.call('HSET', key, 'read', now) end
elseif operation == 'unread' then
  result = now - redis.call('HGET', key, 'read')
  each_follower(run.followers, function() result = 0 end)
end
deliver()
return result
