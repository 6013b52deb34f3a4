package optimizer

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterOptimizer("adagrad", adagrad{InitialAccumulator: 0.1, Epsilon: 1e-7, common: commonDefaults},
		guest.Info{Doc: "Divides the gradient by the root of the sum of its squares so far.", LearningRate: 0.001})
}

type adagrad struct {
	InitialAccumulator float64 `option:"initial_accumulator_value" min:"0" doc:"Where the sum of squares starts."`
	Epsilon            float64 `option:"epsilon" above:"0" doc:"Added inside the root."`
	common
}

func (o adagrad) Update(v guest.Variable, grad, rate guest.Tensor) {
	squares := o.accumulator(v).AssignAdd(grad.Square())
	o.descend(v, o.step(grad, squares, rate), rate)
}

// UpdateSparse touches only the gradient's rows, since only weight decay would change the others.
func (o adagrad) UpdateSparse(v guest.Variable, grad guest.Sparse, rate guest.Tensor) {
	if o.WeightDecay != 0 {
		o.Update(v, grad.Dense, rate)
		return
	}
	squares := o.accumulator(v).ScatterAdd(grad.Indices, grad.Values.Square()).Gather(grad.Indices)
	o.descendRows(v, grad.Indices, o.step(grad.Values, squares, rate))
}

func (o adagrad) accumulator(v guest.Variable) guest.Variable {
	return v.Slot("accumulator", guest.Constant(o.InitialAccumulator))
}

func (o adagrad) step(grad, squares, rate guest.Tensor) guest.Tensor {
	return grad.Mul(rate).Div(squares.Shift(o.Epsilon).Sqrt())
}
