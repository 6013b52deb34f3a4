package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// Method owns the training step: it calls the model, takes gradients and applies updates, as often as it likes.
// The host makes that right over replicas and accumulated batches, and under loss scaling. The plain step is
//
//	func (plain) Step() guest.Tensor {
//		loss := guest.CallModel(guest.ModelCall{Loss: true}).Loss
//		guest.Minimize("", loss, guest.ModelVariables())
//		return loss
//	}
type Method interface {
	// Step returns the loss to log.
	Step() Tensor
}

// RegisterMethod adds a method to the module. It may also be an Averager.
func RegisterMethod(name string, method Method, info Info) {
	c := register(name, "method", method, info, "step", func(c *component) {
		call.put("loss", c.configured(call).(Method).Step().handle)
	})
	c.addEvaluationHook()
}

// Column returns this replica's rows of a column of the batch, such as "x" or "y". Only methods have columns.
func Column(name string) Tensor { return call.record("columns").tensor(name) }

// ColumnMask returns bools that are false where a column has no value, as in padding, or the zero Tensor if it has all.
func ColumnMask(name string) Tensor {
	masks := call.record("masks")
	if !masks.has(name) {
		return Tensor{}
	}
	return masks.tensor(name)
}

// Tensors holds tensors by name.
type Tensors map[string]Tensor

// ModelCall is one application of the model. By default it trains, reads the batch and the variables, and draws new random numbers.
type ModelCall struct {
	// Outputs names the layers whose results to return, as "LAYER" or "LAYER:OUTPUT". Only the layers that they need run.
	Outputs []string
	// Loss asks for the job's loss: its weighted losses, those that layers add, and the regularizers.
	Loss bool
	// Columns replaces columns of the batch, for the model and the losses, and Masks their masks.
	Columns, Masks Tensors
	// Values gives layers' results, which are then not computed. "input" and "input:NAME" give an input without changing a target.
	Values Tensors
	// Weights holds a tensor to read in place of each of Variables. It must be mirrored if that one is.
	Variables []Variable
	Weights   []Tensor
	// Inference runs the layers as an evaluation does.
	Inference bool
	// DiscardWrites keeps the layers from moving their state, such as batch norm's statistics.
	DiscardWrites bool
	// RandomAs repeats the random numbers of an earlier call.
	RandomAs *ModelResult
}

// ModelResult is what a call of the model gives.
type ModelResult struct {
	// Outputs is in the order of the call's. Floats are float32.
	Outputs []Tensor
	// Loss is a mirrored scalar over all rows of the step, if the call asked for it.
	Loss Tensor
	// Variables holds the trainable variables of the layers that ran.
	Variables []Variable

	stream int
}

// CallModel applies the model, or a part of it, to the batch.
func CallModel(c ModelCall) ModelResult {
	spec := newRecord(Attrs{
		"outputs": c.Outputs, "loss": c.Loss, "training": !c.Inference, "discard_writes": c.DiscardWrites,
		"columns": c.Columns.record(), "masks": c.Masks.record(), "values": c.Values.record(),
	})
	for _, v := range c.Variables {
		raw.PutHandle(spec.handle, "variables", v.handle)
	}
	for _, weight := range c.Weights {
		raw.PutHandle(spec.handle, "weights", weight.handle)
	}
	if c.RandomAs != nil {
		spec.put("stream", c.RandomAs.stream)
	}
	r := record{raw.CallModel(spec.handle)}
	result := ModelResult{Outputs: r.tensors("outputs"), Variables: r.variables("variables"), stream: r.int("stream")}
	if c.Loss {
		result.Loss = r.tensor("loss")
	}
	return result
}

func (tensors Tensors) record() raw.Handle {
	r := raw.NewRecord()
	for name, x := range tensors {
		raw.PutHandle(r, name, x.handle)
	}
	return r
}

func (r record) variables(key string) []Variable {
	return mapped(r.tensors(key), func(x Tensor) Variable { return Variable(x) })
}

// ModelVariables returns the variables that the job trains: all, or those that match a layer's name or a glob such as "*/kernel".
func ModelVariables(patterns ...string) []Variable {
	return findVariables(patterns).variables("variables")
}

// ModelState returns the model's other variables, such as moving statistics and frozen weights.
func ModelState(patterns ...string) []Variable { return findVariables(patterns).variables("state") }

func findVariables(patterns []string) record {
	return record{raw.FindVariables(newRecord(Attrs{"variables": patterns}).handle)}
}

// BatchMean returns the mean of a scalar or of values per row over all rows of the step, as a mirrored scalar with a gradient.
func BatchMean(value Tensor) Tensor { return Tensor{raw.BatchMean(value.handle)} }

// WeightGradients returns the gradient of a loss for each variable, or for each mirrored tensor that stood in for one. They are
// those of all rows of the step, unscaled, and have gradients too. A loss that is no mirrored scalar stands for its BatchMean.
func WeightGradients[W Variable | Tensor](loss Tensor, weights []W) []Tensor {
	handles := mapped(weights, func(w W) raw.Handle { return Tensor(w).handle })
	raw.WeightGradients(loss.handle, handles)
	return tensorsOf(handles)
}

// InputGradients is WeightGradients for tensors of this replica's rows, such as a column or a layer's result.
func InputGradients(loss Tensor, inputs ...Tensor) []Tensor {
	handles := handlesOf(inputs)
	raw.InputGradients(loss.handle, handles)
	return tensorsOf(handles)
}

// ApplyGradients clips mirrored gradients and runs the job's optimizer on them. Later calls see the new weights.
// Each name of an optimizer has its own slots and its own count of updates. A method that needs one leaves it empty.
func ApplyGradients(optimizer string, variables []Variable, gradients []Tensor) {
	handles := mapped(variables, func(v Variable) raw.Handle { return v.handle })
	raw.ApplyGradients(optimizer, handles, handlesOf(gradients))
}

// Minimize applies the gradients of a loss.
func Minimize(optimizer string, loss Tensor, variables []Variable) {
	ApplyGradients(optimizer, variables, WeightGradients(loss, variables))
}
