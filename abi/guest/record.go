package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// Attrs holds an op's attributes or a component's options. A value is a bool, int, int32, int64,
// float32, float64, string or DType, a []int, []int64, []float64 or []string, or nested Attrs.
type Attrs map[string]any

// record is a host-side map of lists, which is how named values cross the ABI.
type record struct{ handle raw.Handle }

func newRecord(attrs Attrs) record {
	r := record{raw.NewRecord()}
	for key, value := range attrs {
		r.put(key, value)
	}
	return r
}

func (r record) put(key string, value any) {
	switch v := value.(type) {
	case bool:
		raw.PutInt(r.handle, key, int64(flag(v)))
	case int:
		raw.PutInt(r.handle, key, int64(v))
	case int32:
		raw.PutInt(r.handle, key, int64(v))
	case int64:
		raw.PutInt(r.handle, key, v)
	case DType:
		raw.PutInt(r.handle, key, int64(v))
	case float32:
		raw.PutFloat(r.handle, key, float64(v))
	case float64:
		raw.PutFloat(r.handle, key, v)
	case string:
		raw.PutString(r.handle, key, v)
	case []int:
		raw.PutInts(r.handle, key, mapped(v, func(n int) int64 { return int64(n) }))
	case []int64:
		raw.PutInts(r.handle, key, v)
	case []float64:
		raw.PutFloats(r.handle, key, v)
	case []string:
		for _, text := range v {
			raw.PutString(r.handle, key, text)
		}
	case Attrs:
		raw.PutHandle(r.handle, key, newRecord(v).handle)
	case raw.Handle:
		if v != 0 {
			raw.PutHandle(r.handle, key, v)
		}
	default:
		Fail("%q is a %T, which cannot be passed to the host; Attrs lists the types that can", key, value)
	}
}

func (r record) has(key string) bool { return raw.FieldType(r.handle, key) != raw.FieldAbsent }

func (r record) int(key string) int { return int(raw.GetInt(r.handle, key, 0)) }

func (r record) string(key string) string { return getString(r.handle, key, 0) }

func (r record) tensor(key string) Tensor { return Tensor{raw.GetHandle(r.handle, key, 0)} }

func (r record) record(key string) record { return record{raw.GetHandle(r.handle, key, 0)} }

func (r record) tensors(key string) []Tensor { return tensorsOf(all(r, key, raw.GetHandle)) }

// all reads every value of a field.
func all[T any](r record, key string, get func(raw.Handle, string, int32) T) []T {
	values := make([]T, raw.Count(r.handle, key))
	for i := range values {
		values[i] = get(r.handle, key, int32(i))
	}
	return values
}

func getString(handle raw.Handle, key string, index int32) string {
	data := make([]byte, raw.GetString(handle, key, index, nil))
	raw.GetString(handle, key, index, data)
	return string(data)
}

func mapped[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

func flag(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}
