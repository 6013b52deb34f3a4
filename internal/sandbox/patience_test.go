package sandbox

import (
	"context"
	"regexp"
	"testing"
	"time"
)

func TestCompilationIsGivenUp(t *testing.T) {
	ctx, giveUp := context.WithCancelCause(t.Context())
	go limitCompilation(ctx, time.Millisecond, giveUp)
	for ctx.Err() == nil { // uses the processor, as a compiler does
		processorTime()
	}
	want := regexp.MustCompile(`^the module took more than (1|20)ms to compile; build it with optimization, or raise --max-plugin-time$`)
	if err := context.Cause(ctx); !want.MatchString(err.Error()) {
		t.Errorf("got %q", err)
	}
}

func TestCompileLimitGrowsWithTheCode(t *testing.T) {
	for _, test := range []struct {
		limit time.Duration
		size  int
		want  time.Duration
	}{
		{time.Second, 1 << 10, 8 * time.Second},
		{time.Second, 6 << 20, 30 * time.Second},
		{time.Minute, 6 << 20, time.Minute},
	} {
		if got := compileLimit(test.limit, test.size); got != test.want {
			t.Errorf("%d bytes under a limit of %v get %v, want %v", test.size, test.limit, got, test.want)
		}
	}
}
