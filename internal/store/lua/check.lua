-- Runs once each command that the other scripts need, so that a missing right
-- shows at the start rather than halfway through an invalidation.
--
-- KEYS[1]  a scratch key
-- Reply    1
for _, command in ipairs({
  { 'DEL', KEYS[1] },
  { 'SET', KEYS[1], 'check', 'PX', lease },
  { 'SETRANGE', KEYS[1], '0', 'c' },
  { 'GETRANGE', KEYS[1], '0', '0' },
  { 'PTTL', KEYS[1] },
  { 'PEXPIRE', KEYS[1], lease },
  { 'UNLINK', KEYS[1] },
  { 'ZREM', KEYS[1], 'check' },
  { 'ZCARD', KEYS[1] },
  { 'ZSCORE', KEYS[1], 'check' },
  { 'ZRANGE', KEYS[1], '0', '0' },
  { 'ZRANGEBYSCORE', KEYS[1], '0', '0' },
  { 'ZADD', KEYS[1], '0', 'check' },
  { 'ZREMRANGEBYRANK', KEYS[1], '0', '0' },
  { 'SCAN', '0', 'COUNT', '1' },
  { 'TIME' },
  { 'PUBLISH', channel, 'check' },
}) do
  local result = redis.pcall(unpack(command))
  if type(result) == 'table' and result.err then
    redis.pcall('DEL', KEYS[1])
    return redis.error_reply(result.err .. ' (running ' .. command[1] .. ')')
  end
end
return { 1 }
