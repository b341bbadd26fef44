-- Reads keys on their master. A proxy may send a plain MGET to a replica.
--
-- KEYS   any
-- Reply  per key: its value, or nil
local reply = {}
for i = 1, #KEYS do
  reply[i] = redis.call('MGET', KEYS[i])[1] or false
end
return reply
