-- Publishes one event for keys of any slots.
--
-- KEYS[1]  any key, to choose the node
-- ARGV     the event, then the keys
-- Reply    1
local keys = {}
for i = first + 1, #ARGV do
  keys[i - first] = ARGV[i]
end
publish(ARGV[first], keys)
return { 1 }
