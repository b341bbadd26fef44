package flight

import "github.com/leveecache/levee/internal/cached"

// Most cache races come down to a caller getting a result that was fetched before
// a write which the caller has seen finish. The two functions here say who may
// have which answer. They read nothing but their arguments.

// An action is what is done with one waiter.
type action uint8

const (
	// keepWaiting leaves the waiter on its flight, for a load or for its commit.
	keepWaiting action = iota
	// readAgain moves it to a new read of Redis.
	readAgain
	serve
	serveStale
	// serveHandedOver serves what was stored while it waited, even if that has expired.
	serveHandedOver
	// holdBack has it keep a load's result and read again. serveHeldBack ends that.
	holdBack
	serveHeldBack
	// waitWithFallback has it wait for the load, with the old value in case that fails.
	waitWithFallback
	// waitInline is waitWithFallback for the one caller who waits under RefreshInline.
	waitInline
	// waitForSet has a GetCached wait for the value of a Set that is under way.
	waitForSet
	notCached
)

// A readCase is one waiter, and what a read of Redis has found for it.
type readCase struct {
	want Want
	// strict says that only what Redis confirms after its arrival will do.
	strict bool
	// arrivedLate says that it came after the read had started.
	arrivedLate bool
	heldBack    bool
	// waitsInline says that it already waits for a refresh, and mayWaitInline that
	// it would be the first to.
	waitsInline, mayWaitInline bool

	// state is that of the best value that it could have.
	state     cached.State
	fromLocal bool
	// expiresTooSoon says that the value will not last as long as KeepWarm needs.
	expiresTooSoon bool
	handedOver     bool
	// written says that this instance knows of a write since the read started.
	written bool
	// leased says that another flight holds the lease, and setting that it is a Set.
	leased, setting bool
	redisAway       bool
}

// decideRead says what a waiter gets from a read.
func decideRead(c readCase) action {
	// What was read may have been overwritten before this caller arrived.
	doubtful := c.arrivedLate && (c.strict || c.written) && !c.fromLocal
	switch {
	case doubtful && (c.state != cached.Dead || c.want&CachedOnly != 0 || c.heldBack):
		return readAgain
	case c.handedOver:
		return serveHandedOver
	case c.state <= cached.Due && !c.expiresTooSoon:
		return serve
	case c.heldBack && !c.leased:
		return serveHeldBack
	case c.want&CachedOnly != 0:
		return decideCachedOnly(c)
	}
	return decideOld(c)
}

// decideCachedOnly is for a GetCached that has found no fresh value.
func decideCachedOnly(c readCase) action {
	switch {
	case c.want&FreshOnly == 0 && (c.state == cached.Stale || c.state == cached.Backup && c.redisAway):
		return serveStale
	case c.setting: // between the two steps of a Set there is no value, but no miss either
		return waitForSet
	}
	return notCached
}

// decideOld is for any other read that has found no fresh value.
func decideOld(c readCase) action {
	switch {
	case c.want&FreshOnly != 0:
		return keepWaiting
	case c.state == cached.Stale && !c.leased && (c.waitsInline || c.mayWaitInline):
		return waitInline
	case c.state == cached.Stale:
		return serveStale
	case c.state == cached.Backup:
		return waitWithFallback
	}
	return keepWaiting
}

// maxHoldBacks is how many fenced results a waiter puts aside before it takes one.
const maxHoldBacks = 8

// A commitState is what is known of storing a load's result.
type commitState uint8

const (
	// pending says that the commit has yet to be answered.
	pending commitState = iota
	// confirmed says that the lease still stood, so no write came before the commit.
	confirmed
	// unconfirmed says that there was no lease, or no answer from Redis.
	unconfirmed
	// fenced says that a write has overtaken the load.
	fenced
)

// A loadCase is one waiter, and what is known of its load's result.
type loadCase struct {
	want      Want
	strict    bool // as in readCase
	holdBacks uint8
	// These say when it came: before the load began, or before the commit was sent.
	beforeLoad, beforeCommit bool
	// trusted says that at its arrival the local tier would have served the result.
	trusted bool

	commit commitState
	// written says that this instance knows of a write since the load began.
	written bool
	// unordered says that the load may have seen a write that the holder of the
	// key's lease has missed, and that reads must not go back in time.
	unordered bool
}

// decideLoad says what a waiter gets from a load. The result is new enough for all
// who came before the load began. For the others it takes proof that no write came
// in between.
func decideLoad(c loadCase) action {
	switch {
	case c.commit == pending && c.beforeLoad && !c.strict && c.want&Warming == 0:
		return serve
	case c.commit == pending:
		return keepWaiting
	case c.beforeLoad && c.unordered && c.holdBacks < maxHoldBacks:
		return holdBack // until Redis shows no value and no holder
	case c.beforeLoad, c.beforeCommit && c.commit == confirmed, c.keeps() && c.trusted && !c.strict:
		return serve
	}
	return readAgain
}

// keeps reports whether the result may go into the local tier.
func (c loadCase) keeps() bool { return c.commit != pending && c.commit != fenced && !c.written }
