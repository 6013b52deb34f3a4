// Package plugin loads modules, knows their components, and connects their calls
// to the host through the bindings generated from the ABI table.
package plugin

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// Config describes a Registry. Zero values mean defaults.
type Config struct {
	Logger *zap.Logger
	Limits sandbox.Limits
}

// Registry holds the modules of one job. Load must not run beside its other methods.
type Registry struct {
	config     Config
	runtime    *sandbox.Runtime
	modules    []*Module
	components map[string]Component
}

// Component is a layer, loss, metric, optimizer, method or architecture, and the module that provides it.
type Component struct {
	abi.Component
	Module *Module
}

func (c Component) String() string { return fmt.Sprintf("%s (%s)", c.Name, c.Module.Name) }

// Open returns an empty registry.
func Open(ctx context.Context, config Config) (*Registry, error) {
	runtime, err := sandbox.New(ctx, sandbox.Config{Funcs: hostFuncs, Limits: config.Limits, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	return &Registry{config: config, runtime: runtime, components: map[string]Component{}}, nil
}

// Load adds a module. Its components replace earlier ones of the same names.
func (r *Registry) Load(ctx context.Context, name string, wasm []byte) (*Module, error) {
	compiled, err := r.runtime.Load(ctx, name, wasm)
	if err != nil {
		return nil, err
	}
	m := &Module{Name: name, SHA256: Digest(wasm), Wasm: wasm, compiled: compiled}
	if m.Description, err = m.describe(ctx); err != nil {
		compiled.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.modules = append(r.modules, m)
	for _, component := range m.Description.Components {
		r.components[component.Name] = Component{Component: component, Module: m}
	}
	return m, nil
}

// Modules returns the modules in the order in which they were loaded.
func (r *Registry) Modules() []*Module { return r.modules }

// Find returns the component of that name.
func (r *Registry) Find(name string) (Component, bool) {
	component, found := r.components[name]
	return component, found
}

// Names lists the components of one kind, sorted.
func (r *Registry) Names(kind abi.Kind) []string {
	var names []string
	for name, component := range r.components {
		if component.Kind == kind {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Catalog returns the components in the form that a job binds to.
func (r *Registry) Catalog() job.Catalog {
	catalog := job.Catalog{}
	for name, component := range r.components {
		catalog[name] = job.Definition{Component: component.Component, Module: component.Module.Name}
	}
	return catalog
}

// Release throws away the idle instances of all modules. Later calls get fresh ones.
func (r *Registry) Release() {
	for _, m := range r.modules {
		m.release()
	}
}

// Close frees all modules.
func (r *Registry) Close() error { return r.runtime.Close() }
