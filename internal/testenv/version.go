package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"sync"
)

func serverProgram() (string, error) {
	return lookPath("Redis 6.2 or later (Debian: redis-server)", cmp.Or(os.Getenv("LEVEE_REDIS_SERVER"), "redis-server"))
}

// isRedis6 reports whether the server lacks the settings and commands of Redis 7.
var isRedis6 = sync.OnceValue(func() bool {
	program, err := serverProgram()
	if err != nil {
		return false // starting it will fail
	}
	version, _ := exec.Command(program, "--version").Output()
	return strings.Contains(string(version), " v=6.")
})
