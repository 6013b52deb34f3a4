package pjrt

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"unsafe"
)

// namedValues lays out options for the library, and pins them. A value is a string, an int64, an []int64, a float32 or a bool.
func namedValues(pinner *runtime.Pinner, options map[string]any) (first *namedValue, count int) {
	values := make([]namedValue, len(options))
	for i, name := range slices.Sorted(maps.Keys(options)) {
		v := sized(&values[i])
		v.Name, v.NameSize = pinSlice(pinner, []byte(name)), len(name)
		v.ValueSize = 1
		union := unsafe.Pointer(&v.Int64Value)
		switch value := options[name].(type) {
		case string:
			v.Type, v.ValueSize = namedValueString, len(value)
			*(*uintptr)(union) = uintptr(unsafe.Pointer(pinSlice(pinner, []byte(value))))
		case int64:
			v.Type, v.Int64Value = namedValueInt64, value
		case []int64:
			v.Type, v.ValueSize = namedValueInt64List, len(value)
			*(*uintptr)(union) = uintptr(unsafe.Pointer(pinSlice(pinner, value)))
		case float32:
			v.Type = namedValueFloat
			*(*float32)(union) = value
		case bool:
			v.Type = namedValueBool
			*(*bool)(union) = value
		default:
			panic(fmt.Sprintf("PJRT has no option of type %T", value))
		}
	}
	return pinSlice(pinner, values), len(values)
}
