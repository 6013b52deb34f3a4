package pjrt

import (
	"errors"
	"runtime"
)

// capiTopology describes devices that need not exist. Programs can be compiled for it, but not run.
type capiTopology struct {
	library *capiLibrary
	handle  uintptr
}

// NewTopology takes options whose meaning is the library's.
func (l *capiLibrary) NewTopology(options map[string]any) (*capiTopology, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	args := &topologyArgs{}
	args.CreateOptions, args.NumOptions = namedValues(&pinner, options)
	if err := callAPI(l, topologyCreate, args); err != nil {
		return nil, err
	}
	return &capiTopology{library: l, handle: args.Topology}, nil
}

// Compile compiles StableHLO text for the first devices, with the options that a client would pass.
// It returns the optimized program, as XLA's HloModuleProtoWithConfig.
func (t *capiTopology) Compile(text string, replicas int) (optimized []byte, err error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	devices := make([]capiDevice, replicas)
	for i := range devices {
		devices[i].ID = i
	}
	options := t.library.compileOptions(devices)
	args := &topologyCompileArgs{
		Topology: t.handle, Program: pinProgram(&pinner, text),
		CompileOptions: pinSlice(&pinner, options), CompileOptionsSize: len(options),
	}
	if err := callAPI(t.library, topologyCompile, args); err != nil {
		return nil, err
	}
	defer func() {
		err = errors.Join(err, callAPI(t.library, executableDestroy, &objectArgs{Object: args.Executable}))
	}()

	// The first call gives the size.
	program := pin(&pinner, sized(&capiProgram{}))
	request := &optimizedArgs{Executable: args.Executable, Program: program}
	if err := callAPI(t.library, executableOptimizedProgram, request); err != nil {
		return nil, err
	}
	optimized = make([]byte, program.CodeSize)
	program.Code = pinSlice(&pinner, optimized)
	return optimized, callAPI(t.library, executableOptimizedProgram, request)
}

// Close releases the description.
func (t *capiTopology) Close() error {
	return callAPI(t.library, topologyDestroy, &objectArgs{Object: t.handle})
}
