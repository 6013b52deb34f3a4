package pjrt

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// debugOptions returns the settings of XLA that differ from its defaults. Each is a bool or a string, and outranks XLA_FLAGS.
func (l *capiLibrary) debugOptions() map[string]any {
	// These would skip roundings to 16 bits and lose NaNs in a maximum, and so hide overflow and divergence.
	options := map[string]any{"xla_allow_excess_precision": false, "xla_cpu_enable_fast_min_max": false}
	if l.IsForGPUs() {
		maps.Copy(options, gpuDebugOptions(l.cudaToolkit))
	}
	return options
}

// compileOptions encodes XLA's CompileOptionsProto.
func (l *capiLibrary) compileOptions(devices []capiDevice) []byte {
	const (
		buildOptions, portable                             = 3, 4       // CompileOptionsProto
		ordinal, numReplicas, numPartitions, assignment    = 1, 4, 5, 9 // ExecutableBuildOptionsProto
		replicaCount, computationCount, computationDevices = 1, 2, 3    // DeviceAssignmentProto
		replicaDeviceIDs                                   = 1          // its ComputationDevice
	)
	overrides := protoOverrides(l.debugOptions())
	build := slices.Concat(protoNumber(ordinal, -1), protoNumber(numReplicas, len(devices)), protoNumber(numPartitions, 1))
	if len(devices) == 1 {
		return slices.Concat(protoMessage(buildOptions, build), protoNumber(portable, 1), overrides)
	}
	var ids []byte
	for _, device := range devices {
		ids = append(ids, protoNumber(replicaDeviceIDs, device.ID)...)
	}
	placed := protoMessage(assignment,
		protoNumber(replicaCount, len(devices)), protoNumber(computationCount, 1), protoMessage(computationDevices, ids))
	return slices.Concat(protoMessage(buildOptions, build, placed), overrides)
}

func protoOverrides(options map[string]any) (encoded []byte) {
	const (
		optionOverrides        = 7    // CompileOptionsProto
		key, value             = 1, 2 // an entry of a map
		stringField, boolField = 1, 2 // OptionOverrideProto
	)
	for _, name := range slices.Sorted(maps.Keys(options)) {
		var override []byte
		switch option := options[name].(type) {
		case string:
			override = protoMessage(stringField, []byte(option))
		case bool:
			override = protoNumber(boolField, int(protowire.EncodeBool(option)))
		}
		encoded = append(encoded, protoMessage(optionOverrides, protoMessage(key, []byte(name)), protoMessage(value, override))...)
	}
	return encoded
}

func protoNumber(field protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value))
}

func protoMessage(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
}
