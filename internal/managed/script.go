package managed

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	comment = regexp.MustCompile(`--.*`)
	anyCall = regexp.MustCompile(`redis\.p?call\b`)
	// literalCall captures a command's name, and its first argument if that is KEYS[n].
	literalCall = regexp.MustCompile(`redis\.p?call\('([A-Z]+)'(, KEYS\[\w+\][,)])?`)
	keyless     = []string{"PUBLISH", "SCAN", "TIME"}
)

const badScript = "ERR bad lua script for redis cluster, "

// checkSource returns the error for a script that the strictest services reject,
// or "".
func checkSource(source string, allowTime bool) string {
	source = comment.ReplaceAllString(source, "")
	calls := literalCall.FindAllStringSubmatch(source, -1)
	if len(calls) != len(anyCall.FindAllString(source, -1)) || strings.Contains(source, "unpack") {
		return badScript + "the first parameter of redis.call must be a single literal string"
	}
	for _, call := range calls {
		if call[1] == "TIME" && !allowTime {
			return "ERR This Redis command is not allowed from script"
		}
		if call[2] == "" && !slices.Contains(keyless, call[1]) {
			return badScript + "all the keys that the script uses should be passed using the KEYS array"
		}
	}
	return ""
}

// scriptKeys returns the keys that an EVAL or EVALSHA declares.
func scriptKeys(args []string) []string {
	const first = 3
	if len(args) < first {
		return nil
	}
	count, _ := strconv.Atoi(args[first-1])
	return args[first:min(first+max(count, 0), len(args))]
}
