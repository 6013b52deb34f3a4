package trace

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
)

// record maps keys to lists. Each is an []int64, []float64, []string or []Handle.
type record map[string]any

func (*record) noun() string { return "a record" }

// The values of the ABI's field constants.
const (
	fieldAbsent int32 = iota
	fieldInt
	fieldFloat
	fieldString
	fieldHandle
)

var fieldNouns = []string{"nothing", "integers", "numbers", "strings", "handles"}

// entryBytes is about what the host spends on a value besides its content.
const entryBytes = 64

func describeField(field any) (kind int32, count int) {
	switch values := field.(type) {
	case []int64:
		return fieldInt, len(values)
	case []float64:
		return fieldFloat, len(values)
	case []string:
		return fieldString, len(values)
	case []Handle:
		return fieldHandle, len(values)
	}
	return fieldAbsent, 0
}

// valuesOf returns a field, or nil if it is absent. Integers serve as numbers.
func valuesOf[T any](r record, key string) ([]T, error) {
	field, present := r[key]
	if _, wantsFloats := any([]T{}).([]float64); wantsFloats {
		if ints, isInts := field.([]int64); isInts {
			field = convertAll[float64](ints)
		}
	}
	values, ok := field.([]T)
	if present && !ok {
		has, _ := describeField(field)
		want, _ := describeField([]T{})
		return nil, fmt.Errorf("field %.80q holds %s, not %s", key, fieldNouns[has], fieldNouns[want])
	}
	return values, nil
}

func convertAll[To, From int | int64 | float64](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}

// recordOf returns the record behind h, where 0 is an empty one.
func (t *table) recordOf(h Handle) (record, error) {
	if h == 0 {
		return nil, nil
	}
	r, err := lookup[*record](t, h, "a record")
	if err != nil {
		return nil, err
	}
	return *r, nil
}

func put[T any](t *table, h Handle, key string, bytes int, values ...T) error {
	r, err := lookup[*record](t, h, "a record")
	if err != nil {
		return err
	}
	if err := t.spend(entryBytes + len(key) + bytes); err != nil {
		return err
	}
	field, present := (*r)[key]
	old, ok := field.([]T)
	if present && !ok {
		has, _ := describeField(field)
		return fmt.Errorf("field %.80q holds %s already", key, fieldNouns[has])
	}
	(*r)[key] = append(old, values...)
	return nil
}

func get[T any](t *table, h Handle, key string, index int32) (value T, err error) {
	r, err := t.recordOf(h)
	if err != nil {
		return value, err
	}
	if _, present := r[key]; !present {
		return value, fmt.Errorf("the record has no field %.80q; its fields are %.200q", key, slices.Sorted(maps.Keys(r))[:min(len(r), 20)])
	}
	values, err := valuesOf[T](r, key)
	if err != nil {
		return value, err
	}
	if index < 0 || int(index) >= len(values) {
		return value, fmt.Errorf("field %.80q has %d values, so none at index %d", key, len(values), index)
	}
	return values[index], nil
}

func (t *table) NewRecord() (Handle, error) {
	if err := t.spend(entryBytes); err != nil {
		return 0, err
	}
	return t.add(&record{})
}

func (t *table) PutInt(r Handle, key string, value int64) error     { return put(t, r, key, 0, value) }
func (t *table) PutFloat(r Handle, key string, value float64) error { return put(t, r, key, 0, value) }
func (t *table) PutString(r Handle, key, value string) error {
	return put(t, r, key, len(value), value)
}

func (t *table) PutInts(r Handle, key string, values []int64) error {
	return put(t, r, key, 8*len(values), values...)
}

func (t *table) PutFloats(r Handle, key string, values []float64) error {
	return put(t, r, key, 8*len(values), values...)
}

func (t *table) PutHandle(r Handle, key string, value Handle) error {
	if _, err := t.object(value); err != nil {
		return err
	}
	return put(t, r, key, 0, value)
}

func (t *table) FieldType(h Handle, key string) (int32, error) {
	r, err := t.recordOf(h)
	kind, _ := describeField(r[key])
	return kind, err
}

func (t *table) Count(h Handle, key string) (int32, error) {
	r, err := t.recordOf(h)
	_, count := describeField(r[key])
	return int32(count), err
}

func (t *table) GetInt(r Handle, key string, index int32) (int64, error) {
	return get[int64](t, r, key, index)
}

func (t *table) GetFloat(r Handle, key string, index int32) (float64, error) {
	return get[float64](t, r, key, index)
}

func (t *table) GetHandle(r Handle, key string, index int32) (Handle, error) {
	return get[Handle](t, r, key, index)
}

func (t *table) GetString(r Handle, key string, index int32, data []byte) (int32, error) {
	value, err := get[string](t, r, key, index)
	copy(data, value)
	return int32(len(value)), err
}

// grantOptions hands checked options to the guest as a record.
func (t *table) grantOptions(options job.Options) Handle {
	r := record{}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		switch value := options[key].(type) {
		case int64:
			r[key] = []int64{value}
		case float64:
			r[key] = []float64{value}
		case bool:
			r[key] = []int64{int64(flag(value))}
		case string:
			r[key] = []string{value}
		case job.Options:
			r[key] = []Handle{t.grantOptions(value)}
		case []int64:
			r[key] = slices.Clone(value)
		case []float64:
			r[key] = slices.Clone(value)
		case []string:
			r[key] = slices.Clone(value)
		}
	}
	return t.grant(&r)
}
