package follow

import (
	"cmp"
	"fmt"
	"regexp"
	"time"
)

// Options are the settings of a follower. The zero value is ready to use.
type Options struct {
	// Name is that of what the follower makes in the database. Give each service that
	// follows the same server its own. The default is "levee".
	Name string
	// OnStatus, if it is set, is called twice a second, from one goroutine.
	OnStatus func(Status)
}

// A Status says how following goes.
type Status struct {
	// Active says that this instance is the one that reads the log.
	Active bool
	// CaughtUp is a time before which every commit has been invalidated, by any instance.
	// It is zero until that is known.
	CaughtUp time.Time
	// Lag is the time since CaughtUp, or since Follow was called. It is sampled, so with no
	// delay at all it is up to 1 s in the Active instance and 2 s in the others.
	Lag time.Duration
	// Rows counts the changed rows that this instance has read, and Resets the times that
	// it has cleared a cache and had its Bloom filter rebuilt.
	Rows, Resets uint64
	// Err is what has gone wrong in this instance, until that is put right.
	Err error
}

// validName is what PostgreSQL allows for a slot.
var validName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// NameOf returns the Name of the options, or the default.
func NameOf(o Options) (string, error) {
	name := cmp.Or(o.Name, "levee")
	if !validName.MatchString(name) {
		return "", fmt.Errorf("the name %.100q must be at most 63 lower-case letters, digits and underscores", name)
	}
	return name, nil
}
