-- Checks that a node takes writes, reads its clock, and sends the caller's own
-- subscription a heartbeat.
--
-- KEYS[1]  a scratch key on that node
-- Reply    seconds, microseconds
redis.call('DEL', KEYS[1])
redis.call('PUBLISH', channel .. ':' .. sender, '')
return redis.call('TIME')
