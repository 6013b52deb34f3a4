package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// TPUContext is a step that becomes one accelerator program on every core.
type TPUContext struct {
	// Name is "training" or "inference".
	Name     string
	Replicas int
}

// EnclosingTPUContext returns the TPU context around the caller, however deeply it is nested, if there is one.
func EnclosingTPUContext() (TPUContext, bool) {
	r := record{raw.EnclosingTPUContext()}
	if r.handle == 0 {
		return TPUContext{}, false
	}
	return TPUContext{Name: r.string("name"), Replicas: r.int("replicas")}, true
}

// Outside runs host outside the TPU context: its ops run on the host, between device
// programs. Of the tensors that it makes, only those it returns stay valid.
func Outside(host func() []Tensor) []Tensor {
	raw.OutsideBegin()
	results := host()
	raw.OutsideEnd(handlesOf(results))
	return results
}
