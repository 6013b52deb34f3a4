package run

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/model"
)

// interrupter watches for a cancellation and for Options.Stop.
type interrupter struct {
	stop        <-chan struct{}
	coordinator coordinator
	model       *model.Model
}

// check returns why the run should not go on now, if it should not. A stop waits for the end of the step, which can be saved.
func (i interrupter) check(ctx context.Context) error {
	if ctx.Err() != nil || !i.model.BetweenSteps() {
		return ctx.Err()
	}
	isAsked := false
	select {
	case <-i.stop:
		isAsked = true
	default:
	}
	stops, err := i.coordinator.agreeToStop(ctx, isAsked)
	if stops {
		return ErrStopped
	}
	return err
}
