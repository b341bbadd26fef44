package levee_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestImportingLeveeCompilesOnlyWhatItNeeds(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "rueidis") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for pkg := range strings.Lines(string(out)) {
		for _, unwanted := range []string{"sqlite", "pgx", "mysql", "miniredis", "go-redis", "prometheus", "opentelemetry", "testenv"} {
			if strings.Contains(pkg, unwanted) {
				t.Errorf("levee imports %s", strings.TrimSpace(pkg))
			}
		}
	}
}
