package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// If returns the results of then where a bool scalar is true at run time, and of
// otherwise, which may be nil, where it is not. Both are traced and computed, but
// only the writes and gradients of the branch taken count.
func If(condition Tensor, then, otherwise func() []Tensor) []Tensor {
	raw.IfBegin(condition.handle)
	raw.IfElse(handlesOf(then()))
	var results []raw.Handle
	if otherwise != nil {
		results = handlesOf(otherwise())
	}
	raw.IfEnd(results)
	return tensorsOf(results)
}

// CustomGradient returns outputs with another gradient rule. gradient gets the
// gradient of each output, and returns that of each input, or the zero Tensor for
// none. List every tensor that should learn among the inputs, weights too.
func CustomGradient(inputs, outputs []Tensor, gradient func(upstream []Tensor) []Tensor) []Tensor {
	handles := handlesOf(outputs)
	raw.GradientBegin(handlesOf(inputs), handles)
	raw.GradientEnd(handlesOf(gradient(tensorsOf(handles))), handles)
	return tensorsOf(handles)
}

// Call runs another layer, from any loaded module, and returns its outputs. Its
// variables are called LAYER/name/VARIABLE, and calling it twice by one name shares them.
// Besides its own options it takes a job's keys for variables, such as "bias_initializer".
func Call(component, name string, options Attrs, inputs ...Tensor) []Tensor {
	return record{raw.CallComponent(component, name, newRecord(options).handle, handlesOf(inputs))}.tensors("outputs")
}

// AddLoss adds to the training loss the mean, over the global batch, of a scalar or of values per row.
func AddLoss(value Tensor) { raw.AddLoss(value.handle) }

// Summary writes the mean of value, over the global batch, to the metrics of each step as LAYER/name.
func Summary(name string, value Tensor) { raw.Summary(name, value.handle) }

// DebugPrint logs the start of value when the step runs, a limited number of times.
func DebugPrint(label string, value Tensor) { raw.DebugPrint(label, value.handle) }
