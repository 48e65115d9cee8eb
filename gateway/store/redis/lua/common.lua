-- Precedes every script. ARGV[1] is the calling node, ARGV[2] its lease in milliseconds.
-- Every script is safe to repeat, because a broken connection hides whether it ran.

local node, lease = ARGV[1], tonumber(ARGV[2])

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Names this server's unbroken history. It changes with a restart and with a failover, the two
-- ways in which acknowledged writes get lost.
local replid
local function server()
  replid = replid or string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
  return replid
end

-- A run's record, with its `state`.
local function load(key)
  local f = redis.call('HMGET', key, 'token', 'lease', 'server', 'ended', 'followers', 'cancel',
    'holder')
  local run = {
    token = f[1], lease = tonumber(f[2]), followers = f[5] or '', cancel = f[6], holder = f[7],
  }
  if not run.token then
    run.state = 'missing'
  elseif f[4] then
    run.state = f[4]
  elseif f[3] == server() then
    run.state = run.lease > now and 'running' or 'orphaned'
  else
    -- Only the writer knows whether this server has all of the log.
    run.state = run.lease > now and 'doubted' or 'lost'
  end
  return run
end

local function keep(at, deadline)
  for i = at, at + 2 do redis.call('PEXPIREAT', KEYS[i], deadline) end
end

-- Messages for one node are sent together, by `deliver`.
local mail = {}
local function post(to, kind, name, data)
  mail[to] = mail[to] or {}
  table.insert(mail[to], kind .. ' ' .. name .. ' ' .. #data .. '\n' .. data)
end

local function deliver()
  for to, messages in pairs(mail) do
    local inbox = string.match(KEYS[1], '^.-}') .. ':inbox:' .. to
    redis.call('SPUBLISH', inbox, table.concat(messages))
  end
end

-- Followers are a string of "node:deadline " entries, so that a dead node drops out.
local function each_follower(followers, action)
  for name, deadline in string.gmatch(followers, '(%x+):(%d+) ') do
    if tonumber(deadline) > now then action(name, deadline) end
  end
end

local function broadcast(followers, kind, name, data)
  if followers == '' then return end
  each_follower(followers, function(to) post(to, kind, name, data) end)
end

local function set_following(key, followers, following)
  local entries = {following and string.format('%s:%d ', node, now + lease) or nil}
  each_follower(followers, function(name, deadline)
    if name ~= node then table.insert(entries, name .. ':' .. deadline .. ' ') end
  end)
  redis.call('HSET', key, 'followers', table.concat(entries))
end

local function run_id(key)
  return string.match(key, '[^:]+$')
end

local function is_gone(expiries, id)
  return tonumber(redis.call('ZSCORE', expiries, id) or 0) <= now
end

-- A channel's numbers hold for one server's history: another may lack the newest of them.
local function channel_epoch(key, fresh)
  local f = redis.call('HMGET', key, 'epoch', 'server')
  if f[1] and f[2] == server() then return f[1] end
  redis.call('HSET', key, 'epoch', fresh, 'server', server())
  return fresh
end
