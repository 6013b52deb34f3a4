package sandbox

import (
	"bytes"
	"context"
	"slices"
	"sync"
)

// MostShared is the number of modules whose code a SharedCode keeps. No job's limit counts that memory.
const MostShared = 8

// SharedCode keeps compiled modules for runtimes that have the same limits, such as those of a sweep's runs.
// Instances still share nothing. The zero value is ready to use, and nil keeps nothing.
type SharedCode struct {
	mu      sync.Mutex
	modules []residentModule
}

type sharedKey struct{}

// Context returns one under which Runtime.Load takes a module's code from s, or leaves it there. The module's bytes must not change.
func (s *SharedCode) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, sharedKey{}, s)
}

// find needs the lock.
func (s *SharedCode) find(wasm []byte, funcs *HostFunc) int {
	return slices.IndexFunc(s.modules, func(m residentModule) bool { return m.funcs == funcs && bytes.Equal(m.wasm, wasm) })
}

// borrow returns code that the caller must close, or nil.
func (s *SharedCode) borrow(wasm []byte, funcs *HostFunc) *compiled {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.find(wasm, funcs)
	if i < 0 {
		return nil
	}
	s.modules[i].code.others.Add(1)
	return s.modules[i].code
}

func (s *SharedCode) keep(wasm []byte, funcs *HostFunc, code *compiled) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.modules) < MostShared && s.find(wasm, funcs) < 0 {
		code.others.Add(1)
		s.modules = append(s.modules, residentModule{wasm, funcs, code})
	}
}

// Close frees the code, each once the last module that uses it is closed.
func (s *SharedCode) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.modules {
		m.code.close()
	}
	s.modules = nil
}
