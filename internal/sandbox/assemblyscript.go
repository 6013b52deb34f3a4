package sandbox

import (
	"fmt"
	"unicode/utf16"

	"github.com/tetratelabs/wazero/api"
)

// assemblyScriptModule is where AssemblyScript's standard library looks for abort, trace and seed.
const assemblyScriptModule = "env"

func assemblyScriptFuncs() []HostFunc {
	return []HostFunc{
		{Name: "abort", Params: valueTypes("iiii"), Call: func(in *Instance, stack []uint64) error {
			message, file := assemblyScriptString(in, stack[0]), assemblyScriptString(in, stack[1])
			in.output.write(fmt.Appendf(nil, "\npanic: %s\nat %s:%d:%d\n", message, file, stack[2], stack[3]))
			return in.trap("aborted")
		}},
		{Name: "trace", Params: valueTypes("iiFFFFF"), Call: func(in *Instance, stack []uint64) error {
			line := []byte(assemblyScriptString(in, stack[0]))
			for _, value := range stack[2:][:min(stack[1], 5)] {
				line = fmt.Append(line, " ", api.DecodeF64(value))
			}
			in.output.write(append(line, '\n'))
			return nil
		}},
		{Name: "seed", Results: valueTypes("F"), Call: func(in *Instance, stack []uint64) error {
			stack[0] = api.EncodeF64(float64(in.random.Uint64() >> 11))
			return nil
		}},
	}
}

// assemblyScriptString reads UTF-16 text whose size in bytes stands just before it.
func assemblyScriptString(in *Instance, ptr uint64) string {
	const missing = "(no text)"
	header, err := in.Bytes(uint32(ptr)-4, 4)
	if err != nil {
		return missing
	}
	text, err := in.Bytes(uint32(ptr), min(littleEndian.Uint32(header), 2*maxLineSize))
	if err != nil {
		return missing
	}
	units := make([]uint16, len(text)/2)
	for i := range units {
		units[i] = littleEndian.Uint16(text[2*i:])
	}
	return string(utf16.Decode(units))
}
