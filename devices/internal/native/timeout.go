package native

import (
	"context"
	"time"
)

// WithTimeout is context.WithTimeoutCause for the wait while a library starts. It counts ticks,
// and a suspension of any length costs one, so that Ctrl-Z does not end a run.
func WithTimeout(parent context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	const ticks = 20
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for range ticks {
			select {
			case <-time.After(limit / ticks):
			case <-ctx.Done():
				return
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}
