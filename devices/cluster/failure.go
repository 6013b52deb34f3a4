package cluster

import (
	"context"
	"fmt"
	"time"
)

// A wait counts ticks rather than time, so a job that is suspended as a whole does not fail when it wakes.
const (
	ticksToProbe = 10
	ticksToFail  = 20
	// A peer that is itself waiting gets longer, so that the rank next to the stalled one speaks first.
	ticksToFailExcused = 22
)

const (
	// maxParting bounds how long the ranks of a failed job wait for rank 0 to put its files in order and show the error,
	// and how long any rank waits for MPI to shut down.
	maxParting = 10 * time.Second
	// headStart lets rank 0 exit first, since a launcher reports the status of the first rank to fail.
	headStart = 200 * time.Millisecond
)

// RankError is the failure of another rank.
type RankError struct {
	Rank    int
	Message string
	// Refused says that the rank called Refuse.
	Refused bool
}

func (e *RankError) Error() string { return fmt.Sprintf("rank %d: %s", e.Rank, e.Message) }

// wait returns when x has ended. It watches the clock itself, since the engine may be stuck inside MPI.
func (g *Group) wait(ctx context.Context, x *exchange) error {
	defer g.waiting.Store(false)
	select {
	case <-x.done:
		return nil
	default:
	}
	g.waiting.Store(true)
	g.ring()
	defer g.timer.Stop()
	for ticks, rounds := 0, g.rounds.Load(); ; {
		g.timer.Reset(g.timeout / ticksToFail)
		select {
		case <-x.done:
			return nil
		case <-g.failed:
			if len(x.done) > 0 {
				continue
			}
			return g.Err()
		case <-ctx.Done():
			g.Fail(context.Cause(ctx))
			return ctx.Err()
		case <-g.timer.C:
		}
		if now := g.rounds.Load(); now != rounds {
			ticks, rounds = 0, now
		}
		switch ticks++; {
		case ticks == ticksToProbe:
			g.probing.Store(true)
		case ticks >= ticksToFailExcused:
			g.Fail(fmt.Errorf("rank %d has waited %v for rank %d, which is waiting for another; %s", g.rank, g.timeout, g.awaited.Load(), stallAdvice))
		case ticks >= ticksToFail && !g.excused.Load():
			g.Fail(fmt.Errorf("rank %d has stalled, died or lost its link: it kept rank %d waiting for %v; %s", g.awaited.Load(), g.rank, g.timeout, stallAdvice))
		}
	}
}

const stallAdvice = "if it is only slow, raise --rank-timeout"

// Fail ends the job, unless it has failed already: every rank's collectives return an error from then on.
func (g *Group) Fail(cause error) {
	if g.failure.CompareAndSwap(nil, &cause) {
		close(g.failed)
		g.ring()
	}
}

// Refuse is Fail for a mistake in what the user gave this rank.
func (g *Group) Refuse(cause error) { g.Fail(refusal{cause}) }

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Err returns the first failure that this rank knows of.
func (g *Group) Err() error {
	if cause := g.failure.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Close leaves the group. If the job has failed, rank 0 must show the error first, and
// the others wait a while for that; reported tells them whether it did.
func (g *Group) Close() (reported bool, err error) {
	_, _ = g.Any(context.Background(), false) // a failure stays in g
	g.leaving.Store(true)
	g.ring()
	select {
	case err = <-g.ended:
	case <-time.After(min(g.timeout, maxParting)): // the job's outcome is settled, whether or not MPI shuts down
		g.stopping.Store(true)
	}
	if reported = g.reported.Load(); reported {
		time.Sleep(headStart)
	}
	if g.Err() != nil {
		err = g.Err()
	}
	return reported, err
}
