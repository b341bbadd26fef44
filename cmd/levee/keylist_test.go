package main

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leveecache/levee"
	"github.com/leveecache/levee/internal/fleettest"
	"github.com/leveecache/levee/internal/testenv"
)

func TestInvalidateReadsAOneColumnExportAndSaysHowManyHadAnEntry(t *testing.T) {
	s := newService(t, sites.Redis(t).URL())
	for revision, list := range []string{
		"id\n1\n2\n",
		"\"id\"\r\n\"1\"\r\n\"2\"\r\n",
		"id,,\n1,,\n\"2\";\n",
		"\xff\xfei\x00d\x00\r\x00\n\x001\x00\r\x00\n\x002\x00\r\x00\n\x00",
	} {
		s.await(int64(revision), int64(revision))
		s.revision.Add(1)
		s.execute(list, "invalidate").expect(exitOK, "3 keys", "2 of the keys had an entry")
	}
	if done := decode[invalidated](s.execute("", "invalidate", "--json", "1", "9").expect(exitOK)); done.Keys != 2 || done.Cached != 0 {
		t.Errorf("got %+v", done)
	}
}

func TestInvalidateNamesTheCauseWhenAListHasAnotherShape(t *testing.T) {
	s := newService(t, sites.Redis(t).URL())
	s.await(0, 0)
	for line, cause := range map[string]string{
		"1,kettle": "several columns", `"kettle";"1"`: "several columns", "1 2": "several columns", "1\tkettle": "several columns",
		"| 1 |": "several columns", "[1,2]": "several columns", s.prefix + ":product:1": "a Redis key", s.prefix + ":product:9": "a Redis key",
	} {
		s.execute("id\n"+line+"\n", "invalidate").expect(exitFailure, "line 2", cause, "--exact")
		s.execute("", "invalidate", line).expect(exitFailure, cause)
		s.execute(line, "invalidate", "--exact").expect(exitOK, "0 of the keys had an entry")
	}
	s.execute("8,kettle\n", "invalidate").expect(exitOK, "0 of the keys had an entry", "warning", "several columns")
}

func TestInvalidateTakesKeysThatHaveSpacesAndQuotes(t *testing.T) {
	fleet := sites.Standalone(t).Fleet(t)
	c := fleettest.Caches(fleet, 1, levee.Options[string, int]{Load: func(context.Context, string) (int, error) { return 1, nil }})[0]
	_, err := c.GetMany(t.Context(), []string{"red", "green tea", `"black"`, "a, b"})
	testenv.Check(t, err)
	fleettest.AwaitStored(t, c, "red")
	execute(t, "red tea\ngreen tea\n\"black\"\n\"a, b\"\n", "invalidate", "row", "--redis", fleet.URL, "--prefix", fleet.Options.Prefix).
		expect(exitOK, "4 keys", "3 of the keys had an entry")
	if left := sites.Standalone(t).DoAll(t, "KEYS", fleet.Options.Prefix+":row:*"); len(left) != 1 || !strings.HasSuffix(left[0], ":red") {
		t.Errorf("the entries %q are left", left)
	}
}

func TestAMisspeltCacheIsAnErrorThatListsTheCachesAndLeavesNoTrace(t *testing.T) {
	sites.OnRedis(t, func(t *testing.T, site fleettest.Site) {
		fleet, names := site.Fleet(t), []string{"a b:c", "evil\n\x1b[2J", "product", "user"}
		flags := []string{"--redis", site.URL, "--prefix", fleet.Options.Prefix}
		execute(t, "", slices.Concat([]string{"caches"}, flags)...).expect(exitOK, "knows no cache")
		client := fleet.Client()
		for _, name := range names {
			c := fleettest.Cache(t, client, name, levee.Options[string, int]{Load: func(context.Context, string) (int, error) { return 1, nil }})
			_, err := c.Get(t.Context(), "not a cache#tags")
			testenv.Check(t, err)
		}
		for _, what := range []string{"1", "--tag=a", "--all"} {
			execute(t, "", slices.Concat([]string{"invalidate", "prodcut", what}, flags)...).expect(exitFailure, `no cache "prodcut"`, `"product" "user"`)
		}
		if keys := site.DoAll(t, "KEYS", fleet.Options.Prefix+":prodcut*"); len(keys) > 0 {
			t.Errorf("the typo has left %q", keys)
		}
		if got := decode[cacheNames](execute(t, "", slices.Concat([]string{"caches", "--json"}, flags)...).expect(exitOK)); !slices.Equal(got.Caches, names) {
			t.Errorf("got %q, want %q", got.Caches, names)
		}
		execute(t, "", slices.Concat([]string{"caches"}, flags)...).expect(exitOK, "a b:c\n\"evil\\n\\x1b[2J\"\nproduct\nuser\n")
	})
}

func TestInvalidateReachesIDsThatAnExportSpellsOtherwise(t *testing.T) {
	const id = "0b1e6f2a-9c3d-4e5f-8a7b-000102030405"
	s := newService(t, sites.Redis(t).URL())
	client, err := levee.Open(s.url, levee.ClientOptions{Prefix: s.prefix})
	testenv.Check(t, err)
	defer client.Close()
	cache := fleettest.Cache(t, client, "order", levee.Options[string, string]{
		TTL: time.Hour, Load: func(_ context.Context, key string) (string, error) { return key, nil },
	})
	invalidate := func(line, key string) outcome {
		testenv.Check(t, cache.Set(t.Context(), key, "old"))
		return execute(t, line, "invalidate", "order", "--redis", s.url, "--prefix", s.prefix)
	}
	for line, key := range map[string]string{
		"41.0": "41", `"0041"`: "41", "-7.00": "-7", "007": "007",
		strings.ToUpper(id): id, "{" + id + "}": id, "0x" + strings.ReplaceAll(id, "-", ""): id,
	} {
		invalidate(line, key).expect(exitOK, "1 of the keys had an entry")
	}
	invalidate("eu,7", "eu:7").expect(exitFailure, `"eu:7" has`, "several columns")
}
