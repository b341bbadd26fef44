-- Lists a page of the keys on one node.
--
-- KEYS[1]  any key on that node
-- ARGV     the cursor, then the pattern
-- Reply    the next cursor, then keys
local page = redis.call('SCAN', ARGV[first], 'MATCH', ARGV[first + 1], 'COUNT', '500')
table.insert(page[2], 1, page[1])
return page[2]
