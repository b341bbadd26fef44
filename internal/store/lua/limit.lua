-- Adds an instance's report to the fleet's record of its loads, and grants it slots.
-- This is Ledger.Exchange of package limit, whose wire.go orders the numbers.
--
-- KEYS[1]  the record: 27 numbers, and the rule's state
-- ARGV     the report's numbers; the state that it proposes
-- Reply    the answer's numbers; the state
local second, window, liveSeconds, life = 1e6, 1e7, 3, '3600000'

local function parse(text)
  local numbers = {}
  for digits in string.gmatch(text, '%d+') do
    numbers[#numbers + 1] = tonumber(digits)
  end
  return numbers
end
local function format(numbers)
  local texts = {}
  for i = 1, #numbers do
    texts[i] = string.format('%.0f ', numbers[i])
  end
  return table.concat(texts)
end
local function add(to, at, from, start, count, sign)
  for i = 1, count do
    to[at + i] = math.max(0, to[at + i] + sign * from[start + i])
  end
end

local report = parse(ARGV[first])
local now, myBorn, myAt, usedUntil = report[1], report[2], report[3], report[4]
local want, ceiling, proposed, proposedSlots = report[5], report[6], report[7], report[8]
local myCounts, usedCounts, myLevels, myOldLevels = 8, 16, 24, 28

local text, state = string.match(redis.call('MGET', KEYS[1])[1] or '', '^([%d ]*)(.*)$')
local r = parse(text)
local born, latest, since, version, slots, members, formerMembers, counts, levels = 1, 2, 3, 4, 5, 6, 7, 7, 15
if #r ~= 27 or now < r[latest] - liveSeconds * second then
  r, state = { now, now, now, 1 }, ''
  for i = 5, 27 do
    r[i] = 0
  end
end

now = math.max(now, r[latest])
local function passed(from, period)
  return math.floor(now / period) - math.floor(from / period)
end
for _ = 1, math.min(passed(r[latest], second), liveSeconds) do
  for i = 4 * liveSeconds, 1, -1 do
    r[levels + i] = i > 4 and r[levels + i - 4] or 0
  end
end
for _ = 1, math.min(passed(r[latest], window), 2) do
  r[members], r[formerMembers] = 0, r[members]
end
r[latest] = now

local known, age = myBorn == r[born], passed(myAt, second)
if known and age >= 0 and age < liveSeconds then
  add(r, levels + 4 * age, report, myOldLevels, 4, -1)
end
if not known or passed(myAt, window) ~= 0 then
  r[members] = r[members] + 1
end
if known and proposed == r[version] then
  r[version], r[slots], r[since], state = proposed + 1, proposedSlots, usedUntil, ARGV[first + 1]
  add(r, counts, report, usedCounts, 8, -1)
end
add(r, counts, report, myCounts, 8, 1)

local limit = r[slots] > 0 and ceiling > 0 and math.min(r[slots], ceiling) or r[slots] + ceiling
local granted = math.max(0, math.min(want, limit - r[levels + 4] - r[levels + 8] - r[levels + 12]))
report[myLevels + 4] = math.max(report[myLevels + 4], granted)
add(r, levels, report, myLevels, 4, 1)

local record = format(r) .. state
if redis.pcall('SET', KEYS[1], record, 'PX', life).err then
  redis.call('DEL', KEYS[1]) -- so that a full Redis accepts the SET
  redis.call('SET', KEYS[1], record, 'PX', life)
end

local answer = { r[born], now, report[myLevels + 1], report[myLevels + 2], report[myLevels + 3], report[myLevels + 4] }
answer[7], answer[8], answer[9] = granted, r[version], now - r[since]
for i = 1, 8 do
  answer[9 + i] = r[counts + i]
end
for i = 1, 4 do
  answer[17 + i] = r[levels + i] + r[levels + 4 + i] + r[levels + 8 + i]
end
answer[22] = math.max(r[members], r[formerMembers])
return { format(answer), state }
