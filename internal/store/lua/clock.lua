-- Reads the clock of one shard. Behind a proxy a plain TIME may go to any.
--
-- KEYS[1]  any key on that shard
-- Reply    seconds, microseconds
return redis.call('TIME')
