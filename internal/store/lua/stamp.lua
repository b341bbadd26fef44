-- Checks that a node takes writes, sends the caller's own subscription a heartbeat,
-- and moves the node's stamp on. stamp.go has the meaning of its numbers and modes.
--
-- KEYS[1]  the stamp
-- ARGV     the time on the node's clock, in microseconds; the heartbeat; the stamp
--          as the caller last saw it; the mode
-- Reply    the stamp, and 1 if this call has moved it on, or 2 if it has recorded a break
local function parse(text)
  local last, from, to, lost = string.match(text or '', '^(%d+) (%d+) (%d+) (%d+)$')
  return tonumber(last), tonumber(from), tonumber(to), tonumber(lost)
end
local now, mode = tonumber(ARGV[first]), ARGV[first + 3]
local myLast, myFrom, myTo, myLost = parse(ARGV[first + 2])
local last, from, to, lost = parse(redis.call('MGET', KEYS[1])[1])
local justNow = 5e6 -- a break this recent is for the same restart

-- A missing stamp shows nothing: what was evicted or flushed has not come back.
local broken, moves = false, mode ~= 'look' or not last
if last and to <= myTo then
  broken = last < myLast or mode == 'restarted' or mode == 'resume' and last == myLast
elseif last then
  broken = mode == 'restarted' and now - to > justNow
end
if not last or to < myTo then
  from, to = myFrom, myTo
end
if broken then
  from, to = last, math.max(now, last + 1, myLast + 1)
  last = to
elseif moves then
  last = math.max(now, (last or myLast) + 1)
end

local stamp = string.format('%.0f %.0f %.0f %.0f', last, from, to, math.max(lost or 0, myLost))
if redis.pcall('SET', KEYS[1], stamp).err then
  redis.call('DEL', KEYS[1]) -- so that a full Redis accepts the SET
  redis.call('SET', KEYS[1], stamp)
end
redis.call('PUBLISH', channel .. ':' .. sender, ARGV[first + 1])
return { stamp, broken and 2 or moves and 1 or 0 }
