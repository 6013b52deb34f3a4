package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// InnerLayer is an option that holds another layer, which a job writes as {type: lstm, units: 8}.
type InnerLayer struct{ options record }

// Type returns the name of the layer's component.
func (l InnerLayer) Type() string { return l.options.string("type") }

// Name returns the name that the job gives the layer, or "".
func (l InnerLayer) Name() string {
	if !l.options.has("name") {
		return ""
	}
	return l.options.string("name")
}

// Flag reports whether the layer has a bool option of that name, which is true.
func (l InnerLayer) Flag(name string) bool {
	return raw.FieldType(l.options.handle, name) == raw.FieldInt && l.options.int(name) != 0
}

// Call runs the layer under a name, as the function Call does.
func (l InnerLayer) Call(name string, inputs ...Tensor) []Tensor {
	return record{raw.CallComponent(l.Type(), name, l.options.handle, handlesOf(inputs))}.tensors("outputs")
}

// Omit says that a layer does not give these of its declared outputs with its present options, and returns only the others.
// The first cannot be omitted. A job that reads one is refused, and a calling layer gets the zero Tensor in its place.
func Omit(outputs ...string) { call.put("omitted", outputs) }
