package abi

//go:generate go run ../internal/cmd/bindgen ..

// Type is the type of a parameter or result of a host function.
type Type string

// Scalars are one Wasm value. The others are two i32 values: a pointer into the
// guest's memory, and a count of elements.
const (
	I32    Type = "i32"
	I64    Type = "i64"
	F64    Type = "f64"
	Handle Type = "handle" // an i32 that stands for a host object; 0 is none

	String  Type = "string"  // UTF-8 that the host reads
	Bytes   Type = "bytes"   // bytes that the host reads
	Buffer  Type = "buffer"  // bytes that the host fills
	I64s    Type = "i64s"    // i64 values that the host reads
	F64s    Type = "f64s"    // f64 values that the host reads
	Handles Type = "handles" // handles that the host reads
	Results Type = "results" // handles that the host reads, and then replaces
)

// IsScalar reports whether the type is a single Wasm value.
func (t Type) IsScalar() bool { return t == I32 || t == I64 || t == F64 || t == Handle }

// Phase says during which calls into the guest a host function is available.
type Phase string

// The phases.
const (
	Always     Phase = "always"     // whenever the guest runs
	Describing Phase = "describing" // during ExportDescribe
	Calling    Phase = "calling"    // during ExportCall
	Tracing    Phase = "tracing"    // during ExportCall, for a component's hook
	Computing  Phase = "computing"  // during ExportCall, for a kernel
)

// Function is one host function. A call that fails does not return: the host
// stops the guest, and tells the user why.
type Function struct {
	Name   string
	Params []Param
	// Result is empty if there is none.
	Result Type
	Phase  Phase
	Doc    string
}

// Param is a parameter of a host function.
type Param struct {
	Name string
	Type Type
}

// Section is a group of related functions.
type Section struct {
	Title     string
	Functions []Function
}

// Enum is a set of i32 constants.
type Enum struct {
	Name, Doc string
	// Values are numbered from First.
	First  int
	Values []string
}
