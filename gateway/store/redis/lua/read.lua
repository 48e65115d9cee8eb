-- Reads many runs. KEYS: three for each. ARGV: "follow" or "peek", then how many bytes to take
-- from each tape, and from which two offsets.
-- Gives seven values for each: state, info, the lease's end, two lengths, two slices.

local size = tonumber(ARGV[4])
local out = {}

local function slice(key, offset)
  return size > 0 and redis.call('GETRANGE', key, offset, offset + size - 1) or ''
end

for k = 1, #KEYS, 3 do
  local run = load(KEYS[k])
  if ARGV[3] == 'follow' and (run.state == 'running' or run.state == 'doubted') then
    set_following(KEYS[k], run.followers, true)
  end
  local values = {
    run.state, redis.call('HGET', KEYS[k], 'info') or '', run.lease or 0,
    redis.call('STRLEN', KEYS[k + 1]), redis.call('STRLEN', KEYS[k + 2]),
    slice(KEYS[k + 1], ARGV[5]), slice(KEYS[k + 2], ARGV[6]),
  }
  for _, value in ipairs(values) do table.insert(out, value) end
end
return out
