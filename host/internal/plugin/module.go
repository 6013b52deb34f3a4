package plugin

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// Handle stands for a host object during one call. 0 is none.
type Handle uint32

// Module is a loaded plugin. It is safe for concurrent use.
type Module struct {
	Name        string
	SHA256      string
	Wasm        []byte
	Description abi.Description

	compiled *sandbox.Module
	mutex    sync.Mutex
	idle     []*sandbox.Instance
	retired  Handle
	called   atomic.Bool
}

// Call runs the hook that the call record names, with host serving the guest's
// requests. A nested call gets another instance, so no guest is ever re-entered.
func (m *Module) Call(ctx context.Context, host Calling, call Handle) error {
	m.called.Store(true)
	return m.run(ctx, host, abi.ExportCall, uint64(call))
}

// Timed is the host of a call that shares the limit on its time with others.
type Timed interface {
	// Charge is told the time of the call that has returned. Its error fails the call.
	Charge(spent, limit time.Duration) error
}

// Called reports whether any hook of the module has run.
func (m *Module) Called() bool { return m.called.Load() }

func (m *Module) run(ctx context.Context, host any, export string, args ...uint64) error {
	instance, err := m.take(ctx)
	if err != nil {
		return m.failure(ctx, err)
	}
	if err := instance.Call(ctx, host, export, args...); err != nil {
		instance.Close()
		return m.failure(ctx, err)
	}
	if timed, ok := host.(Timed); ok {
		if err := timed.Charge(instance.Spent()); err != nil {
			instance.Close()
			return m.failure(ctx, err)
		}
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.idle = append(m.idle, instance)
	return nil
}

// Failure is the error of a call into a module, unless that was cancelled.
type Failure struct {
	error
	Module string
}

func (f *Failure) Unwrap() error { return f.error }

// failure leaves the blame with a module that this one called.
func (m *Module) failure(ctx context.Context, err error) error {
	if _, blamed := errors.AsType[*Failure](err); blamed || ctx.Err() != nil {
		return err
	}
	return &Failure{err, m.Name}
}

func (m *Module) take(ctx context.Context) (*sandbox.Instance, error) {
	m.mutex.Lock()
	if last := len(m.idle) - 1; last >= 0 {
		defer m.mutex.Unlock()
		instance := m.idle[last]
		m.idle = m.idle[:last]
		return instance, nil
	}
	m.mutex.Unlock()
	return m.compiled.Instantiate(ctx)
}

func (m *Module) release() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, instance := range m.idle {
		instance.Close()
	}
	m.idle = nil
}

// FirstHandle returns where a new call's handles start: past those of earlier
// calls, so that one kept from them is recognized as stale.
func (m *Module) FirstHandle() Handle {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.retired + 1
}

// Retire records the last handle of a finished call.
func (m *Module) Retire(last Handle) {
	const wrapAt = 1 << 30 // leaves room below the sign bit for any call's handles
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.retired = max(m.retired, last) % wrapAt
}
