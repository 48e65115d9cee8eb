-- One page of a list, newest first. KEYS: the expiries, the list.
-- ARGV: the latest start time, how many entries with that time to skip, the page's size.
-- Gives three values for each entry: the run id, its start time, and 1 if it is gone.

local entries = redis.call('ZRANGE', KEYS[2], ARGV[3], '-inf', 'BYSCORE', 'REV',
  'LIMIT', ARGV[4], ARGV[5], 'WITHSCORES')
local out = {}
for i = 1, #entries, 2 do
  table.insert(out, entries[i])
  table.insert(out, entries[i + 1])
  table.insert(out, is_gone(KEYS[1], entries[i]) and 1 or 0)
end
return out
