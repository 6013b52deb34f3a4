package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// If returns the results of then where a bool scalar is true at run time, and of
// otherwise, which may be nil, where it is not. Both are traced, and only
// the branch taken runs.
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

// Gradients returns the gradient of the sum of y with respect to each source, which is zeros if y does not depend on it.
// The results are tensors like any other, so they have gradients too.
//
// The sum runs over all replicas. For a mirrored variable's read, or a cast of that, the gradient is that of the
// global batch. For any other source it is that of this replica's own copy.
func Gradients(y Tensor, sources ...Tensor) []Tensor {
	handles := handlesOf(sources)
	raw.Gradients(y.handle, handles)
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

// ImageSummary shows the first images of the global batch in TensorBoard, at intervals during training. They are
// [rows, height, width] or [rows, height, width, channels] with 1, 3 or 4 channels. Floats go from 0 to 1, and integers to 255.
func ImageSummary(name string, images Tensor) { raw.ImageSummary(name, images.handle) }

// HistogramSummary shows the distribution of values over the global batch in TensorBoard, at intervals during training.
func HistogramSummary(name string, values Tensor) { raw.HistogramSummary(name, values.handle) }

// DebugPrint logs the start of value when the step runs, a limited number of times.
func DebugPrint(label string, value Tensor) { raw.DebugPrint(label, value.handle) }
