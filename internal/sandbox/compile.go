package sandbox

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"go.uber.org/zap"

	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/sandbox/guard"
)

const features = api.CoreFeaturesV2 | experimental.CoreFeaturesExtendedConst

// compiled is a module's machine code, in a wazero runtime of its own so that modules share nothing.
type compiled struct {
	engine wazero.Runtime
	cache  wazero.CompilationCache
	module wazero.CompiledModule
	// pages and data are the memory that an instance starts with.
	pages uint32
	data  []guard.Segment
	// isResident says that it is never closed.
	isResident bool
	// others counts its users beyond the first, which only SharedCode gives it.
	others atomic.Int32
}

// close cannot fail, since guests have no files.
func (c *compiled) close() {
	if c.isResident || c.others.Add(-1) >= 0 {
		return
	}
	_ = c.engine.Close(context.Background())
	_ = c.cache.Close(context.Background())
}

func (r *Runtime) compile(ctx context.Context, wasm []byte) (*compiled, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if size := int64(len(wasm)); size > r.limits.ModuleSize {
		return nil, fmt.Errorf("the module has %s, and the limit is %s; if that is expected, raise --max-module-size", formatSize(size), formatSize(r.limits.ModuleSize))
	}
	if code := r.residentCode(wasm); code != nil {
		return code, nil
	}
	shared, _ := ctx.Value(sharedKey{}).(*SharedCode)
	if code := shared.borrow(wasm, r.funcs); code != nil {
		return code, nil
	}
	defaults := DefaultLimits()
	guarded, err := guard.Rewrite(wasm, max(1, float64(r.limits.ModuleSize)/float64(defaults.ModuleSize)))
	if err != nil {
		return nil, err
	}
	if err := r.check(guarded); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	isTrusted := ctx.Value(trustedKey{}) != nil
	if !isTrusted {
		go limitCompilation(ctx, compileLimit(r.limits.Time, guarded.CodeSize), cancel)
	}
	code, err := interruptibly(ctx, func() (*compiled, error) { return r.compileCached(guarded) })
	if err == nil && isTrusted {
		r.makeResident(wasm, code)
	} else if err == nil {
		shared.keep(wasm, r.funcs, code)
	}
	return code, err
}

// interruptibly returns when ctx ends, and leaves compile to finish in the
// background. wazero can stop only a compilation that runs on its own
// goroutines, where a panic of its compiler would take the host down.
func interruptibly(ctx context.Context, compile func() (*compiled, error)) (*compiled, error) {
	type result struct {
		code *compiled
		err  error
	}
	done := make(chan result)
	go func() {
		code, err := compile()
		select {
		case done <- result{code, err}:
		case <-ctx.Done():
			if err == nil {
				code.close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.code, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// compileCached treats any trouble with the cache as a reason to do without it.
func (r *Runtime) compileCached(guarded *guard.Module) (*compiled, error) {
	var code *compiled
	cacheErr := useCodeCache(r.cacheDir, guarded.Wasm, func(dir string) error {
		cache, err := wazero.NewCompilationCacheWithDir(dir)
		if err == nil {
			code, err = r.link(guarded, cache)
		}
		return err
	})
	var err error
	if code == nil {
		code, err = r.link(guarded, wazero.NewCompilationCache())
	}
	if err == nil && cacheErr != nil {
		r.logger.Debug("the compiled plugin was not cached", zap.Error(cacheErr))
	}
	return code, err
}

// link compiles a module and the host functions that it imports.
func (r *Runtime) link(guarded *guard.Module, cache wazero.CompilationCache) (code *compiled, err error) {
	ctx := context.Background()
	config := wazero.NewRuntimeConfig().WithCoreFeatures(features).WithDebugInfoEnabled(false).WithCompilationCache(cache)
	c := &compiled{engine: wazero.NewRuntimeWithConfig(ctx, config), cache: cache}
	c.pages, c.data = guarded.MemoryPages, guarded.Data
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the module cannot be compiled: %s", safetext.Line(fmt.Sprint(cause)))
		}
		if err != nil {
			c.close()
		}
	}()
	if c.module, err = c.engine.CompileModule(ctx, guarded.Wasm); err != nil {
		return nil, fmt.Errorf("the module is damaged or invalid: %s; build or copy it again", firstLine(err))
	}
	builders := map[string]wazero.HostModuleBuilder{}
	provide := func(module string, f HostFunc) {
		if builders[module] == nil {
			builders[module] = c.engine.NewHostModuleBuilder(module)
		}
		builders[module].NewFunctionBuilder().WithGoFunction(bind(f), f.Params, f.Results).Export(f.Name)
	}
	// Yielding needs no work of its own: every host function lets Go's scheduler in, and ends with a look at the limits.
	provide(guard.ImportModule, HostFunc{Name: guard.ImportYield, Call: func(*Instance, []uint64) error { return nil }})
	for _, imported := range guarded.Imports {
		provide(imported.Module, r.imports[imported.Module][imported.Name])
	}
	for _, builder := range builders {
		if _, err := builder.Instantiate(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}
