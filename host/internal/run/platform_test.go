package run

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host/internal/plugin"
)

func supervised() *platform {
	return &platform{
		limits:  Limits{PrepareTime: time.Hour},
		plugins: &plugins{modules: []loadedModule{{Module: &plugin.Module{Name: "a.wasm"}}}},
	}
}

func TestPanicWhilePreparingNamesTheModules(t *testing.T) {
	err := supervised().supervise(t.Context(), func(context.Context) error { panic("bug") })
	const want = "internal error in the host while it prepared the graph of a.wasm, please report it: bug\n"
	if err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingLeavesWorkThatDoesNotStop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, release := supervised(), make(chan struct{})
	defer close(release)
	err := r.supervise(ctx, func(context.Context) error {
		cancel()
		<-release
		return nil
	})
	if !errors.Is(err, context.Canceled) || r.abandoned == nil {
		t.Errorf("got %v, and abandoned is %v", err, r.abandoned)
	}
}

func TestXLAGetsLongerToCompileUnlessTheUserChoseATime(t *testing.T) {
	for _, c := range []struct {
		device      string
		given, want time.Duration
	}{
		{"cpu", 0, time.Minute},
		{"pjrt", 0, 20 * time.Minute},
		{"pjrt", time.Second, time.Second},
	} {
		limits, err := Limits{PrepareTime: c.given}.withDefaults()
		if got := limits.on(c.device).PrepareTime; err != nil || got != c.want {
			t.Errorf("%v on %s stands for %v, want %v (%v)", c.given, c.device, got, c.want, err)
		}
	}
}
