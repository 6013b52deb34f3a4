package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tetratelabs/wazero/api"
	"go.uber.org/zap"

	"github.com/trainhost/trainhost/internal/safetext"
)

// Module is a checked and compiled plugin. It is safe for concurrent use.
type Module struct {
	runtime *Runtime
	code    *compiled
	// release gives the code back, once however often it is called.
	release func()
	logger  *zap.Logger
	// logged counts the output of all instances, so that fresh ones cannot flood the log either.
	logged atomic.Int64

	mu        sync.Mutex
	closed    bool
	instances map[*Instance]struct{}
}

// Load checks and compiles a module. The name stands for it in errors and in the log.
// wasm must not change while the module is in use.
func (r *Runtime) Load(ctx context.Context, name string, wasm []byte) (*Module, error) {
	name = safetext.Line(name)
	code, err := r.compile(ctx, wasm)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	m := &Module{
		runtime:   r,
		code:      code,
		release:   sync.OnceFunc(code.close),
		logger:    r.logger.With(zap.String("plugin", name)),
		instances: map[*Instance]struct{}{},
	}
	if !r.adopt(m) {
		m.Close()
		return nil, fmt.Errorf("%s: %w", name, ErrClosed)
	}
	return m, nil
}

// Export returns the signature of an exported function, if the module has one of that name.
func (m *Module) Export(name string) (params, results []api.ValueType, ok bool) {
	definition, ok := m.code.module.ExportedFunctions()[name]
	if !ok {
		return nil, nil, false
	}
	return definition.ParamTypes(), definition.ResultTypes(), true
}

// Close closes the module's instances, and frees its code once the last of them has stopped.
func (m *Module) Close() {
	m.runtime.forget(m)
	m.mu.Lock()
	if !m.closed && len(m.instances) == 0 {
		m.release()
	}
	m.closed = true
	instances := slices.Collect(maps.Keys(m.instances))
	m.mu.Unlock()
	for _, in := range instances {
		in.Close()
	}
}

// adopt makes Close responsible for in. It reports false if Close has run.
func (m *Module) adopt(in *Instance) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.instances[in] = struct{}{}
	}
	return !m.closed
}

func (m *Module) forget(in *Instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.instances, in)
	if m.closed && len(m.instances) == 0 {
		m.release()
	}
}
