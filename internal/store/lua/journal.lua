-- Writes to a journal, reads what is new in it, and looks names up. A journal is a
-- sorted set. Each name is a member "+name", scored by the sequence at which it was
-- last written. The member at score 0 is "epoch floor history": the sequence at
-- which the journal was made, the highest one that it has forgotten, and the last
-- sequence of each recent write, newest first.
--
-- KEYS[1]  the journal
-- ARGV     the time on the node's clock, in microseconds, since some services
--          allow no TIME in a script; then the fields of an Exchange, as
--          journal.go lists them; the names to look up; the names to write
-- Reply    nothing if the journal is missing and was not to be made; for
--          "announce", the epoch; otherwise the fields of a Page, the sequence of
--          each name looked up, and then members and scores
local now, mode, known, least = tonumber(ARGV[first]), ARGV[first + 1], ARGV[first + 2], tonumber(ARGV[first + 3])
local witness, witnessName, after = tonumber(ARGV[first + 4]), ARGV[first + 5], ARGV[first + 7]
local capacity, grace, needless = tonumber(ARGV[first + 8]), tonumber(ARGV[first + 9]), tonumber(ARGV[first + 10])
local firstLookup = first + 12
local firstName = firstLookup + tonumber(ARGV[first + 11])
local names = #ARGV - firstName + 1
local leastKept, pageSize, trimSize, historyBytes = 65536, 4096, 1024, 64 * 17 - 1

local function digits(n) return string.format('%.0f', n) end -- tostring loses some

local meta = redis.pcall('ZRANGE', KEYS[1], '0', '0')[1]
local epoch, floor, history = string.match(meta or '', '^(%d+) (%d+) ([%d ]+)$')
if not epoch and (mode == 'announce' or mode == 'look') then
  return {}
end

-- A sequence never repeats, even after a failover to a node that had not heard
-- of the latest ones, because it is at least the time.
local sequence = epoch and tonumber(string.sub(history, 1, 16)) or 0

-- The history shows a rollback until newer writes have filled it. The write that
-- the caller has seen shows it until its name is written again.
local function rolledBack()
  return tonumber(epoch) < least
    or tonumber(known) >= tonumber(string.sub(history, -16)) and not string.find(history, known, 1, true)
    or witness > math.max(tonumber(epoch), tonumber(floor))
    and tonumber(redis.call('ZSCORE', KEYS[1], '+' .. witnessName) or 0) < witness
end

local function saveMeta()
  meta = epoch .. ' ' .. floor .. ' ' .. history
  redis.call('ZADD', KEYS[1], '0', meta)
end

-- Each change begins with a deletion, after which a full Redis accepts the rest.
local anew = not epoch or mode == 'reset' or rolledBack()
if anew then
  redis.call('UNLINK', KEYS[1])
  sequence = math.max(mode == 'reset' and 0 or now, sequence + 1, tonumber(known) + 1, least + 1)
  history = digits(sequence)
  if mode == 'reset' or least == 0 then
    epoch, floor = history, '0'
  else
    epoch, floor = digits(math.max(least, tonumber(epoch or 0))), history
  end
elseif names > 0 then
  redis.call('ZREM', KEYS[1], meta)
end

if anew or names > 0 then
  local previous, message = digits(sequence), {}
  if names > 0 then
    sequence = math.max(now, sequence)
    for i = firstName, #ARGV do
      sequence = sequence + 1
      redis.call('ZADD', KEYS[1], digits(sequence), '+' .. ARGV[i])
      message[#message + 1] = #ARGV[i] .. ':' .. ARGV[i]
    end
    history = string.sub(digits(sequence) .. ' ' .. history, 1, historyBytes)
  end
  saveMeta()
  redis.call('PUBLISH', channel, 'drop ' .. sender .. ' ' .. #KEYS[1] .. ':' .. KEYS[1]
    .. '+' .. epoch .. ' ' .. previous .. ' ' .. digits(sequence) .. ' ' .. table.concat(message))
end

-- The oldest name has rank 1.
local function scoreAt(rank) return tonumber(redis.call('ZRANGE', KEYS[1], rank, rank, 'WITHSCORES')[2]) end

-- surplus returns how many of the oldest names go now. One goes when the journal has
-- had its capacity of newer ones for the time of grace, or has twice as many, or
-- when no value that it could concern is left.
local function surplus(count)
  local over = math.min(count - capacity, names + trimSize)
  if count > 2 * capacity or over > 0 and scoreAt(capacity + over) <= math.max(now, sequence) - grace then
    return over
  end
  local old = math.min(count - leastKept, names + trimSize)
  return needless > 0 and old > 0 and scoreAt(old) < needless and old or 0
end

local count = redis.call('ZCARD', KEYS[1]) - 1
local forgotten = surplus(count)
if forgotten > 0 then
  floor, count = digits(scoreAt(forgotten)), count - forgotten
  redis.call('ZREMRANGEBYRANK', KEYS[1], '0', forgotten)
  saveMeta()
end
if mode == 'announce' then
  return { epoch }
end

local reply = { epoch, floor, digits(sequence), '0', '0', '0' }
if count > capacity then
  reply[4], reply[5], reply[6] = digits(scoreAt(1)), digits(scoreAt(count - capacity)), digits(scoreAt(capacity + 1))
end
for i = firstLookup, firstName - 1 do
  reply[#reply + 1] = redis.call('ZSCORE', KEYS[1], '+' .. ARGV[i]) or floor
end
if epoch ~= ARGV[first + 6] and after ~= '+inf' then
  after = '0'
end
if after ~= '+inf' and after ~= reply[3] then
  for _, text in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', '0', pageSize)) do
    reply[#reply + 1] = text
  end
end
return reply
