-- Brings copies of a cache's epoch up to date. A copy is the epoch, and then "k" if
-- the cache has a journal of written keys. Neither part is ever taken back.
--
-- KEYS   copies
-- ARGV   per key: the copy as the caller knows it
-- Reply  per key: the copy as it was, or nil
local reply = {}
for i = 1, #KEYS do
  reply[i] = redis.call('MGET', KEYS[i])[1] or false
  local epoch, flag = string.match(reply[i] or '', '^(%d+)(k?)$')
  local mine, myFlag = string.match(ARGV[first + i - 1], '^(%d+)(k?)$')
  if epoch and tonumber(epoch) > tonumber(mine) then
    mine = epoch
  end
  local merged = mine .. (flag == 'k' and flag or myFlag)
  if mine ~= '0' and merged ~= reply[i] then
    redis.call('DEL', KEYS[i]) -- so that a full Redis accepts the SET
    redis.call('SET', KEYS[i], merged)
  end
end
return reply
