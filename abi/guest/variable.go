package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// Variable is state that the host keeps between steps. The zero Variable is none.
//
// Writes convert the value to the variable's dtype, take effect in program order,
// carry no gradient, and return the new value. A write to a mirrored variable in
// the replica context is first aggregated the variable's way. Inside MergeCall, a
// write to a replica-local variable returns no tensor; call Read for its aggregate.
type Variable struct{ handle raw.Handle }

// VariableSpec describes a variable. Its zero value is a trainable float32 scalar that starts at 0.
type VariableSpec struct {
	Shape       []int
	DType       DType
	Initializer Initializer
	// L1 and L2 are the coefficients of a regularizer.
	L1, L2 float64
	// Untrainable keeps the optimizer away. Integer and replica-local variables always do.
	Untrainable bool
	Collections []string
	// ReplicaLocal gives each replica its own copy, which it writes with no communication.
	ReplicaLocal bool
	Aggregation  Aggregation
	// ColocateWith is a variable whose placement this one follows.
	ColocateWith Variable
	// Unpartitioned keeps the variable whole even if its layer has partitions.
	Unpartitioned bool
}

// CreateVariable returns the component's variable of that name, creating it if it is new.
func CreateVariable(name string, spec VariableSpec) Variable {
	r := newRecord(Attrs{
		"shape": spec.Shape, "l1": spec.L1, "l2": spec.L2, "collections": spec.Collections, "aggregation": int(spec.Aggregation),
		"colocate_with": spec.ColocateWith.handle, "partitionable": !spec.Unpartitioned,
	})
	if spec.DType != 0 {
		r.put("dtype", spec.DType)
	}
	if spec.Untrainable {
		r.put("trainable", false)
	}
	if spec.ReplicaLocal {
		r.put("synchronization", "replica_local")
	}
	spec.Initializer.addTo(r)
	return Variable{raw.CreateVariable(name, r.handle)}
}

// Weight returns the value of a trainable float32 variable, creating it if it is new.
func Weight(name string, initializer Initializer, shape ...int) Tensor {
	return CreateVariable(name, VariableSpec{Shape: shape, Initializer: initializer}).Read()
}

// Slot returns an optimizer's state for v, with v's shape and placement, creating it if it is new.
func (v Variable) Slot(name string, initializer Initializer) Variable {
	return v.SlotShaped(name, initializer, v.Shape()...)
}

// SlotShaped is Slot with another shape.
func (v Variable) SlotShaped(name string, initializer Initializer, shape ...int) Variable {
	r := newRecord(Attrs{"shape": shape})
	initializer.addTo(r)
	return Variable{raw.CreateSlot(v.handle, name, r.handle)}
}

// Shape returns the length of each axis, in a new slice.
func (v Variable) Shape() []int { return Tensor(v).Shape() }

// DType returns the element type.
func (v Variable) DType() DType { return Tensor(v).DType() }

// Read returns a snapshot of the value, in the variable's own dtype.
func (v Variable) Read() Tensor { return Tensor{raw.ReadVariable(v.handle)} }

// readBack says whether a write should return the new value. Reading a replica-local variable
// in the cross-replica context takes a collective, so there the caller has to ask with Read.
func (v Variable) readBack() int32 { return flag(!InCrossReplicaContext() || Tensor(v).IsMirrored()) }

// Assign sets v to value, which has its shape or is a scalar.
func (v Variable) Assign(value Tensor) Tensor { return v.assign(raw.Assign, value) }

// AssignAdd adds value to v.
func (v Variable) AssignAdd(value Tensor) Tensor { return v.assign(raw.AssignAdd, value) }

// AssignSub subtracts value from v.
func (v Variable) AssignSub(value Tensor) Tensor { return v.assign(raw.AssignSub, value) }

// MoveToward takes v a fraction rate of the way to target: a step of an exponential moving average.
func (v Variable) MoveToward(target Tensor, rate float64) Tensor {
	return v.AssignSub(v.Read().Sub(target).Scale(rate))
}

func (v Variable) assign(write func(v, value raw.Handle, readBack int32) raw.Handle, value Tensor) Tensor {
	return Tensor{write(v.handle, value.handle, v.readBack())}
}

// ScatterUpdate sets the rows at indices. Like every scatter, it applies repeated indices in order.
func (v Variable) ScatterUpdate(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterUpdate, indices, rows)
}

// ScatterAdd adds to the rows at indices.
func (v Variable) ScatterAdd(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterAdd, indices, rows)
}

// ScatterSub subtracts from the rows at indices.
func (v Variable) ScatterSub(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterSub, indices, rows)
}

// ScatterMul multiplies the rows at indices.
func (v Variable) ScatterMul(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterMul, indices, rows)
}

// ScatterDiv divides the rows at indices.
func (v Variable) ScatterDiv(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterDiv, indices, rows)
}

// ScatterMin lowers the rows at indices to rows.
func (v Variable) ScatterMin(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterMin, indices, rows)
}

// ScatterMax raises the rows at indices to rows.
func (v Variable) ScatterMax(indices, rows Tensor) Tensor {
	return v.scatter(raw.ScatterMax, indices, rows)
}

func (v Variable) scatter(write func(v, indices, rows raw.Handle, readBack int32) raw.Handle, indices, rows Tensor) Tensor {
	return Tensor{write(v.handle, indices.handle, rows.handle, v.readBack())}
}
