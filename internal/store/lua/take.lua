-- Takes the lease of each entry that is still as the caller saw it.
--
-- KEYS   entries
-- ARGV   per key: the claim that the caller saw, empty if there was no entry;
--        then a whole head, which replaces the entry, or only the start of
--        one, which leaves its values in place
-- Reply  per key: 1 taken, 0 the entry has changed
local reply = {}
for i = 1, #KEYS do
  local seen, mine = ARGV[first + 2 * i - 2], ARGV[first + 2 * i - 1]
  if seen == '' and redis.call('SET', KEYS[i], mine, 'NX', 'PX', lease) then
    reply[i] = 1
  elseif (head(i, '14') or '') ~= seen then
    reply[i] = 0
  elseif #mine == 23 then
    redis.call('SET', KEYS[i], mine, 'PX', lease)
    reply[i] = 1
  else
    redis.call('SETRANGE', KEYS[i], '0', mine)
    outlast(i)
    reply[i] = 1
  end
end
return reply
