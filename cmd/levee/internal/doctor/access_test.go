package doctor

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/leveecache/levee/internal/testenv"
)

func TestTheFormatPageGrantsTheSameCommands(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/format.md")
	testenv.Check(t, err)
	_, rest, _ := strings.Cut(string(page), "ACL SETUSER")
	block, _, _ := strings.Cut(rest, "```")
	got, want := regexp.MustCompile(`\+[a-z|]+`).FindAllString(block, -1), strings.Fields(commands)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the page grants\n%v, and doctor\n%v", got, want)
	}
}
