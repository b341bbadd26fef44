-- Deletes entries, which revokes their leases, and tells the fleet. A full
-- Redis lets a script write only if it has begun by deleting.
--
-- KEYS   entries
-- ARGV   nothing, or per key: a head that holds a new lease
-- Reply  per key: 1
local reply = {}
for i = 1, #KEYS do
  redis.call('DEL', KEYS[i])
  if ARGV[first] then
    redis.call('SET', KEYS[i], ARGV[first + i - 1], 'PX', lease)
  end
  reply[i] = 1
end
publish('drop', KEYS)
return reply
