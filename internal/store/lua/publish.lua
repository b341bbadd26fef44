-- Publishes one event for keys of any slots.
--
-- KEYS[1]  any key, to choose the node
-- ARGV     the event, then the keys
-- Reply    1
publish(ARGV[first], { unpack(ARGV, first + 1) })
return { 1 }
