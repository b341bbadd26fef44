-- Extends each lease that still stands.
--
-- KEYS   entries
-- ARGV   per key: the claim, with the lease's token and its new deadline
-- Reply  per key: 1 renewed, 0 the lease is gone
local reply = {}
for i = 1, #KEYS do
  local claim = ARGV[first + i - 1]
  reply[i] = 0
  if head(i, '8') == string.sub(claim, 1, 9) then
    redis.call('SETRANGE', KEYS[i], '0', claim)
    outlast(i)
    reply[i] = 1
  end
end
return reply
