package managed

import "testing"

func TestScriptsAreCheckedAsTheStrictestServicesDo(t *testing.T) {
	for source, accepted := range map[string]bool{
		"return redis.call('GET', KEYS[1])":                          true,
		"for i = 1, #KEYS do redis.pcall('DEL', KEYS[i]) end":        true,
		"redis.call('PUBLISH', ARGV[1], '') -- redis.call(unpack())": true,
		"return redis.call(ARGV[1], KEYS[1])":                        false,
		"return redis.call('DEL', KEYS[1], unpack(ARGV))":            false,
		"local key = KEYS[1] return redis.call('GET', key)":          false,
		"return redis.call('GET', KEYS[1] .. ':lock')":               false,
		"local call = redis.call return call('GET', KEYS[1])":        false,
		"return redis.pcall('TIME')":                                 false,
	} {
		if got := checkSource(source, false); (got == "") != accepted {
			t.Errorf("%s: got %q", source, got)
		}
	}
}
