package sandbox

import (
	"context"

	"github.com/tetratelabs/wazero"
)

type compiled struct {
	engine wazero.Runtime
	module wazero.CompiledModule
}

func (c *compiled) close() { _ = c.engine.Close(context.Background()) }

func (r *Runtime) compile(ctx context.Context, wasm []byte) (*compiled, error) {
	c := &compiled{engine: wazero.NewRuntime(ctx)}
	var err error
	if c.module, err = c.engine.CompileModule(ctx, wasm); err != nil {
		c.close()
		return nil, err
	}
	for module, funcs := range r.imports {
		builder := c.engine.NewHostModuleBuilder(module)
		for name, f := range funcs {
			builder.NewFunctionBuilder().WithGoFunction(bind(f), f.Params, f.Results).Export(name)
		}
		if _, err := builder.Instantiate(ctx); err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}
