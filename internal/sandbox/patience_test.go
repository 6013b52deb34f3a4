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
