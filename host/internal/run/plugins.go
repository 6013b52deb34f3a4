package run

import (
	"context"
	"path/filepath"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
	"github.com/trainhost/trainhost/internal/sandbox"
)

const stockName = "stock"

// Inspect loads the module at path in the sandbox. The result can be read, but not called.
func Inspect(ctx context.Context, path string, env Environment) (*plugin.Module, error) {
	limits, err := env.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	p, err := openPlugins(ctx, limits, env.Logger)
	if err != nil {
		return nil, err
	}
	defer p.registry.Close()
	return p.loadFile(ctx, job.Plugin{Path: path})
}

// plugins is the modules of one run.
type plugins struct {
	registry *plugin.Registry
	maxSize  int64
	modules  []loadedModule // in order, so a later one's component wins
	// stock loads this release's module when it is first called. Any goroutine may call it.
	stock func() (*plugin.Module, error)
}

type loadedModule struct {
	*plugin.Module
	source job.Plugin // zero for the stock module
}

func openPlugins(ctx context.Context, limits Limits, logger *zap.Logger) (*plugins, error) {
	registry, err := plugin.Open(ctx, plugin.Config{Logger: logger, Limits: limits.sandbox()})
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
	return &plugins{registry: registry, maxSize: limits.ModuleSize, stock: sync.OnceValues(loadStock)}, nil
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
	wasm = source.Wasm
	if wasm == nil {
		wasm, err = p.registry.ReadModule(ctx, source.Path, p.maxSize)
	} else {
		err = plugin.CheckModuleSize(source.Path, wasm, p.maxSize)
	}
	if err != nil && ctx.Err() != nil {
		return nil, "", ctx.Err()
	}
	if err != nil {
		return nil, "", source.Pos.Errorf("%w", err)
	}
	sum = plugin.Digest(wasm)
	if source.SHA256 != "" && source.SHA256 != sum {
		if python.IsSource(source.Path) {
			return nil, "", source.Pos.Errorf("the module of %s has the SHA-256 %s, but the job expects %s; "+
				"each machine builds other bytes, so pin the file that `trainhost plugin build %[1]s` writes", source.Path, sum, source.SHA256)
		}
		return nil, "", source.Pos.Errorf("%s has changed: its SHA-256 is %s, but the job expects %s", source.Path, sum, source.SHA256)
	}
	return wasm, sum, nil
}

func (p *plugins) loadFile(ctx context.Context, source job.Plugin) (*plugin.Module, error) {
	return p.loadAs(ctx, filepath.Base(source.Path), source)
}

func (p *plugins) loadAs(ctx context.Context, name string, source job.Plugin) (*plugin.Module, error) {
	wasm, sum, err := p.read(ctx, source)
	if err != nil {
		return nil, err
	}
	// A run's own job.yaml lists the stock module first, and a job and --plugin may name the same file.
	last := len(p.modules) - 1
	if last >= 0 && p.modules[last].SHA256 == sum {
		return p.modules[last].Module, nil
	}
	if plugin.IsStock(wasm) {
		ctx = sandbox.Trusted(ctx)
	}
	module, err := p.registry.Load(ctx, name, wasm)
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
