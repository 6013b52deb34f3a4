// Package conformance checks that a plugin behaves as the host expects, on any device, precision and replica count.
// It needs nothing but the module: inputs and options come from the module's description of itself.
//
// [Run] is what `trainhost plugin test` calls, and [Test] is the same for a Go test.
package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/oci"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/sandbox"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Options says what to check. The zero value checks every component with its own examples.
type Options struct {
	// Components names those to check. The default is all of the module's.
	Components []string
	// Set fixes options, by component and then by option, in place of their examples and variants.
	Set map[string]map[string]any
	// Plugins are the paths or references of modules whose layers the checked one calls. The stock layers are always there.
	Plugins []string
	Limits  host.Limits
	// Logger receives what the modules print.
	Logger *zap.Logger
}

// Run checks the module, the Python file or the oci:// reference at path. A check that fails is in the report; the error is for
// a module that does not load, or, as a *host.JobError, for a path or an option that is wrong.
func Run(ctx context.Context, path string, options Options) (Report, error) {
	limits, usualSize := options.Limits, sandbox.DefaultLimits().ModuleSize
	maxSize := cmp.Or(limits.ModuleSize, usualSize)
	if maxSize < 0 {
		return Report{}, errors.New("a limit cannot be negative; zero means the default")
	}
	registry, err := plugin.Open(ctx, plugin.Config{Logger: options.Logger, Limits: sandbox.Limits{
		ModuleSize: max(maxSize, usualSize), // leaves room for the stock module
		Memory:     limits.PluginMemory, Output: limits.PluginOutput, Time: limits.PluginTime,
	}})
	if err != nil {
		return Report{}, err
	}
	defer registry.Close()
	module, err := load(ctx, registry, append(slices.Clone(options.Plugins), path), maxSize, options.Logger)
	if err != nil {
		return Report{}, err
	}
	s := &suite{ctx: ctx, registry: registry, limits: trace.Limits{
		Bytes: int(limits.TraceMemory), Nodes: limits.Nodes, Handles: limits.Handles, Variables: limits.Variables,
		LoopNodes: limits.LoopNodes, LoopArithmetic: limits.LoopArithmetic,
	}}
	return s.checkModule(module, options)
}

func (s *suite) checkModule(module *plugin.Module, options Options) (Report, error) {
	components, err := options.choose(module)
	if err != nil {
		return Report{}, &host.JobError{Err: err}
	}
	report := Report{Module: module.Name, SHA256: module.SHA256, Passed: true}
	for _, component := range components {
		result := s.checkComponent(plugin.Component{Component: component, Module: module}, options.Set[component.Name])
		if err := s.ctx.Err(); err != nil {
			return Report{}, err
		}
		report.Components = append(report.Components, result)
		report.Passed = report.Passed && result.count(Failed) == 0
	}
	return report, nil
}

// Test runs the suite and fails t unless the plugin passes. The path is a module,
// or a folder of source, which it builds as `trainhost plugin build` does.
func Test(t testing.TB, path string, options Options) {
	t.Helper()
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		built := filepath.Join(t.TempDir(), "plugin.wasm")
		if err := pluginbuild.Build(t.Context(), path, built); err != nil {
			t.Fatal(err)
		}
		path = built
	}
	switch report, err := Run(t.Context(), path, options); {
	case err != nil:
		t.Fatal(err)
	case report.Passed:
		t.Log(report)
	default:
		t.Error(report)
	}
}

// load adds the stock module and those at paths, and returns the last.
func load(ctx context.Context, registry *plugin.Registry, paths []string, maxSize int64, logger *zap.Logger) (*plugin.Module, error) {
	stockWasm, err := stock.Wasm()
	if err != nil {
		return nil, err
	}
	logger = cmp.Or(logger, zap.NewNop())
	modules := make([]*oci.Module, len(paths))
	for i, path := range paths {
		if modules[i], err = read(ctx, registry, path, maxSize, logger); err != nil {
			return nil, &host.JobError{Err: err}
		}
	}
	var module *plugin.Module
	if !plugin.IsStock(modules[0].Wasm) {
		_, err = registry.Load(sandbox.Trusted(ctx), "stock", stockWasm)
	}
	for i := 0; i < len(paths) && err == nil; i++ {
		module, err = registry.Load(ctx, plugin.NameOf(paths[i]), modules[i].Wasm)
	}
	if err != nil {
		return nil, err
	}
	for _, loaded := range modules {
		if err := loaded.Keep(); err != nil {
			logger.Warn(err.Error())
		}
	}
	return module, nil
}

// read returns a file as a module that needs no keeping.
func read(ctx context.Context, registry *plugin.Registry, path string, maxSize int64, logger *zap.Logger) (*oci.Module, error) {
	if !job.IsReference(path) {
		wasm, err := registry.ReadModule(ctx, path, maxSize)
		return &oci.Module{Wasm: wasm}, err
	}
	ref, err := oci.ParseReference(path)
	if err != nil {
		return nil, err
	}
	return oci.Pull(ctx, ref, oci.Options{IsChosen: true, MaxSize: maxSize, Inform: func(message string) { logger.Info(message) }})
}

// choose returns the components to check, and refuses names and values that the module does not take.
func (o Options) choose(module *plugin.Module) ([]abi.Component, error) {
	all := slices.Clone(module.Description.Components)
	var names []string
	for _, component := range all {
		names = append(names, component.Name)
	}
	for _, name := range slices.Concat(o.Components, slices.Sorted(maps.Keys(o.Set))) {
		at := slices.Index(names, name)
		if at < 0 {
			return nil, fmt.Errorf("%s has no component %q%s", module.Name, name, suggest.Hint(name, names))
		}
		optional := abi.Component{Name: name, Options: slices.Clone(all[at].Options)}
		for i := range optional.Options {
			optional.Options[i].Required = false
		}
		if _, err := job.BindOptions(optional, o.Set[name]); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(all, func(c abi.Component) bool { return len(o.Components) > 0 && !slices.Contains(o.Components, c.Name) }), nil
}
