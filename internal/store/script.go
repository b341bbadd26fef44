package store

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
)

//go:embed lua/*.lua
var lua embed.FS

// A script is a Lua file. Most take any number of keys, with the same number
// of arguments for each, and reply with one value a key: those combine.
type script struct {
	source, sha string
	combines    bool
}

// kind names a script, or a plain command. Within a round trip, operations are
// sent in the order of their kinds: a key is announced before its entry is
// dropped, and a lease is asked for before it is given up.
type kind uint8

const (
	kindJournal kind = iota
	kindEpoch
	kindSeize
	kindDrop
	kindReplay
	kindStale
	kindTake
	kindRenew
	kindWatch
	kindFinish
	kindPut
	kindSwap
	kindProbe
	kindStamp
	kindLimit
	kindCheck
	kindClock
	kindTime
	kindScan
	kindPublish
	kindFetch // what a kindRead is sent as, if not as an MGET
	kindAcquire
	kindRead
	kinds
)

// events are what the scripts of some kinds publish, for all their keys.
var events = [kinds]Event{kindSeize: Dropped, kindDrop: Dropped, kindReplay: Dropped, kindStale: MarkedStale}

var scripts = [kinds]script{
	kindJournal: loadScript("journal", false),
	kindEpoch:   loadScript("epoch", true),
	kindSeize:   loadScript("drop", true),
	kindDrop:    loadScript("drop", true),
	kindReplay:  loadScript("drop", true),
	kindStale:   loadScript("stale", true),
	kindTake:    loadScript("take", true),
	kindRenew:   loadScript("renew", true),
	kindWatch:   loadScript("watch", true),
	kindFinish:  loadScript("finish", true),
	kindPut:     loadScript("put", true),
	kindSwap:    loadScript("swap", true),
	kindProbe:   loadScript("probe", false),
	kindStamp:   loadScript("stamp", false),
	kindLimit:   loadScript("limit", false),
	kindCheck:   loadScript("check", false),
	kindClock:   loadScript("clock", false),
	kindPublish: loadScript("publish", false),
	kindFetch:   loadScript("fetch", true),
	kindAcquire: loadScript("acquire", true),
	kindRead:    {combines: true},
}

// keyless are the plain commands that have no key. That of the operation only
// chooses the node.
var keyless = [kinds]string{kindTime: "TIME", kindScan: "SCAN"}

func loadScript(name string, combines bool) script {
	var source []byte
	for _, file := range []string{"common", name} {
		text, err := lua.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err) // the files are compiled in
		}
		source = append(source, text...)
	}
	sha := sha1.Sum(source)
	return script{source: string(source), sha: hex.EncodeToString(sha[:]), combines: combines}
}
