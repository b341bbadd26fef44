-- Put in front of every script. There is no shebang, because a full Redis
-- refuses a script that has one. Some services check a script's text, so a
-- command's name is always a literal, and its key is always KEYS[i] itself.
--
-- ARGV[1]  the channel of events, or nothing if the caller will publish
-- ARGV[2]  the id of the sending instance
-- ARGV[3]  the length of a lease, in milliseconds
-- A script's own arguments follow. Offsets into an entry are those of entry.go.
local channel, sender, lease, first = ARGV[1], ARGV[2], ARGV[3], 4

local function publish(verb, keys)
  if channel == '' then
    return
  end
  local message = { verb .. ' ' .. sender .. ' ' }
  for i = 1, #keys do
    message[i + 1] = #keys[i] .. ':' .. keys[i]
  end
  redis.call('PUBLISH', channel, table.concat(message))
end

-- head returns entry i up to and with the byte at offset last, or nil if the
-- key holds something other than a string.
local function head(i, last)
  local bytes = redis.pcall('GETRANGE', KEYS[i], '0', last)
  return type(bytes) == 'string' and bytes or nil
end

-- outlast keeps entry i, and so the lease in it, from expiring under a load.
local function outlast(i)
  local left = redis.call('PTTL', KEYS[i])
  if left >= 0 and left < tonumber(lease) then
    redis.call('PEXPIRE', KEYS[i], lease)
  end
end

