-- Checks that a node takes writes, and sends the caller's own subscription a
-- heartbeat. Or it leaves the master's mark: a key that is not replicated,
-- so that a reply which has it is known to come from the master.
--
-- KEYS[1]  a scratch key on that node, or the mark
-- ARGV     "mark" to leave the mark
-- Reply    1 if the mark was left, otherwise 0
redis.call('DEL', KEYS[1])
if ARGV[first] ~= 'mark' then
  redis.call('PUBLISH', channel .. ':' .. sender, KEYS[1])
  return { 0 }
end

-- A server that only pretends to have set_repl accepts flags that do not exist.
local function stopReplication()
  assert(not pcall(redis.set_repl, 64))
  redis.set_repl(redis.REPL_NONE)
end
if pcall(stopReplication) then
  local result = redis.pcall('SET', KEYS[1], '1', 'PX', lease)
  return { result.err and 0 or 1 }
end
return { 0 }
