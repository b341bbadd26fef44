-- Writes to a journal and reads what is new in it. A journal is a sorted set.
-- Each name is a member "+name", scored by the sequence at which it was last
-- written. The member at score 0 is "epoch floor history": the sequence at
-- which the journal was made, the highest one that has been dropped to keep it
-- small, and the last sequence of each recent write, newest first.
--
-- KEYS[1]  the journal
-- ARGV     the time on the node's clock, in microseconds, since some services
--          allow no TIME in a script;
--          the mode: "sync" makes the journal if need be, "reset" makes it
--          anew, and "announce" does nothing unless it exists;
--          the highest sequence that the caller has seen, or 0;
--          the epoch and sequence after which to read, or 0 and "+inf";
--          the sequence and name of a write that the caller has seen, or 0;
--          the names to write
-- Reply    epoch, floor, sequence, then a page of members and scores;
--          for "announce", the epoch alone, or nothing if there is no journal
local now, mode, known = tonumber(ARGV[first]), ARGV[first + 1], ARGV[first + 2]
local capacity, pageSize, historyBytes = 65536, 4096, 64 * 17 - 1

local function digits(n) return string.format('%.0f', n) end -- tostring loses some

local meta = redis.pcall('ZRANGE', KEYS[1], '0', '0')[1]
local epoch, floor, history = string.match(meta or '', '^(%d+) (%d+) ([%d ]+)$')
if not epoch and mode == 'announce' then
  return {}
end

-- A sequence never repeats, even after a failover to a node that had not heard
-- of the latest ones, because it is at least the time.
local sequence = epoch and tonumber(string.sub(history, 1, 16)) or 0

-- The history shows a rollback until newer writes have filled it. The write that
-- the caller has seen shows it until its name is written again.
local function rolledBack()
  local witness = tonumber(ARGV[first + 5])
  return tonumber(known) >= tonumber(string.sub(history, -16)) and not string.find(history, known, 1, true)
    or witness > math.max(tonumber(epoch), tonumber(floor))
    and tonumber(redis.call('ZSCORE', KEYS[1], '+' .. ARGV[first + 6]) or 0) < witness
end
local anew, names = not epoch or mode == 'reset' or rolledBack(), #ARGV - first - 6

if anew or names > 0 then
  -- Either way the first write is a deletion, which a full Redis accepts.
  if anew then
    redis.call('UNLINK', KEYS[1])
    sequence = math.max(now, sequence + 1, tonumber(known) + 1)
    epoch, floor, history = digits(sequence), '0', digits(sequence)
  else
    redis.call('ZREM', KEYS[1], meta)
  end
  if names > 0 then
    sequence = math.max(now, sequence)
    for i = first + 7, #ARGV do
      sequence = sequence + 1
      redis.call('ZADD', KEYS[1], digits(sequence), '+' .. ARGV[i])
    end
    history = string.sub(digits(sequence) .. ' ' .. history, 1, historyBytes)
    local last = redis.call('ZCARD', KEYS[1]) - capacity - 1
    if last >= 0 then
      floor = digits(tonumber(redis.call('ZRANGE', KEYS[1], last, last, 'WITHSCORES')[2]))
      redis.call('ZREMRANGEBYRANK', KEYS[1], '0', last)
    end
  end
  redis.call('ZADD', KEYS[1], '0', epoch .. ' ' .. floor .. ' ' .. history)
  if mode ~= 'announce' then
    publish('drop', KEYS)
  end
end
if mode == 'announce' then
  return { epoch }
end

local after = ARGV[first + 4]
if epoch ~= ARGV[first + 3] and after ~= '+inf' then
  after = '0'
end
local reply = { epoch, floor, digits(sequence) }
if after ~= '+inf' and after ~= reply[3] then
  local page = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', '0', pageSize)
  for i = 1, #page do
    reply[i + 3] = page[i]
  end
end
return reply
