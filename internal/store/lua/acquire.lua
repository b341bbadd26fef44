-- Takes the lease of each entry that is missing, and reads the others. A full Redis
-- grants none, and still returns what it has.
--
-- KEYS   entries
-- ARGV   per key: a head that holds a new lease
-- Reply  per key: the version and token of the lease, or else the entry, or nil
local reply = {}
for i = 1, #KEYS do
  local mine = ARGV[first + i - 1]
  local set = redis.pcall('SET', KEYS[i], mine, 'NX', 'PX', lease)
  reply[i] = set and set.ok and string.sub(mine, 1, 9) or redis.call('MGET', KEYS[i])[1] or false
end
return reply
