package trace

import (
	"fmt"
	"sync"
	"time"

	"github.com/trainhost/trainhost/strategies"
)

// turnClock adds up the time that a kernel in a loop takes in all turns of a step. They share the limit of one call,
// so that a loop buys a module no more time than the same kernel has outside one.
type turnClock struct {
	strategy *strategies.Strategy

	mutex sync.Mutex
	// spent holds the time on each replica during the strategy's run of that number.
	run   int64
	spent map[int]time.Duration
}

// newTurnClock returns nil outside a loop.
func (t *Tracer) newTurnClock() *turnClock {
	if !t.InLoop() {
		return nil
	}
	return &turnClock{strategy: t.Strategy(), spent: map[int]time.Duration{}}
}

// charge adds the time of one call.
func (c *turnClock) charge(replica int, spent, limit time.Duration) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	run := c.strategy.Runs()
	if run != c.run {
		c.run = run
		clear(c.spent)
	}
	c.spent[replica] += spent
	if c.spent[replica] > limit {
		return fmt.Errorf("it ran for more than %v over the turns of its loop in one step; if that is intended, raise --max-plugin-time", limit)
	}
	return nil
}
