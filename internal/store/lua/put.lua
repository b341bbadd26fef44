-- Stores plain values.
--
-- KEYS   where
-- ARGV   per key: the value, then its life in milliseconds
-- Reply  per key: 1
local reply = {}
for i = 1, #KEYS do
  redis.call('SET', KEYS[i], ARGV[first + 2 * i - 2], 'PX', ARGV[first + 2 * i - 1])
  reply[i] = 1
end
return reply
