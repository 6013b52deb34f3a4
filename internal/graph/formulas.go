package graph

import "github.com/trainhost/trainhost/internal/tensor"

// Shorthands for the ops that the host's own formulas use most. They add nothing
// when the op would change nothing.

// Input is a tensor that each run supplies under name.
func (b *Builder) Input(name string, t tensor.Type, perReplica bool) *Value {
	return b.Call("input", Attrs{"name": name, "dtype": t.DType, "shape": t.Shape, "per_replica": perReplica})
}

// Variable is v's value at the start of the step.
func (b *Builder) Variable(v *Variable) *Value { return b.Call("variable", Attrs{"variable": v}) }

// Literal is a constant. The graph keeps t.
func (b *Builder) Literal(t *tensor.Tensor) *Value { return b.Call("literal", Attrs{"value": t}) }

// Scalar is a constant of rank 0.
func (b *Builder) Scalar(dtype tensor.DType, x float64) *Value {
	return b.Literal(tensor.Scalar(dtype, x))
}

// Like is the scalar x in v's dtype.
func (b *Builder) Like(v *Value, x float64) *Value { return b.Scalar(v.DType, x) }

// Fill is a tensor of type t whose elements are all x.
func (b *Builder) Fill(t tensor.Type, x float64) *Value {
	return b.BroadcastTo(b.Scalar(t.DType, x), t.Shape)
}

// Add is x + y.
func (b *Builder) Add(x, y *Value) *Value { return b.Op("add", x, y) }

// Sub is x - y.
func (b *Builder) Sub(x, y *Value) *Value { return b.Op("sub", x, y) }

// Mul is x * y.
func (b *Builder) Mul(x, y *Value) *Value { return b.Op("mul", x, y) }

// Div is x / y.
func (b *Builder) Div(x, y *Value) *Value { return b.Op("div", x, y) }

// Scale is x * factor.
func (b *Builder) Scale(x *Value, factor float64) *Value {
	if factor == 1 {
		return x
	}
	return b.Mul(x, b.Like(x, factor))
}

// Select is x where condition holds, else y.
func (b *Builder) Select(condition, x, y *Value) *Value { return b.Op("select", condition, x, y) }

// Mask is x where condition holds, else 0.
func (b *Builder) Mask(condition, x *Value) *Value { return b.Select(condition, x, b.Like(x, 0)) }

// Cast converts x to dtype.
func (b *Builder) Cast(x *Value, dtype tensor.DType) *Value {
	if x.DType == dtype {
		return x
	}
	return b.Call("cast", Attrs{"dtype": dtype}, x)
}

// Reshape gives x's elements another shape.
func (b *Builder) Reshape(x *Value, shape tensor.Shape) *Value {
	if x.Shape.Equal(shape) {
		return x
	}
	return b.Call("reshape", Attrs{"shape": shape}, x)
}

// BroadcastTo repeats x to fill shape.
func (b *Builder) BroadcastTo(x *Value, shape tensor.Shape) *Value {
	if x.Shape.Equal(shape) {
		return x
	}
	return b.Call("broadcast_to", Attrs{"shape": shape}, x)
}

// Sum adds up all of x's elements.
func (b *Builder) Sum(x *Value) *Value { return b.Op("sum", x) }

// Concat joins values along axis.
func (b *Builder) Concat(axis int, values ...*Value) *Value {
	if len(values) == 1 {
		return values[0]
	}
	return b.Call("concat", Attrs{"axis": axis}, values...)
}

// Scatter is x with the rows at indices combined with updates in the given mode.
func (b *Builder) Scatter(mode string, x, indices, updates *Value) *Value {
	return b.Call("scatter", Attrs{"mode": mode}, x, indices, updates)
}

// reduceKeeping applies a reduction and keeps the reduced axes with length 1.
func (b *Builder) reduceKeeping(op string, x *Value, axes []int) *Value {
	return b.Call(op, Attrs{"axes": axes, "keep_dims": true}, x)
}

// sumTo undoes a broadcast: it sums x over the axes that shape would be repeated along.
func (b *Builder) sumTo(x *Value, shape tensor.Shape) *Value {
	var axes []int
	extra := len(x.Shape) - len(shape)
	for axis, dim := range x.Shape {
		if dim != 1 && (axis < extra || shape[axis-extra] == 1) {
			axes = append(axes, axis)
		}
	}
	if len(axes) > 0 {
		x = b.Call("sum", Attrs{"axes": axes}, x)
	}
	return b.Reshape(x, shape)
}
