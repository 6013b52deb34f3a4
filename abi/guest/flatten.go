package guest

import (
	"reflect"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

// flattened is a Tensor, a slice or a struct as the list of handles that the ABI takes, which the host may then replace.
type flattened[T any] struct {
	handles []raw.Handle
	value   *T
	// places says where in value each handle belongs.
	places []*Tensor
}

// flatten leaves out zero Tensors. It works on a copy, so the caller's slices never change.
func flatten[T any](value T) flattened[T] {
	places := findTensors(reflect.ValueOf(&value).Elem(), nil)
	handles := mapped(places, func(x *Tensor) raw.Handle { return x.handle })
	return flattened[T]{handles: handles, value: &value, places: places}
}

// rebuild returns the value with the present handles.
func (f flattened[T]) rebuild() T {
	for i, place := range f.places {
		place.handle = f.handles[i]
	}
	return *f.value
}

// findTensors appends the tensors within an addressable value, and replaces its slices with copies.
func findTensors(v reflect.Value, found []*Tensor) []*Tensor {
	pointer := reflect.NewAt(v.Type(), v.Addr().UnsafePointer()) // which may also set an unexported field
	if x, ok := pointer.Interface().(*Tensor); ok {
		if !x.Exists() {
			return found
		}
		return append(found, x)
	}
	v = pointer.Elem()
	if v.Type() == reflect.TypeFor[Variable]() {
		Fail("a loop takes tensors, not variables; pass what Read gives")
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			found = findTensors(v.Field(i), found)
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			found = findTensors(v.Index(i), found)
		}
	default:
		Fail("a loop takes tensors, and slices and structs of them, but not %v: its body is traced only once, "+
			"so what changes from turn to turn must be a tensor", v.Type())
	}
	return found
}
