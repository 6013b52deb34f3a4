package python

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/tetratelabs/wazero/api"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/pluginbuild/python/link"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// A stage lets the interpreter import some files in the sandbox.
type stage struct {
	name    string
	options Options
	// read serves the files. The one without a name says where to start.
	read func(path string) (content []byte, found bool, err error)
	// isLast says that the result is the plugin.
	isLast bool
}

// run returns a module that starts where module is after the import.
func (s stage) run(ctx context.Context, module []byte) ([]byte, error) {
	runtime, err := sandbox.New(ctx, sandbox.Config{Funcs: s.hostFuncs(), Limits: s.options.Limits, Logger: s.options.Logger})
	if err != nil {
		return nil, err
	}
	defer runtime.Close()
	loaded, err := runtime.Load(ctx, s.name, module)
	if err != nil {
		return nil, err
	}
	instance, err := loaded.Instantiate(ctx)
	if err != nil {
		return nil, err
	}
	if err := instance.Call(ctx, exportBuild, exportBuild); err != nil {
		return nil, err
	}
	wasm, err := link.WithMemory(module, instance.Memory())
	if err != nil || !s.isLast {
		return wasm, err
	}
	if limit := cmp.Or(s.options.Limits.ModuleSize, sandbox.DefaultLimits().ModuleSize); int64(len(wasm)) > limit {
		return nil, fmt.Errorf("with the memory that its top level used, the module has %s, and the limit is %s; "+
			"if that is expected, raise --max-module-size", humanize.IBytes(uint64(len(wasm))), humanize.IBytes(uint64(limit)))
	}
	// A mistake in a component's options shows here, and not only when the module is first used.
	return wasm, instance.Call(ctx, abi.ExportDescribe, abi.ExportDescribe)
}

// hostFuncs has all functions of the ABI, since the interpreter imports all. A call's state is the name of its export.
func (s stage) hostFuncs() []sandbox.HostFunc {
	var funcs []sandbox.HostFunc
	for _, section := range abi.Table() {
		for _, f := range section.Functions {
			var params []api.ValueType
			for _, param := range f.Params {
				params = append(params, valueTypes(param.Type)...)
			}
			call := func(in *sandbox.Instance, stack []uint64) error { return s.serve(f.Name, in, stack) }
			funcs = append(funcs, sandbox.HostFunc{Name: f.Name, Params: params, Results: valueTypes(f.Result), Call: call})
		}
	}
	return funcs
}

func valueTypes(t abi.Type) []api.ValueType {
	switch t {
	case "":
		return nil
	case abi.I32, abi.Handle:
		return []api.ValueType{api.ValueTypeI32}
	case abi.I64:
		return []api.ValueType{api.ValueTypeI64}
	case abi.F64:
		return []api.ValueType{api.ValueTypeF64}
	}
	return []api.ValueType{api.ValueTypeI32, api.ValueTypeI32}
}

func (s stage) serve(name string, in *sandbox.Instance, stack []uint64) error {
	const maxText = 4096
	text := func(at int) string {
		content, _ := in.Bytes(uint32(stack[at]), uint32(min(stack[at+1], maxText))) // A bad pointer reads as nothing.
		return string(content)
	}
	switch {
	case name == "fail":
		return errors.New(safetext.Line(text(0)))
	case name == "log":
		in.Print(text(0))
	case name == "has_op":
		op := graph.Lookup(text(0))
		stack[0] = 0
		if op != nil && !op.Internal {
			stack[0] = 1
		}
	case name == "describe" && in.State() == abi.ExportDescribe:
	case name == "get_string" && stack[0] == 0 && in.State() == exportBuild:
		// The fields of the record 0, which no hook can read, are the files.
		content, found, err := s.read(text(1))
		if err != nil {
			return err
		}
		buffer, err := in.Bytes(uint32(stack[4]), uint32(stack[5]))
		copy(buffer, content)
		stack[0] = math.MaxUint32
		if found {
			stack[0] = uint64(len(content))
		}
		return err
	default:
		return fmt.Errorf("tensors and variables exist only while a hook such as forward runs; move this call (%s) into one", name)
	}
	return nil
}
