package capi

import (
	"cmp"
	"errors"
	"runtime"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Executable is a compiled program.
type Executable struct {
	client   *Client
	handle   uintptr
	replicas int
}

// Compile compiles StableHLO text. A program of one replica runs on any device, and one of more on the first ones.
func (c *Client) Compile(text string, replicas int) (*Executable, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	code, format, options := []byte(text), []byte("mlir"), compileOptions(c.Devices[:replicas])
	source := program{Code: pinSlice(&pinner, code), CodeSize: len(code), Format: pinSlice(&pinner, format), FormatSize: len(format)}
	args := &compileArgs{
		Client: c.handle, Program: pin(&pinner, sized(&source)),
		CompileOptions: pinSlice(&pinner, options), CompileOptionsSize: len(options),
	}
	if err := call(c.library, clientCompile, args); err != nil {
		return nil, err
	}
	return &Executable{client: c, handle: args.Executable, replicas: replicas}, nil
}

// compileOptions encodes XLA's CompileOptionsProto.
func compileOptions(devices []Device) []byte {
	const (
		buildOptions, portable, optionOverrides            = 3, 4, 7    // CompileOptionsProto
		ordinal, numReplicas, numPartitions, assignment    = 1, 4, 5, 9 // ExecutableBuildOptionsProto
		replicaCount, computationCount, computationDevices = 1, 2, 3    // DeviceAssignmentProto
		replicaDeviceIDs                                   = 1          // its ComputationDevice
		key, value                                         = 1, 2       // an entry of a map
		boolField                                          = 2          // OptionOverrideProto
	)
	// These would skip roundings to 16 bits and lose NaNs in a maximum, and so hide overflow and divergence.
	var exact []byte
	for _, shortcut := range []string{"xla_allow_excess_precision", "xla_cpu_enable_fast_min_max"} {
		exact = append(exact, message(optionOverrides, message(key, []byte(shortcut)), message(value, number(boolField, 0)))...)
	}
	build := slices.Concat(number(ordinal, -1), number(numReplicas, len(devices)), number(numPartitions, 1))
	if len(devices) == 1 {
		return slices.Concat(message(buildOptions, build), number(portable, 1), exact)
	}
	var ids []byte
	for _, device := range devices {
		ids = append(ids, number(replicaDeviceIDs, device.ID)...)
	}
	placed := message(assignment, number(replicaCount, len(devices)), number(computationCount, 1), message(computationDevices, ids))
	return slices.Concat(message(buildOptions, build, placed), exact)
}

func number(field protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value))
}

func message(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
}

// Run takes each replica's arguments, waits for the program, and returns each replica's results, of which the
// program must have exactly that many. device says where a program of one replica runs.
func (e *Executable) Run(device int, arguments [][]Buffer, results int) ([][]Buffer, error) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	c := e.client
	outputs, events := make([][]Buffer, e.replicas), make([]uintptr, e.replicas)
	argumentLists, outputLists := make([]*Buffer, e.replicas), make([]*Buffer, e.replicas)
	for r := range outputs {
		outputs[r] = make([]Buffer, results)
		argumentLists[r], outputLists[r] = pinSlice(&pinner, arguments[r]), pinSlice(&pinner, outputs[r])
	}
	args := &executeArgs{
		Executable: e.handle, Options: pin(&pinner, sized(&executeOptions{})), NumDevices: e.replicas, NumArgs: len(arguments[0]),
		ArgumentLists: pinSlice(&pinner, argumentLists), OutputLists: pinSlice(&pinner, outputLists), DeviceCompleteEvents: pinSlice(&pinner, events),
	}
	if e.replicas == 1 {
		args.ExecuteDevice = c.Devices[device].handle
	}
	err := call(c.library, loadedExecutableExecute, args)
	if err != nil {
		return nil, err
	}
	c.buffers += e.replicas * results
	for _, event := range events {
		err = cmp.Or(err, c.library.await(event))
	}
	if err != nil {
		return nil, errors.Join(err, c.Release(slices.Concat(outputs...)...))
	}
	return outputs, nil
}

// TempBytes returns the working memory that the program takes on each device.
func (e *Executable) TempBytes() (int, error) {
	library := e.client.library
	unloaded := &unloadedArgs{LoadedExecutable: e.handle}
	if err := call(library, loadedExecutableGet, unloaded); err != nil {
		return 0, err
	}
	stats := &memoryStatsArgs{Executable: unloaded.Executable}
	err := call(library, executableMemoryStats, stats)
	return int(stats.TempSizeInBytes), errors.Join(err, call(library, executableDestroy, &objectArgs{Object: unloaded.Executable}))
}

// Close releases the program.
func (e *Executable) Close() error {
	return call(e.client.library, loadedExecutableDestroy, &objectArgs{Object: e.handle})
}
