package parallel

import (
	"sync/atomic"
	"time"
)

const (
	// spinTime outlasts the gaps between the kernels of a step. Waking a parked worker
	// takes tens of microseconds, which is longer than many kernels.
	spinTime = 200 * time.Microsecond
	// spinsPerYield keeps a spinning worker from starving other goroutines.
	spinsPerYield = 512
)

// A waiter lets one goroutine wait for a condition, first spinning and then parked.
type waiter struct {
	parked atomic.Bool
	bell   chan struct{} // holds one ring
}

// await returns once ready does, and calls giveWay now and then while it spins.
// Whoever makes ready true calls wake afterwards.
func (w *waiter) await(ready func() bool, giveWay func()) {
	if spin(ready) {
		return
	}
	for start := time.Now(); time.Since(start) < spinTime; {
		giveWay()
		if spin(ready) {
			return
		}
	}
	for w.parked.Store(true); !ready(); w.parked.Store(true) {
		<-w.bell
	}
	w.parked.Store(false)
}

func (w *waiter) wake() {
	if w.parked.Load() && w.parked.Swap(false) {
		select {
		case w.bell <- struct{}{}:
		default:
		}
	}
}

func spin(ready func() bool) bool {
	for range spinsPerYield {
		if ready() {
			return true
		}
		pause()
	}
	return false
}
