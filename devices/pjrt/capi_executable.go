package pjrt

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// capiExecutable is a compiled program.
type capiExecutable struct {
	client   *capiClient
	handle   uintptr
	replicas int
}

// Compile compiles StableHLO text. A program of one replica runs on any device, and one of more on the first ones.
func (c *capiClient) Compile(text string, replicas int) (*capiExecutable, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	options := c.library.compileOptions(c.Devices[:replicas])
	args := &compileArgs{
		Client: c.handle, Program: pinProgram(&pinner, text),
		CompileOptions: pinSlice(&pinner, options), CompileOptionsSize: len(options),
	}
	if err := callAPI(c.library, clientCompile, args); err != nil {
		return nil, err
	}
	return &capiExecutable{client: c, handle: args.Executable, replicas: replicas}, nil
}

func pinProgram(pinner *runtime.Pinner, text string) *capiProgram {
	code, format := []byte(text), []byte("mlir")
	program := capiProgram{Code: pinSlice(pinner, code), CodeSize: len(code), Format: pinSlice(pinner, format), FormatSize: len(format)}
	return pin(pinner, sized(&program))
}

// Run takes each replica's arguments, waits for the program, and returns each replica's results. device says where a program
// of one replica runs. hostCopies has an entry for each result of each replica: nil, or a tensor that is filled with it.
func (e *capiExecutable) Run(device int, arguments [][]capiBuffer, hostCopies [][]*tensor.Tensor) ([][]capiBuffer, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	c := e.client
	outputs, events := make([][]capiBuffer, e.replicas), make([]uintptr, e.replicas)
	argumentLists, outputLists := make([]*capiBuffer, e.replicas), make([]*capiBuffer, e.replicas)
	for r := range outputs {
		outputs[r] = make([]capiBuffer, len(hostCopies[r]))
		argumentLists[r], outputLists[r] = pinSlice(&pinner, arguments[r]), pinSlice(&pinner, outputs[r])
	}
	args := &executeArgs{
		Executable: e.handle, Options: pin(&pinner, sized(&executeOptions{})), NumDevices: e.replicas, NumArgs: len(arguments[0]),
		ArgumentLists: pinSlice(&pinner, argumentLists), OutputLists: pinSlice(&pinner, outputLists),
		DeviceCompleteEvents: pinSlice(&pinner, events),
	}
	if e.replicas == 1 {
		args.ExecuteDevice = c.Devices[device].handle
	}
	err := callAPI(c.library, loadedExecutableExecute, args)
	if err != nil {
		return nil, err
	}
	var transfers []transfer
	for r, results := range outputs {
		c.buffers.Add(int64(len(results)))
		for i, result := range results {
			if hostCopies[r][i] != nil {
				transfers = append(transfers, transfer{from: result, to: hostCopies[r][i]})
			}
		}
	}
	downloadErr := c.Download(transfers...) // queued behind the program, so that the host waits only once
	for _, event := range events {
		err = cmp.Or(err, c.library.await(event))
	}
	if err = cmp.Or(err, downloadErr); err != nil {
		return nil, errors.Join(err, c.Release(slices.Concat(outputs...)...))
	}
	return outputs, nil
}

// TempBytes returns the working memory that the program takes on each device.
func (e *capiExecutable) TempBytes() (int, error) {
	library := e.client.library
	unloaded := &unloadedArgs{LoadedExecutable: e.handle}
	if err := callAPI(library, loadedExecutableGet, unloaded); err != nil {
		return 0, err
	}
	stats := &memoryStatsArgs{Executable: unloaded.Executable}
	err := callAPI(library, executableMemoryStats, stats)
	return int(stats.TempSizeInBytes), errors.Join(err, callAPI(library, executableDestroy, &objectArgs{Object: unloaded.Executable}))
}

// Close releases the program.
func (e *capiExecutable) Close() error {
	return callAPI(e.client.library, loadedExecutableDestroy, &objectArgs{Object: e.handle})
}
