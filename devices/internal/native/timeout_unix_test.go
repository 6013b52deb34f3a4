//go:build unix

package native

import (
	"context"
	"errors"
	"os/exec"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestTimeSpentSuspendedDoesNotCount(t *testing.T) {
	tooltest.Need(t, "sh")
	tooltest.Need(t, "sleep")
	hung := errors.New("hung")
	ctx, cancel := WithTimeout(t.Context(), time.Second, hung)
	defer cancel()
	if err := exec.CommandContext(t.Context(), "sh", "-c", "kill -STOP $PPID; sleep 1; kill -CONT $PPID").Run(); err != nil {
		t.Fatal(err)
	}
	time.Sleep(10 * time.Millisecond) // for timers that are overdue
	if ctx.Err() != nil {
		t.Error("the time ran out while the process was suspended")
	}
	if <-ctx.Done(); !errors.Is(context.Cause(ctx), hung) {
		t.Errorf("got %v", context.Cause(ctx))
	}
}
