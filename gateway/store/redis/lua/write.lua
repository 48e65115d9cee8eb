-- Appends to many runs. Each has its three KEYS and one ARGV, which packs the ttl, each tape's
-- expected length, two sizes, the token, the mode, info (or nothing) and the bytes for each tape.
-- Gives four values for each run that needs attention: its index, a verdict and two details.

local PUSHED_BYTES = 65536
local COMPACTED_BYTES = 1048576
local verdicts = {}

local function report(index, verdict, first, second)
  for _, value in ipairs({index, verdict, first or 0, second or 0}) do
    table.insert(verdicts, value)
  end
end

local function append(followers, id, tape, key, offset, data)
  if data == '' then return end
  redis.call('APPEND', key, data)
  if followers == '' then return end
  if #data > PUSHED_BYTES then
    broadcast(followers, 'changed', id, '')
  else
    broadcast(followers, tape, id .. ':' .. offset, data)
  end
end

-- APPEND leaves as much spare room again as a small string takes.
local function compact(key, length)
  if length > 0 and length < COMPACTED_BYTES then redis.call('SET', key, redis.call('GET', key)) end
end

local function write(index, k, packed)
  local ttl, events_at, relayed_at, info_size, events_size, token, mode, at =
    struct.unpack('>dddI4I4ss', packed)
  local info = packed:sub(at, at + info_size - 1)
  local events = packed:sub(at + info_size, at + info_size + events_size - 1)
  local relayed = packed:sub(at + info_size + events_size)
  local key, run = KEYS[k], load(KEYS[k])
  if run.state == 'missing' or run.state == 'deleted' then return report(index, run.state) end
  if run.token ~= token or run.state == 'orphaned' or run.state == 'lost' then
    return report(index, 'fenced')
  end
  if run.state == 'ended' then return end

  local id = run_id(key)
  local has_events = redis.call('STRLEN', KEYS[k + 1])
  local has_relayed = relayed_at + #relayed > 0 and redis.call('STRLEN', KEYS[k + 2]) or 0
  if has_events == events_at and has_relayed == relayed_at then
    -- The last frames are fetched, not pushed, so that they arrive together with the end status.
    local followers = mode == 'finish' and '' or run.followers
    append(followers, id, 'events', KEYS[k + 1], events_at, events)
    append(followers, id, 'relayed', KEYS[k + 2], relayed_at, relayed)
  elseif has_events ~= events_at + #events or has_relayed ~= relayed_at + #relayed then
    -- What is stored stays in doubt until the writer has made it whole.
    redis.call('HSET', key, 'server', '')
    return report(index, 'length', has_events, has_relayed)
  end

  if info ~= '' then redis.call('HSET', key, 'info', info) end
  if run.state == 'doubted' and mode ~= 'repair' then
    redis.call('HSET', key, 'server', server())
  end
  if mode == 'finish' then
    redis.call('HSET', key, 'ended', 'ended')
    compact(KEYS[k + 1], events_at + #events)
    compact(KEYS[k + 2], relayed_at + #relayed)
    keep(k, now + ttl)
    broadcast(run.followers, 'changed', id, '')
  elseif mode == 'release' then
    redis.call('HSET', key, 'lease', now)
    keep(k, now + lease + ttl)
    broadcast(run.followers, 'changed', id, '')
  elseif mode ~= 'append' then
    redis.call('HSET', key, 'lease', now + lease)
    keep(k, now + lease + ttl)
  elseif (has_events == 0 and events ~= '') or (has_relayed == 0 and relayed ~= '') then
    keep(k, run.lease + ttl)
  end
  if run.cancel then report(index, 'cancel', run.cancel) end
end

for index = 0, #KEYS / 3 - 1 do write(index, index * 3 + 1, ARGV[index + 3]) end
deliver()
return verdicts
