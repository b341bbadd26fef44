-- Asks the holder of each lease to publish its end.
--
-- KEYS   entries
-- ARGV   per key: the version and token of the lease
-- Reply  per key: 1 noted, 0 the lease has already ended
local reply = {}
for i = 1, #KEYS do
  reply[i] = 0
  if head(i, '8') == ARGV[first + i - 1] then
    redis.call('SETRANGE', KEYS[i], '15', '\1')
    reply[i] = 1
  end
end
return reply
