-- KEYS: a name. Gives the id of its run.

return redis.call('GET', KEYS[1])
