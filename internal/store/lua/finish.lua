-- Ends each lease that still stands, and wakes those who watch it.
--
-- KEYS   entries
-- ARGV   per key: the version and token of the lease; then bytes; then what to
--        do with them: "patch" the head, "delete" the entry, store them as the
--        entry "forever", or store them for this many milliseconds
-- Reply  per key: 1 done, 0 the lease was gone, 2 Redis is full and the entry
--        was deleted instead
local reply, watched = {}, {}
for i = 1, #KEYS do
  local at = first + 3 * i - 3
  local bytes, action = ARGV[at + 1], ARGV[at + 2]
  local found = head(i, '15') or ''
  reply[i] = 0
  if string.sub(found, 1, 9) == ARGV[at] then
    local awaited = string.byte(found, 16) == 1
    local result
    if action == 'patch' then
      result = redis.pcall('SETRANGE', KEYS[i], '0', bytes)
    elseif action == 'delete' then
      result = redis.call('DEL', KEYS[i])
    elseif action == 'forever' then
      result = redis.pcall('SET', KEYS[i], bytes)
    else
      result = redis.pcall('SET', KEYS[i], bytes, 'PX', action)
    end
    reply[i] = 1
    if type(result) == 'table' and result.err then
      redis.call('DEL', KEYS[i])
      reply[i] = 2
    end
    if awaited then
      watched[#watched + 1] = KEYS[i]
    end
  end
end
if #watched > 0 then
  publish('wake', watched)
end
return reply
