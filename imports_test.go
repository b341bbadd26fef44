package levee_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// allowed are the modules that adding levee to a service may add or upgrade.
var allowed = []string{
	"github.com/klauspost/compress",
	"github.com/maypok86/otter/v2",
	"github.com/redis/go-redis/v9",
	"github.com/zeebo/xxh3",
	"golang.org/x/time",
	"google.golang.org/protobuf",

	// Only the tests import these.
	"github.com/google/uuid",
	"go.uber.org/goleak",
	"pgregory.net/rapid",

	// These come with the others.
	"github.com/cespare/xxhash/v2",
	"github.com/dgryski/go-rendezvous",
	"github.com/klauspost/cpuid/v2",
}

func TestTheModuleRequiresOnlyWhatIsOnTheList(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "mod", "edit", "-json").Output()
	var module struct{ Require []struct{ Path string } }
	if err != nil || json.Unmarshal(out, &module) != nil || len(module.Require) == 0 {
		t.Fatalf("go mod edit: %v\n%s", err, out)
	}
	for _, required := range module.Require {
		if !slices.Contains(allowed, required.Path) {
			t.Errorf("go.mod requires %s", required.Path)
		}
	}
}

func TestImportingLeveeCompilesNothingOfItsTests(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "otter") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, unwanted := range []string{"goleak", "rapid", "testenv", "fleettest"} {
		if strings.Contains(string(out), unwanted) {
			t.Errorf("levee imports %s", unwanted)
		}
	}
}
