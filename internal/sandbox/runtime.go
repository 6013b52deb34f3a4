// Package sandbox runs WebAssembly modules that nobody has to trust.
//
// A guest sees its own memory, the host functions that it is given, and a WASI
// with no files, network, environment or arguments, a fixed clock and seeded
// randomness. Whatever it does, a call returns within its Limits.
//
// Errors from Load start with the module's name. Errors from Instantiate and
// Call do not, since the caller knows the component and the layer as well.
//
// Start with Runtime, here, then module.go and instance.go. Before wazero sees a module,
// package guard checks and rewrites it; codecache.go keeps what wazero compiled.
package sandbox

import (
	"context"
	"fmt"
	"sync"

	"github.com/tetratelabs/wazero/api"
	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
)

// HostFunc is a function that guests can import from abi.ImportModule.
type HostFunc struct {
	Name            string
	Params, Results []api.ValueType
	// Call finds the parameters in stack and leaves the results there. An error
	// aborts the guest, and is what Instance.Call then returns.
	Call func(in *Instance, stack []uint64) error
}

// Config describes a Runtime. Zero values mean defaults.
type Config struct {
	Funcs []HostFunc
	// Exports are the functions that a module must have. The default is those of a plugin.
	Exports []string
	// CacheDir holds compiled code between runs. The default is $TRAINHOST_CACHE,
	// or else trainhost in the user's cache directory.
	CacheDir string
	Limits   Limits
	// Logger receives what guests print.
	Logger *zap.Logger
}

// ErrClosed is returned by whatever is used after, or interrupted by, a Close. It matches context.Canceled.
var ErrClosed = fmt.Errorf("the plugin was closed: %w", context.Canceled)

// Runtime loads modules. It is safe for concurrent use.
type Runtime struct {
	// imports holds all that a guest may import, by module and name.
	imports map[string]map[string]HostFunc
	// funcs is the first of Config.Funcs, by which one list is told from another.
	funcs    *HostFunc
	exports  []string
	cacheDir string
	limits   Limits
	logger   *zap.Logger

	mu      sync.Mutex
	modules map[*Module]struct{} // nil once closed
}

// New returns a Runtime whose guests can import config.Funcs.
func New(ctx context.Context, config Config) (*Runtime, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	limits, err := config.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	if config.Logger == nil {
		config.Logger = zap.NewNop()
	}
	if config.Exports == nil {
		config.Exports = []string{abi.ExportDescribe, abi.ExportCall}
	}
	var funcs *HostFunc
	if len(config.Funcs) > 0 {
		funcs = &config.Funcs[0]
	}
	return &Runtime{
		funcs: funcs,
		imports: map[string]map[string]HostFunc{
			abi.ImportModule:     byName(config.Funcs),
			wasiModule:           byName(wasiFuncs()),
			assemblyScriptModule: byName(assemblyScriptFuncs()),
		},
		exports:  config.Exports,
		cacheDir: config.CacheDir,
		limits:   limits,
		logger:   config.Logger,
		modules:  map[*Module]struct{}{},
	}, nil
}

func byName(funcs []HostFunc) map[string]HostFunc {
	named := make(map[string]HostFunc, len(funcs))
	for _, f := range funcs {
		named[f.Name] = f
	}
	return named
}

// Close closes every module and instance. Calls that are running return ErrClosed shortly after.
func (r *Runtime) Close() error {
	r.mu.Lock()
	modules := r.modules
	r.modules = nil
	r.mu.Unlock()
	for m := range modules {
		m.Close()
	}
	return nil
}

// adopt makes Close responsible for m. It reports false if Close has run.
func (r *Runtime) adopt(m *Module) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.modules == nil {
		return false
	}
	r.modules[m] = struct{}{}
	return true
}

func (r *Runtime) forget(m *Module) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.modules, m)
}
