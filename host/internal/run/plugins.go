package run

import (
	"context"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"github.com/trainhost/trainhost/host/internal/oci"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
	"github.com/trainhost/trainhost/internal/sandbox"
)

const stockName = "stock"

// Inspect loads the module at path, which may be a reference, in the sandbox. The result can be read, but not called.
func Inspect(ctx context.Context, path string, env Environment) (*plugin.Module, error) {
	p, err := openPluginsAlone(ctx, env)
	if err != nil {
		return nil, err
	}
	defer p.registry.Close()
	source := job.Plugin{Path: path}
	if err := p.pull(ctx, []job.Plugin{source}, env); err != nil {
		return nil, err
	}
	return p.loadFile(ctx, source)
}

// plugins is the modules of one run.
type plugins struct {
	registry *plugin.Registry
	maxSize  int64
	modules  []loadedModule // in order, so a later one's component wins
	// stock loads this release's module when it is first called. Any goroutine may call it.
	stock  func() (*plugin.Module, error)
	pulled Pulled
	log    notices
	// shared may be nil.
	shared *Shared
}

type loadedModule struct {
	*plugin.Module
	source job.Plugin // zero for the stock module
}

// openPluginsAlone is openPlugins for an environment whose limits lack their defaults.
func openPluginsAlone(ctx context.Context, env Environment) (_ *plugins, err error) {
	env.Limits, err = env.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	return openPlugins(ctx, env)
}

func openPlugins(ctx context.Context, env Environment) (*plugins, error) {
	registry, err := plugin.Open(ctx, plugin.Config{Logger: env.Logger, Limits: env.Limits.sandbox()})
	if err != nil {
		return nil, err
	}
	loadStock := func() (*plugin.Module, error) {
		wasm, err := stock.Wasm()
		if err != nil {
			return nil, err
		}
		return registry.Load(sandbox.Trusted(ctx), stockName, wasm)
	}
	p := &plugins{
		registry: registry, maxSize: env.Limits.ModuleSize, stock: sync.OnceValues(loadStock), pulled: Pulled{}, log: notices{env.Logger},
		shared: env.Shared,
	}
	maps.Copy(p.pulled, env.Pulled)
	return p, nil
}

// loadAll loads the stock module and then the job's.
func (p *plugins) loadAll(ctx context.Context, sources []job.Plugin) error {
	module, err := p.stock()
	if err != nil {
		return err
	}
	p.modules = append(p.modules, loadedModule{Module: module})
	for _, source := range sources {
		if _, err := p.loadFile(ctx, source); err != nil {
			return err
		}
	}
	return nil
}

// loadRecorded loads the modules that a run's job.yaml lists. The first is the stock module of the release that wrote it.
func (p *plugins) loadRecorded(ctx context.Context, sources []job.Plugin) error {
	for i, source := range sources {
		name := filepath.Base(source.Path)
		if i == 0 {
			name = stockName
		}
		if _, err := p.loadAs(ctx, name, source); err != nil {
			return err
		}
		if i == 0 {
			p.modules[0].source = job.Plugin{}
		}
	}
	return nil
}

// read returns a module's bytes and their SHA-256.
func (p *plugins) read(ctx context.Context, source job.Plugin) (wasm []byte, sum string, err error) {
	switch pulled := p.pulledFor(source); {
	case pulled != nil:
		wasm, err = pulled.Wasm, plugin.CheckModuleSize(source.Path, pulled.Wasm, p.maxSize)
	case source.IsInRegistry():
		err = rundir.ErrReference // all other lists of modules have been pulled
	case source.Wasm != nil:
		wasm, err = source.Wasm, plugin.CheckModuleSize(source.Path, source.Wasm, p.maxSize)
	default:
		wasm, err = p.shared.module(source, func() ([]byte, error) { return p.registry.ReadModule(ctx, source.Path, p.maxSize) })
	}
	if err != nil && ctx.Err() != nil {
		return nil, "", ctx.Err()
	}
	if err != nil {
		return nil, "", source.Pos.Errorf("%w", err)
	}
	sum = plugin.Digest(wasm)
	if source.SHA256 != "" && source.SHA256 != sum {
		if isPythonFile(source.Path) {
			return nil, "", source.Pos.Errorf("the module of %s has the SHA-256 %s, but the job expects %s; "+
				"each machine builds other bytes, so pin the file that `trainhost plugin build %[1]s` writes", source.Path, sum, source.SHA256)
		}
		return nil, "", source.Pos.Errorf("%s has changed: its SHA-256 is %s, but the job expects %s", source.Path, sum, source.SHA256)
	}
	return wasm, sum, nil
}

// isPythonFile is false for a reference whose tag ends like one.
func isPythonFile(path string) bool { return python.IsSource(path) && !job.IsReference(path) }

// pulledFor returns nil for a file.
func (p *plugins) pulledFor(source job.Plugin) *oci.Module {
	if !source.IsInRegistry() {
		return nil
	}
	return p.pulled[source.Path]
}

func (p *plugins) loadFile(ctx context.Context, source job.Plugin) (*plugin.Module, error) {
	pulled := p.pulledFor(source)
	if pulled == nil {
		return p.loadAs(ctx, plugin.NameOf(source.Path), source)
	}
	source.From = pulled.Pinned
	module, err := p.loadAs(ctx, plugin.NameOf(source.Path), source)
	if err != nil {
		return nil, err
	}
	if err := pulled.Keep(); err != nil {
		p.log.warn("%v", err)
	}
	return module, nil
}

func (p *plugins) loadAs(ctx context.Context, name string, source job.Plugin) (*plugin.Module, error) {
	wasm, sum, err := p.read(ctx, source)
	if err != nil {
		return nil, err
	}
	// A run's own job.yaml lists the stock module first, and a job and --plugin may name the same file.
	// But each reference needs a record of its own, by which a resume knows it.
	last := len(p.modules) - 1
	if last >= 0 && p.modules[last].SHA256 == sum && (source.From == "" || source.From == p.modules[last].source.From) {
		return p.modules[last].Module, nil
	}
	if plugin.IsStock(wasm) {
		ctx = sandbox.Trusted(ctx)
	}
	module, err := p.registry.Load(p.shared.withCode(ctx), name, wasm)
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, source.Pos.Errorf("%w", err)
	}
	p.modules = append(p.modules, loadedModule{Module: module, source: source})
	return module, nil
}

func (p *plugins) names() string {
	var names []string
	for _, module := range p.modules {
		names = append(names, module.Name)
	}
	return strings.Join(names, ", ")
}
