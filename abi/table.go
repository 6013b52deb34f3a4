package abi

import "strings"

// Enums returns the constants of the ABI.
func Enums() []Enum {
	return []Enum{
		{"dtype", "The element type of a tensor.", 1, []string{"float32", "float16", "bfloat16", "int32", "int64", "bool"}},
		{"aggregation", "How the values of several replicas become one.", 0, []string{"none", "sum", "mean", "only_first_replica"}},
		{"field", "What a field of a record holds.", 0, []string{"absent", "int", "float", "string", "handle"}},
	}
}

// Table returns every host function. It is the source of the host's bindings, the
// SDKs' raw bindings and the reference page: run `go generate ./abi` after a change.
func Table() []Section {
	return []Section{
		{"The module", []Function{
			fn(Describing, "describe", "json:string", "", "Gives the module's description."),
			fn(Always, "fail", "message:string", "", "Stops with a message for the user."),
			fn(Always, "log", "message:string", "", "Writes a line to the log, under the module's name."),
			fn(Always, "has_op", "name:string", I32, "1 if the host has an op of that name, else 0."),
		}},
		{"Records", records()},
		{"Tensors", []Function{
			fn(Tracing, "scalar", "value:f64", Handle, "A constant that takes the dtype of the operand or variable that it meets, or else float32."),
			fn(Tracing, "op", "name:string inputs:handles attributes:handle", Handle, "Applies an op and returns its first result. attributes is a record, or 0."),
			fn(Tracing, "op_result", "first:handle index:i32", Handle, "Another result of the op or kernel that returned first."),
			fn(Calling, "dtype", "value:handle", I32, "The dtype of a tensor, variable or buffer."),
			fn(Calling, "rank", "value:handle", I32, "The number of axes of a tensor, variable or buffer."),
			fn(Calling, "dim", "value:handle axis:i32", I64, "The length of an axis. A negative axis counts from the end."),
			fn(Tracing, "is_mirrored", "value:handle", I32, "1 if a tensor or variable is the same on all replicas, else 0."),
		}},
		{"Variables", variables()},
		{"Replicas", replicas()},
		{"Conditionals and custom gradients", []Function{
			fn(Tracing, "if_begin", "condition:handle", "", "Starts the branch for when a bool scalar is true. Both branches are traced, and only the one taken runs."),
			fn(Tracing, "if_else", "results:handles", "", "Ends the first branch with its results, and starts the second."),
			fn(Tracing, "if_end", "results:results", "", "Ends the second branch with its results, and replaces them with those of the branch taken."),
			fn(Tracing, "gradient_begin", "inputs:handles outputs:results", "", "Starts a custom gradient of outputs with respect to inputs, and replaces each output with its gradient."),
			fn(Tracing, "gradient_end", "gradients:handles outputs:results", "", "Gives each input's gradient, or 0 for none, and fills outputs with the tensors to use from now on."),
		}},
		{"Loops", loops()},
		{"Gradients", []Function{
			fn(Tracing, "gradients", "y:handle sources:results", "",
				"Replaces each source with the gradient of the sum of y, or with zeros if y does not depend on it. They have gradients too."),
		}},
		{"TPU contexts", []Function{
			fn(Tracing, "enclosing_tpu_context", "", Handle, "A record with the name and replicas of the TPU replicate context around the caller, however deeply it is nested, or 0 if there is none."),
			fn(Tracing, "outside_begin", "", "", "Leaves the TPU context: what follows runs on the host, between device programs. It does nothing without such a context."),
			fn(Tracing, "outside_end", "results:handles", "", "Restores the TPU context. Of the tensors made since outside_begin, only results stay valid."),
		}},
		{"Layers", []Function{
			fn(Tracing, "call_component", "component:string name:string options:handle inputs:handles", Handle, "Runs another layer under the sub-scope name, and returns a record with its outputs. options is a record, or 0."),
			fn(Tracing, "add_loss", "value:handle", "", "Adds to the loss, in training and in evaluation, the mean, over the global batch, of a scalar or of values per row."),
			fn(Tracing, "summary", "name:string value:handle", "", "Writes that mean to the metrics of each step."),
			fn(Tracing, "image_summary", "name:string images:handle", "",
				"Shows the first images of the global batch in TensorBoard, at intervals. Floats go from 0 to 1, and integers to 255."),
			fn(Tracing, "histogram_summary", "name:string values:handle", "",
				"Shows the distribution of values over the global batch in TensorBoard, at intervals."),
			fn(Tracing, "global_step", "", Handle, "The number of updates so far, as an int64 scalar. In a saved model it is that of its weights."),
			fn(Tracing, "debug_print", "label:string value:handle", "", "Logs the start of a tensor's values when the step runs, a limited number of times."),
		}},
		{"Methods", methods()},
		{"Masks", masks()},
		{"Architectures", []Function{
			fn(Tracing, "cache", "name:string value:handle axis:i32", Handle,
				"Returns value, whose axis runs over the call's positions. In generation it stores value at those positions, "+
					"and returns all that the cache of that name has room for, from position 0 on."),
		}},
		{"Kernels", []Function{
			fn(Tracing, "kernel", "name:string inputs:handles spec:handle", Handle, "Applies one of the module's own kernels as an op, and returns its first result."),
			fn(Computing, "read_buffer", "buffer:handle data:buffer", "", "Copies all of a kernel's input into data, which has exactly its size."),
			fn(Computing, "write_buffer", "buffer:handle data:bytes", "", "Sets all of a kernel's output from data, which has exactly its size."),
		}},
	}
}

func records() []Function {
	const field = "record:handle key:string"
	return []Function{
		fn(Calling, "new_record", "", Handle, "An empty record. Each field of a record is a list of values of one type."),
		fn(Calling, "put_int", field+" value:i64", "", "Appends an integer to a field. A bool is 0 or 1."),
		fn(Calling, "put_ints", field+" values:i64s", "", "Appends integers to a field, which then exists even if it is empty."),
		fn(Calling, "put_float", field+" value:f64", "", "Appends a number to a field."),
		fn(Calling, "put_floats", field+" values:f64s", "", "Appends numbers to a field, which then exists even if it is empty."),
		fn(Calling, "put_string", field+" value:string", "", "Appends a string, or any bytes, to a field."),
		fn(Calling, "put_handle", field+" value:handle", "", "Appends a handle to a field."),
		fn(Calling, "field_type", field, I32, "What a field holds, or absent."),
		fn(Calling, "count", field, I32, "The number of values in a field, and 0 if it is absent."),
		fn(Calling, "get_int", field+" index:i32", I64, "An integer of a field."),
		fn(Calling, "get_float", field+" index:i32", F64, "A number of a field, which may hold integers."),
		fn(Calling, "get_string", field+" index:i32 data:buffer", I32, "Copies as much of a string as fits into data, and returns its whole length."),
		fn(Calling, "get_handle", field+" index:i32", Handle, "A handle of a field."),
	}
}

func variables() []Function {
	const (
		dense  = "variable:handle value:handle read_back:i32"
		sparse = "variable:handle indices:handle values:handle read_back:i32"
	)
	return []Function{
		fn(Tracing, "create_variable", "name:string spec:handle", Handle, "The component's variable of that name, which is created if it is new. spec is a record."),
		fn(Tracing, "create_slot", "variable:handle name:string spec:handle", Handle, "An optimizer's state for a variable: by default zeros of its shape, colocated with it. spec is a record, or 0."),
		fn(Tracing, "read_variable", "variable:handle", Handle, "A snapshot of a variable's value."),
		fn(Tracing, "assign", dense, Handle, "Sets a variable. Like every write, it returns the new value if read_back is not 0, and otherwise 0."),
		fn(Tracing, "assign_add", dense, Handle, "Adds to a variable."),
		fn(Tracing, "assign_sub", dense, Handle, "Subtracts from a variable."),
		fn(Tracing, "scatter_update", sparse, Handle, "Sets the rows at indices. Like every scatter, it applies repeated indices in order."),
		fn(Tracing, "scatter_add", sparse, Handle, "Adds to the rows at indices."),
		fn(Tracing, "scatter_sub", sparse, Handle, "Subtracts from the rows at indices."),
		fn(Tracing, "scatter_mul", sparse, Handle, "Multiplies the rows at indices."),
		fn(Tracing, "scatter_div", sparse, Handle, "Divides the rows at indices."),
		fn(Tracing, "scatter_min", sparse, Handle, "Lowers the rows at indices to values."),
		fn(Tracing, "scatter_max", sparse, Handle, "Raises the rows at indices to values."),
	}
}

func loops() []Function {
	return []Function{
		fn(Tracing, "scan_begin", "carries:results sequences:results length:i64 reverse:i32", Handle,
			"Starts a loop's body. It replaces the first carries with those of a turn, and each sequence with that turn's slice along axis 0. "+
				"It returns the slice's position as an int32 scalar. With sequences, a length of 0 stands for theirs."),
		fn(Tracing, "scan_end", "carries:results outputs:results", "",
			"Ends the body. It replaces the next carries with the last ones, and each output with those of all turns, stacked along axis 0."),
		fn(Tracing, "while_begin", "condition:handle carries:results max_turns:i64", "",
			"Starts the body of a loop that runs while a bool scalar is true, and at most max_turns times. "+
				"It replaces the first carries with those of a turn."),
		fn(Tracing, "while_end", "condition:handle carries:results", "",
			"Ends the body with the condition for another turn. It replaces the next carries with the last ones, which have no gradient."),
	}
}

func replicas() []Function {
	return []Function{
		fn(Tracing, "replica_count", "", I32, "The number of replicas."),
		fn(Tracing, "replica_id", "", Handle, "This replica's number, from 0, as an int32 scalar."),
		fn(Tracing, "local_rows", "", Handle, "The rows of the batch on this replica, as an int32 scalar."),
		fn(Tracing, "global_rows", "", Handle, "The rows of the batch on all replicas, as an int32 scalar."),
		fn(Tracing, "in_cross_replica_context", "", I32, "1 between merge_call and merge_return, else 0."),
		fn(Tracing, "merge_call", "values:handles", "", "Enters the cross-replica context, carrying the per-replica values that it will reduce."),
		fn(Tracing, "merge_return", "results:handles", "", "Goes back to the replica context. Of the tensors made since merge_call, only results stay valid."),
		fn(Tracing, "reduce", "aggregation:i32 value:handle destination:handle", Handle, "Combines a value over the replicas. destination is the variable that it is for, or 0. Cross-replica context."),
		fn(Tracing, "batch_reduce", "aggregation:i32 values:results destinations:handles", "", "Reduces several values in one collective. destinations is empty, or has an entry for each. Cross-replica context."),
		fn(Tracing, "broadcast", "value:handle destination:handle", Handle, "The first replica's value, as a mirrored one. Cross-replica context."),
		fn(Tracing, "all_reduce", "aggregation:i32 values:results", "", "Combines values over the replicas in one collective, with a gradient. Replica context."),
		fn(Tracing, "reduce_gradients", "", "", "Replaces the gradients in an optimizer's call record with their sums over the replicas, accumulated, unscaled and clipped. Cross-replica context."),
	}
}

// fn declares a function whose parameters are written as "name:type name:type".
func fn(phase Phase, name, params string, result Type, doc string) Function {
	f := Function{Name: name, Result: result, Phase: phase, Doc: doc}
	for _, param := range strings.Fields(params) {
		name, kind, _ := strings.Cut(param, ":")
		f.Params = append(f.Params, Param{Name: name, Type: Type(kind)})
	}
	return f
}
