package trace

import (
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/strategies"
)

func TestTurnsShareAKernelsTimeWithinOneRunOnOneReplica(t *testing.T) {
	strategy, err := strategies.New(strategies.Config{Name: "mirrored", Replicas: 2, Device: reference.New()})
	tooltest.Check(t, err)
	program, err := strategy.Compile(2, func(rows int) (*strategies.Step, error) { return strategy.NewTrace(rows).Finish() })
	tooltest.Check(t, err)
	clock := &turnClock{strategy: strategy, spent: map[int]time.Duration{}}
	for batch := range int64(2) {
		_, err := program.Run(t.Context(), batch)
		tooltest.Check(t, err)
		tooltest.Check(t, clock.charge(0, 5*time.Second, 8*time.Second))
		tooltest.Check(t, clock.charge(1, 5*time.Second, 8*time.Second))
		if clock.charge(0, 5*time.Second, 8*time.Second) == nil {
			t.Error("two turns may take more than one call")
		}
	}
}
