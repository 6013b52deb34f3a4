// Package plugin has the components that all five plugins share. The stock plugins' tests cover the rest of the Go SDK.
package plugin

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("wrappers", guest.LayerFunc(wrappers), guest.Info{})
	guest.RegisterUnsupervisedLoss("energy", guest.UnsupervisedLossFunc(energy), guest.Info{})
	guest.RegisterUnsupervisedMetric("mean_sum", meanSum{}, guest.Info{})
	guest.RegisterTallyMetric("peak", peak{}, guest.Info{Better: "lower"})
	guest.RegisterTallyMetric("largest", largest{}, guest.Info{Inputs: []guest.Input{{Name: "predictions"}}})
}

type peak struct{}

func (peak) Tally(predictions, labels, mask guest.Tensor) guest.Tally {
	guest.NameClass(guest.PositiveClass() + len(guest.LabelKind()) + len(guest.Activation()))
	positives := guest.Select(mask, labels, guest.Scalar(0)).Cast(guest.Int32).Sum(0)
	return guest.Tally{Totals: []guest.Tensor{positives}, Rows: []guest.Tensor{predictions, mask}}
}

func (peak) Result(tally guest.Tally) guest.Tensor {
	return guest.Select(tally.Rows[1], tally.Rows[0], guest.Scalar(0)).Max().Div(tally.Totals[0].Max())
}

type largest struct{}

func (largest) Tally(predictions, _, _ guest.Tensor) guest.Tally {
	return guest.Tally{Rows: []guest.Tensor{predictions}}
}

func (largest) Result(tally guest.Tally) guest.Tensor { return tally.Rows[0].Max() }

type meanSum struct{}

func (meanSum) Measure(predictions guest.Tensor) (sum, count guest.Tensor) {
	return predictions.Sum(), guest.LocalRows()
}

func energy(predictions guest.Tensor) guest.Tensor { return predictions.Square().Sum(-1) }

// keep leaves a value in a variable, where the test can read it.
func keep(name string, value guest.Tensor) {
	guest.CreateVariable(name, guest.VariableSpec{Shape: value.Shape(), Untrainable: true}).Assign(value)
}

func wrappers(x guest.Tensor) guest.Tensor {
	m := guest.FromValues(guest.Float32, []float64{0, 1, 2, 3}, 2, 2)
	v := guest.FromValues(guest.Float32, []float64{1.5, -2}, 2)
	image := m.Reshape(1, 2, 2, 1)
	keep("floats", v)
	keep("float", v.PadWith([]int{1, 0}, guest.PadOptions{Value: 7}))
	keep("int", m.GatherWith(guest.Iota(1), guest.GatherOptions{Axis: 1}))
	keep("bool", m.MatMulWith(m, guest.MatMulOptions{TransposeA: true}))
	keep("dtype", guest.IotaWith(2, guest.IotaOptions{DType: guest.Float32}).Scale(0.5))
	keep("default_dtype", guest.Iota(2).OneHotWith(2, guest.OneHotOptions{}).Scale(0.5))
	keep("string", image.AvgPool2DWith([]int{2}, guest.AvgPool2DOptions{Strides: []int{1}, Padding: "same"}))
	keep("defaults", image.Conv2DWith(m.Reshape(2, 2, 1, 1), guest.Conv2DOptions{}))
	keep("groups", m.Reshape(1, 1, 2, 2).Conv2DWith(v.Reshape(1, 1, 1, 2), guest.Conv2DOptions{Groups: new(2)}))
	y, mean, variance := m.BatchNormWith(v, v, 1, guest.BatchNormOptions{Epsilon: new(0.0)})
	keep("zero", y)
	keep("mean", mean)
	keep("variance", variance)
	keep("kept", m.Sub(m.MaxKeep(1)))
	return x
}
