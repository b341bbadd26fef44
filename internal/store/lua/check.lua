-- Runs once each command that the other scripts need, so that a missing right
-- shows at the start rather than halfway through an invalidation.
--
-- KEYS[1]  a scratch key
-- Reply    1
local failure
local function note(command, result)
  if not failure and type(result) == 'table' and result.err then
    failure = result.err .. ' (running ' .. command .. ')'
  end
end
note('DEL', redis.pcall('DEL', KEYS[1]))
note('SET', redis.pcall('SET', KEYS[1], 'check', 'PX', lease))
note('SETRANGE', redis.pcall('SETRANGE', KEYS[1], '0', 'c'))
note('GETRANGE', redis.pcall('GETRANGE', KEYS[1], '0', '0'))
note('MGET', redis.pcall('MGET', KEYS[1]))
note('PTTL', redis.pcall('PTTL', KEYS[1]))
note('PEXPIRE', redis.pcall('PEXPIRE', KEYS[1], lease))
note('UNLINK', redis.pcall('UNLINK', KEYS[1]))
note('ZREM', redis.pcall('ZREM', KEYS[1], 'check'))
note('ZCARD', redis.pcall('ZCARD', KEYS[1]))
note('ZSCORE', redis.pcall('ZSCORE', KEYS[1], 'check'))
note('ZRANGE', redis.pcall('ZRANGE', KEYS[1], '0', '0'))
note('ZRANGEBYSCORE', redis.pcall('ZRANGEBYSCORE', KEYS[1], '0', '0'))
note('ZADD', redis.pcall('ZADD', KEYS[1], '0', 'check'))
note('ZREMRANGEBYRANK', redis.pcall('ZREMRANGEBYRANK', KEYS[1], '0', '0'))
note('PUBLISH', redis.pcall('PUBLISH', channel .. ':' .. sender, 'check'))
if failure then
  redis.pcall('DEL', KEYS[1])
  return redis.error_reply(failure)
end
return { 1 }
