-- Checks that a node takes writes, sends the caller's own subscription a heartbeat,
-- and moves the node's stamp on. stamp.go has the meaning of its numbers and modes.
--
-- KEYS[1]  the stamp
-- ARGV     the time on the node's clock, in microseconds; the heartbeat; the stamp
--          as the caller last saw it; the mode
-- Reply    the stamp, and 1 if this call has moved it on
local function parse(text)
  local last, from, to, sign, lost = string.match(text or '', '^(%d+) (%d+) (%d+) ([01]) (%d+)$')
  return tonumber(last), tonumber(from), tonumber(to), sign, tonumber(lost)
end
local now, mode = tonumber(ARGV[first]), ARGV[first + 3]
local myLast, myFrom, myTo, mySign, myLost = parse(ARGV[first + 2])
local last, from, to, sign, lost = parse(redis.call('MGET', KEYS[1])[1])

-- A missing stamp shows nothing: what was evicted or flushed has not come back.
-- A break that the caller has yet to see is not overwritten.
local moves = not last or mode == 'move' or mode == 'resume'
local broken = last and to <= myTo and (last < myLast or mode == 'restarted' or mode == 'resume' and last == myLast)
if not last or to < myTo then
  from, to, sign = myFrom, myTo, mySign
end
if broken then
  from, to = last, math.max(now, last + 1, myLast + 1)
  last, sign = to, (last < myLast or mode == 'restarted') and '1' or '0'
elseif moves then
  last = math.max(now, (last or myLast) + 1)
end

local stamp = string.format('%.0f %.0f %.0f %s %.0f', last, from, to, sign, math.max(lost or 0, myLost))
if redis.pcall('SET', KEYS[1], stamp).err then
  redis.call('DEL', KEYS[1]) -- so that a full Redis accepts the SET
  redis.call('SET', KEYS[1], stamp)
end
if broken or myLost > (lost or myLost) then
  publish('probe', KEYS)
end
redis.call('PUBLISH', channel .. ':' .. sender, ARGV[first + 1])
return { stamp, (broken or moves) and 1 or 0 }
