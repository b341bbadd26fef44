package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/leveecache/levee/internal/store"
)

// maxSkew is well above the error of reading two clocks across a data centre.
const maxSkew = 250 * time.Millisecond

// eviction judges the reply to INFO memory.
func eviction(info []string, err error) Check {
	fields := map[string]string{}
	for line := range strings.Lines(strings.Join(info, "")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	policy := fields["maxmemory_policy"]
	limit, _ := strconv.ParseUint(fields["maxmemory"], 10, 64)
	used, _ := strconv.ParseUint(fields["used_memory"], 10, 64)
	usage := fmt.Sprintf("%s, with %s of %s in use", policy, humanize.IBytes(used), humanize.IBytes(limit))

	const byHand = "see in the server's settings that maxmemory is set and maxmemory-policy is not noeviction; levee itself does not need INFO"
	c := Check{Name: "eviction", Status: Warning}
	switch {
	case err != nil:
		c.Status, c.Detail, c.Fix = Unknown, "INFO was not answered: "+err.Error(), byHand
	case policy == "":
		c.Status, c.Detail, c.Fix = Unknown, "INFO does not give the policy", byHand
	case limit == 0:
		c.Detail = "no maxmemory: Redis can grow until the system kills it"
		c.Fix = "set maxmemory to about three quarters of the memory that Redis may have, and maxmemory-policy to volatile-lru"
	default:
		c = judgePolicy(policy)
		c.Detail = usage + ": " + c.Detail
	}
	return c
}

// judgePolicy says what a full Redis does to levee. Journals and epochs have no TTL,
// so only the allkeys policies can evict them.
func judgePolicy(policy string) Check {
	const (
		entriesOnly  = "journals are never evicted, nor are entries that are kept Forever; an evicted entry costs one load"
		journalsToo  = "the values that have tags are reloaded, and a Bloom filter scans its table again; a cache with neither loses only its evicted entries"
		keepJournals = "if a cache has tags or a Bloom filter, set maxmemory-policy to "
	)
	c := Check{Name: "eviction", Status: Warning}
	switch {
	case policy == "noeviction":
		c.Detail = "once it is full, new values are not shared and each instance loads for itself"
		c.Fix = "set maxmemory-policy to volatile-lru, or to allkeys-lru if entries that are kept Forever may fill this Redis"
	case strings.HasPrefix(policy, "volatile-"):
		c.Status, c.Detail = OK, entriesOnly
	case policy == "allkeys-lru":
		c.Status, c.Detail = OK, "the journals of a cache that is being read are used every few seconds, so they are evicted late. If one is, "+journalsToo
	case policy == "allkeys-lfu":
		c.Detail = "a journal is used less often than a hot entry, so it can be evicted first. Then " + journalsToo
		c.Fix = keepJournals + "volatile-lfu or allkeys-lru"
	case strings.HasPrefix(policy, "allkeys-"):
		c.Detail = "a journal can be evicted while it is in use. Then " + journalsToo
		c.Fix = keepJournals + "volatile-lru or allkeys-lru"
	default:
		c.Status, c.Detail = Unknown, "levee does not know this policy"
		c.Fix = "see in the server's manual that it evicts keys with a TTL, and keeps those without one"
	}
	return c
}

// clocks compares the masters' clocks. Those of the instances do not matter.
func clocks(nodes []store.NodeStatus) Check {
	if len(nodes) == 1 {
		return Check{Name: "clocks", Status: OK, Detail: "one master, so none to compare; replicas are not checked"}
	}
	byTime := func(a, b store.NodeStatus) int { return a.Time.Compare(b.Time) }
	behind, ahead := slices.MinFunc(nodes, byTime), slices.MaxFunc(nodes, byTime)
	skew := ahead.Time.Sub(behind.Time).Round(100 * time.Microsecond)
	if skew > maxSkew {
		return Check{
			Name: "clocks", Status: Warning,
			Detail: fmt.Sprintf("%s is %v ahead of %s: an entry that moves between them expires that much early or late", ahead.Addr, skew, behind.Addr),
			Fix:    "run NTP on every Redis host, replicas too",
		}
	}
	return Check{Name: "clocks", Status: OK, Detail: fmt.Sprintf("the %d masters agree within %v; replicas are not checked", len(nodes), skew)}
}
