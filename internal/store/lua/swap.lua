-- Replaces plain values that are missing or as the caller expects. It deletes
-- first, so that it also works on a full Redis.
--
-- KEYS   where
-- ARGV   per key: the expected value; the new one, or nothing to delete it; its
--        life in milliseconds
-- Reply  per key: 1 replaced, 0 it has another value
local reply = {}
for i = 1, #KEYS do
  local expected, new, life = ARGV[first + 3 * i - 3], ARGV[first + 3 * i - 2], ARGV[first + 3 * i - 1]
  local found = head(i, '-1') or ''
  reply[i] = 0
  if found == '' or found == expected then
    redis.call('DEL', KEYS[i])
    if new ~= '' then
      redis.call('SET', KEYS[i], new, 'PX', life)
    end
    reply[i] = 1
  end
end
return reply
