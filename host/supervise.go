package host

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

const (
	// tick is the unit in which supervised work is charged. A suspended process misses its ticks, so Ctrl-Z costs nothing.
	tick = 50 * time.Millisecond
	// grace is how long stopped work has to end by itself.
	grace = 500 * time.Millisecond
)

// supervise runs work on the graphs that plugins made. A panic becomes an error. When ctx ends or
// PrepareTime is over, it returns even if work does not, and the run is then closed after work ends.
func (r *run) supervise(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("internal error in the host while it prepared the graph of %s, please report it: %v\n%s", r.plugins.names(), cause, debug.Stack())
			}
		}()
		err = work(ctx)
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for left := r.options.Limits.PrepareTime; ctx.Err() == nil; {
		select {
		case <-ended:
			return err
		case <-ctx.Done():
		case <-ticker.C:
			if left -= tick; left <= 0 {
				stop(fmt.Errorf("preparing the graph of %s took more than %v; if that is expected, raise --max-prepare-time",
					r.plugins.names(), r.options.Limits.PrepareTime))
			}
		}
	}
	select {
	case <-ended:
	case <-time.After(grace):
		r.abandoned = ended
	}
	return context.Cause(ctx)
}
