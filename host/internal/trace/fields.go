package trace

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// fields reads a record that a guest filled in. It keeps the first error, and
// done also refuses fields that nobody asked for, which are usually misspellings.
type fields struct {
	record record
	asked  []string
	err    error
}

func (t *table) fieldsOf(h Handle) *fields {
	r, err := t.recordOf(h)
	return &fields{record: r, err: err}
}

func (f *fields) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}

func (f *fields) has(key string) bool {
	_, present := f.record[key]
	return present
}

func many[T any](f *fields, key string) []T {
	f.asked = append(f.asked, key)
	values, err := valuesOf[T](f.record, key)
	f.fail(err)
	return values
}

func single[T any](f *fields, key string, fallback T) T {
	values := many[T](f, key)
	if len(values) == 1 {
		return values[0]
	}
	if f.has(key) {
		f.fail(fmt.Errorf("field %q must hold one value, not %d", key, len(values)))
	}
	return fallback
}

func (f *fields) flag(key string, fallback bool) bool {
	return single(f, key, int64(flag(fallback))) != 0
}

// named reads a constant that may be given by number or by name.
func (f *fields) named(key string, fallback int64, parse func(name string) (int64, error)) int64 {
	if kind, _ := describeField(f.record[key]); kind != fieldString {
		value := single(f, key, fallback)
		if value < 0 || value > 255 {
			f.fail(fmt.Errorf("there is no %s %d", key, value))
		}
		return value
	}
	value, err := parse(single(f, key, ""))
	f.fail(err)
	return value
}

// tensorType reads the fields dtype and shape.
func (f *fields) tensorType(fallback tensor.Type) tensor.Type {
	dtype := tensor.DType(f.named("dtype", int64(fallback.DType), func(name string) (int64, error) {
		if dtype, known := tensor.ParseDType(name); known {
			return int64(dtype), nil
		}
		return 0, fmt.Errorf("there is no dtype %.80q", name)
	}))
	if !dtype.Computable() {
		f.fail(fmt.Errorf("%v is not one of float32, float16, bfloat16, int32, int64 and bool", dtype))
	}
	shape := tensor.Shape(convertAll[int](many[int64](f, "shape")))
	if !f.has("shape") {
		shape = fallback.Shape
	}
	f.fail(shape.Check())
	return tensor.Type{DType: dtype, Shape: shape}
}

func (f *fields) done() error {
	for _, key := range slices.Sorted(maps.Keys(f.record)) {
		if !slices.Contains(f.asked, key) {
			f.fail(fmt.Errorf("there is no field %.80q%s", key, suggest.Hint(key, f.asked)))
			break
		}
	}
	return f.err
}
