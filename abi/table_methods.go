package abi

// methods returns the host functions of a method's hook step.
func methods() []Function {
	return []Function{
		fn(Tracing, "call_model", "spec:handle", Handle,
			"Applies the model, or a part of it, to the batch. It returns a record with its outputs, loss, variables and stream."),
		fn(Tracing, "find_variables", "selection:handle", Handle,
			"A record with the model's trainable variables and its other state: those that a selection names, or all for 0."),
		fn(Tracing, "batch_mean", "value:handle", Handle,
			"The mean of a scalar or of values per row over all rows of the step, as a mirrored float32 scalar with a gradient."),
		fn(Tracing, "weight_gradients", "loss:handle weights:results", "",
			"Replaces each variable, or mirrored tensor that stood in for one, with the loss's gradient: mirrored and unscaled."),
		fn(Tracing, "input_gradients", "loss:handle inputs:results", "",
			"Replaces each tensor of this replica's rows with the gradient of the step's loss, unscaled."),
		fn(Tracing, "apply_gradients", "optimizer:string variables:handles gradients:handles", "",
			"Clips mirrored gradients and runs the job's optimizer on them. Each name has slots of its own, and may be empty."),
	}
}
