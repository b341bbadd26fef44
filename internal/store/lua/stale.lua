-- Ends the freshness of entries, revokes their leases, and tells the fleet.
-- What cannot be marked is deleted.
--
-- KEYS   entries
-- ARGV   per key: a head with no lease and the time of the mark
-- Reply  per key: 1
local reply = {}
for i = 1, #KEYS do
  local old, new = head(i, '22') or '', ARGV[first + i - 1]
  local marked = false
  if #old == 23 and string.byte(old) == string.byte(new) then
    if string.sub(old, 18) ~= string.rep('\0', 6) then
      new = string.sub(new, 1, 17) -- a second mark must not make it younger
    end
    marked = type(redis.pcall('SETRANGE', KEYS[i], '0', new)) == 'number'
  end
  if not marked then
    redis.call('DEL', KEYS[i])
  end
  reply[i] = 1
end
publish('stale', KEYS)
return reply
