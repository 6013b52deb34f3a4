package modeltest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/sandbox"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// Module is a plugin to load after the stock one.
type Module struct {
	Name string
	Wasm []byte
}

// Building and compiling take seconds, so their results last as long as the test binary.
var builds, registries sync.Map

func once[T any](cache *sync.Map, key string, compute func() (T, error)) (T, error) {
	entry, _ := cache.LoadOrStore(key, sync.OnceValues(compute))
	return entry.(func() (T, error))()
}

// Build compiles the plugin in dir, once per test binary. The module is named after the folder.
func Build(t testing.TB, dir string) *Module {
	t.Helper()
	module, err := once(&builds, dir, func() (*Module, error) {
		name := filepath.Base(dir) + ".wasm"
		output := filepath.Join(t.TempDir(), name)
		if err := pluginbuild.Build(context.Background(), dir, output); err != nil {
			return nil, err
		}
		wasm, err := os.ReadFile(output)
		return &Module{Name: name, Wasm: wasm}, err
	})
	tooltest.Check(t, err)
	return module
}

// Registry returns the stock module and the given ones, loaded. Tests share it, so none may close it or load more.
func Registry(t testing.TB, modules ...*Module) *plugin.Registry {
	t.Helper()
	var key string
	for _, module := range modules {
		key += fmt.Sprintf("%p ", module)
	}
	registry, err := once(&registries, key, func() (*plugin.Registry, error) { return load(modules) })
	if err != nil {
		t.Fatal(err)
	}
	return registry
}

func load(modules []*Module) (*plugin.Registry, error) {
	wasm, err := stock.Wasm()
	if err != nil {
		return nil, err
	}
	// Compiling takes many times longer under the race detector or an emulator.
	registry, err := plugin.Open(context.Background(), plugin.Config{Limits: sandbox.Limits{Time: 2 * time.Minute}})
	if err != nil {
		return nil, err
	}
	if _, err := registry.Load(sandbox.Trusted(context.Background()), "stock", wasm); err != nil {
		return nil, err
	}
	for _, module := range modules {
		if _, err := registry.Load(context.Background(), module.Name, module.Wasm); err != nil {
			return nil, err
		}
	}
	return registry, nil
}
