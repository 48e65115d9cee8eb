-- KEYS: a lock. ARGV: "hold" or "free", and a token. Gives 1 if the token held or got it.

local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[4] then return 0 end
if ARGV[3] == 'free' then
  redis.call('DEL', KEYS[1])
else
  -- Taking and renewing are one, so that a renewal restores a lock that a failover lost.
  redis.call('SET', KEYS[1], ARGV[4], 'PX', lease)
end
return 1
