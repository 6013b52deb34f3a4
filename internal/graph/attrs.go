package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Attrs are a node's compile-time settings. On a node, each declared attribute
// has the Go type of its kind, or is absent if it is optional.
type Attrs map[string]any

// AttrKind is the type of an attribute.
type AttrKind string

// The kinds of attribute. Only internal ops have opaque ones.
const (
	KindInt    AttrKind = "int"
	KindInts   AttrKind = "ints"
	KindFloat  AttrKind = "float"
	KindFloats AttrKind = "floats"
	KindBool   AttrKind = "bool"
	KindString AttrKind = "string"
	KindDType  AttrKind = "dtype"
	kindOpaque AttrKind = "opaque"
)

// Attr declares an attribute. It is required unless it has a default or is optional.
type Attr struct {
	Name     string
	Kind     AttrKind
	Default  any
	Optional bool
}

// Int returns an int attribute.
func (a Attrs) Int(name string) int { return get[int](a, name) }

// Ints returns an ints attribute, which must not be modified.
func (a Attrs) Ints(name string) []int { return get[[]int](a, name) }

// Float returns a float attribute.
func (a Attrs) Float(name string) float64 { return get[float64](a, name) }

// Bool returns a bool attribute.
func (a Attrs) Bool(name string) bool { return get[bool](a, name) }

// Text returns a string attribute.
func (a Attrs) Text(name string) string { return get[string](a, name) }

// DType returns the attribute called dtype.
func (a Attrs) DType() tensor.DType { return get[tensor.DType](a, "dtype") }

// Literal returns a literal node's value, which must not be modified.
func (a Attrs) Literal() *tensor.Tensor { return get[*tensor.Tensor](a, "value") }

// Variable returns a variable node's variable.
func (a Attrs) Variable() *Variable { return get[*Variable](a, "variable") }

// HostFunc returns a host_call node's function.
func (a Attrs) HostFunc() HostFunc { return get[HostFunc](a, "func") }

func get[T any](a Attrs, name string) T {
	value, _ := a[name].(T)
	return value
}

// Key returns a string that is equal for attributes that mean the same.
func (a Attrs) Key() string {
	var key strings.Builder
	for _, name := range slices.Sorted(maps.Keys(a)) {
		switch value := a[name].(type) {
		case *tensor.Tensor:
			fmt.Fprintf(&key, "%s=%v%x;", name, value.Type(), value.Data)
		case *Variable:
			fmt.Fprintf(&key, "%s=%q;", name, value.Name)
		case *Graph:
			fmt.Fprintf(&key, "%s=%x;", name, value.digest())
		case HostFunc:
			fmt.Fprintf(&key, "%s=%q;", name, value.Key())
		case string:
			fmt.Fprintf(&key, "%s=%q;", name, value)
		default:
			fmt.Fprintf(&key, "%s=%v;", name, value)
		}
	}
	return key.String()
}

// bindAttrs checks given against the op's declarations and fills in defaults.
func (op *Op) bindAttrs(given Attrs) (Attrs, error) {
	for name := range given {
		if !slices.ContainsFunc(op.Attrs, func(attr Attr) bool { return attr.Name == name }) {
			return nil, op.unknownAttr(given)
		}
	}
	if len(op.Attrs) == 0 {
		return nil, nil
	}
	bound := make(Attrs, len(op.Attrs))
	for _, attr := range op.Attrs {
		value, present := given[attr.Name]
		switch {
		case present:
			converted, ok := attr.Kind.convert(value)
			if !ok {
				return nil, fmt.Errorf("attribute %q must be %s, not %v", attr.Name, attr.Kind.describe(), value)
			}
			bound[attr.Name] = converted
		case attr.Default != nil:
			bound[attr.Name] = attr.Default
		case !attr.Optional:
			return nil, fmt.Errorf("attribute %q is required", attr.Name)
		}
	}
	return bound, nil
}

func (op *Op) unknownAttr(given Attrs) error {
	var known []string
	for _, attr := range op.Attrs {
		known = append(known, attr.Name)
	}
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(given)), func(name string) bool { return slices.Contains(known, name) })
	return fmt.Errorf("there is no attribute %q%s", unknown[0], suggest.Hint(unknown[0], known))
}

func (k AttrKind) describe() string {
	return map[AttrKind]string{
		KindInt: "one integer within ±2^40", KindInts: "a list of integers within ±2^40",
		KindFloat: "one number", KindFloats: "a list of numbers", KindBool: "0 or 1", KindString: "one string",
		KindDType: "float32, float16, bfloat16, int32, int64 or bool",
	}[k]
}

// convert accepts the lists that plugins send as well as the kind's own Go type.
func (k AttrKind) convert(value any) (any, bool) {
	var ints []int
	var floats []float64
	isInts, isFloats := true, true
	switch v := value.(type) {
	case int:
		ints = []int{v}
	case []int:
		ints = v
	case tensor.Shape:
		ints = v
	case tensor.DType:
		ints = []int{int(v)}
	case float64:
		floats, isInts = []float64{v}, false
	case []float64:
		floats, isInts = v, false
	default:
		isInts, isFloats = false, false
	}
	if k == KindFloat || k == KindFloats {
		for _, n := range ints {
			floats = append(floats, float64(n))
		}
	}
	// The bound lets shape rules add and multiply attributes without overflow checks of their own.
	isInts = isInts && !slices.ContainsFunc(ints, func(n int) bool { return n > tensor.MaxElements || n < -tensor.MaxElements })
	isInt := isInts && len(ints) == 1

	switch {
	case k == kindOpaque:
		return value, true
	case k == KindInt && isInt:
		return ints[0], true
	case k == KindInts:
		return slices.Clone(ints), isInts
	case k == KindFloat && len(floats) == 1:
		return floats[0], true
	case k == KindFloats:
		return floats, isFloats
	case k == KindBool && isInt:
		return ints[0] == 1, ints[0] == 0 || ints[0] == 1
	case k == KindBool:
		flag, ok := value.(bool)
		return flag, ok
	case k == KindDType && isInt:
		return tensor.DType(ints[0]), ints[0] >= int(tensor.Float32) && ints[0] <= int(tensor.Bool)
	}
	text, ok := value.(string)
	if k == KindDType {
		dtype, known := tensor.ParseDType(text)
		return dtype, known && dtype.Computable()
	}
	return text, ok && k == KindString
}
