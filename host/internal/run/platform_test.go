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
