-- Checks that a node takes writes, and sends the caller's own subscription a
-- heartbeat. It can also leave the master's mark: a key that is not replicated,
-- so that a reply which has it is known to come from the master.
--
-- KEYS[1]  a scratch key on that node, or the mark
-- ARGV     "mark" to leave the mark
-- Reply    1 if the mark was left, otherwise 0
redis.call('DEL', KEYS[1])
redis.call('PUBLISH', channel .. ':' .. sender, KEYS[1])

-- A server that only pretends to have set_repl accepts flags that do not exist.
local function stopReplication()
  assert(not pcall(redis.set_repl, 64))
  redis.set_repl(redis.REPL_NONE)
end
if ARGV[first] == 'mark' and pcall(stopReplication) then
  local result = redis.pcall('SET', KEYS[1], '1', 'PX', lease)
  return { result.err and 0 or 1 }
end
return { 0 }
