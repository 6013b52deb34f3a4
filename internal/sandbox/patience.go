package sandbox

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

type trustedKey struct{}

// Trusted returns a context under which a module may take any time to compile. It is for the host's own.
// Its bytes must never change, as the process may keep them.
func Trusted(ctx context.Context) context.Context { return context.WithValue(ctx, trustedKey{}, true) }

// compileTimePerMiB is several times what ordinary code takes, since a busy processor does less in each of its seconds.
const compileTimePerMiB = 5 * time.Second

// compileLimit returns how long a module with that many bytes of code may take to compile.
func compileLimit(timeLimit time.Duration, codeSize int) time.Duration {
	return max(timeLimit, DefaultLimits().Time, time.Duration(codeSize>>20)*compileTimePerMiB)
}

// limitCompilation calls giveUp once both the clock and the process's use of the
// processor have advanced by limit. So a busy machine does not fail a sound module.
func limitCompilation(ctx context.Context, limit time.Duration, giveUp func(error)) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		const raceSlowdown = 20
		limit = raceSlowdown * min(limit, time.Hour)
	}
	const shortestWait = 100 * time.Millisecond
	start := processorTime()
	for left := limit; left > 0; left = limit - (processorTime() - start) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(left, shortestWait)):
		}
	}
	giveUp(fmt.Errorf("the module took more than %v to compile; build it with optimization, or raise --max-plugin-time", limit))
}
