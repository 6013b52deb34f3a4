// Package probes holds components that let tests see inside a step, and third-party optimizers.
package probes

import (
	"fmt"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterLayer("tap", guest.LayerFunc(tap), guest.Info{})
	guest.RegisterLayer("folded", guest.LayerFunc(folded), guest.Info{})
	// The gradient of this loss is the labels.
	guest.RegisterLoss("linear", guest.LossFunc(guest.Tensor.Mul), guest.Info{})
	guest.RegisterOptimizer("plain", plain{Gain: 1}, guest.Info{LearningRate: 1})
	guest.RegisterJointOptimizer("normalized", &normalized{Gain: 1}, guest.Info{LearningRate: 1})
	defaults := echo{Count: 3, Words: []string{"a"}, Range: span{High: 1}, Window: &span{High: 9, label: "kept"}, shared: shared{Flag: true}}
	guest.RegisterLayer("echo", defaults, guest.Info{})
	guest.RegisterLayer("echo_pointer", &pointerEcho{defaults}, guest.Info{})
}

const mostRows = 16

// tap is the identity. It keeps the global batch in "seen", and adds "offset", whose gradient is its input's.
func tap(x guest.Tensor) guest.Tensor {
	shape := append([]int{mostRows}, x.Shape()[1:]...)
	replicas, id := guest.Scalar(float64(guest.ReplicaCount())), guest.ReplicaID()
	first := guest.GlobalRows().Div(replicas).Mul(id).Add(guest.GlobalRows().Mod(replicas).Minimum(id))
	rows := guest.Iota(x.Dim(0)).Add(first)
	seen := guest.CreateVariable("seen", guest.VariableSpec{Shape: shape, ReplicaLocal: true, Aggregation: guest.Sum})
	offset := guest.Weight("offset", guest.Zeros, shape...)
	if !guest.Training() {
		return x
	}
	seen.ScatterUpdate(rows, x.Cast(guest.Float32))
	return x.Add(offset.Gather(rows).Cast(x.DType()))
}

// folded calls batch_norm with every value as a row of its own.
func folded(x guest.Tensor) guest.Tensor {
	options := guest.Attrs{"momentum": 0.0, "synchronized": true, "unbiased_moving_variance": true}
	return guest.Call("batch_norm", "bn", options, x.Reshape(-1, 1))[0].Reshape(x.Shape()...)
}

// plain knows nothing of clipping, accumulation, scaling, schedules or sparse gradients.
type plain struct {
	Gain float64 `option:"gain"`
}

func (p plain) Update(v guest.Variable, grad, rate guest.Tensor) {
	v.SlotShaped("updates", guest.Zeros).AssignAdd(guest.Scalar(1))
	v.AssignSub(grad.Mul(rate).Scale(p.Gain))
}

// normalized steps along the unit vector of all gradients, and adds up their norms.
type normalized struct {
	Gain float64 `option:"gain"`
}

func (*normalized) UpdateAll(targets []guest.Target) {
	squares := guest.Fill(guest.Float32, 0)
	for _, t := range targets {
		squares = squares.Add(t.Grad.Square().Sum())
	}
	guest.CreateVariable("norms", guest.VariableSpec{Untrainable: true}).AssignAdd(squares.Sqrt())
	for _, t := range targets {
		t.Variable.AssignSub(t.Grad.Div(squares.Sqrt()).Mul(t.Rate).Scale(t.Optimizer.(*normalized).Gain))
	}
}

type span struct {
	Low   float64 `option:"low"`
	High  float64 `option:"high"`
	label string
}

type shared struct {
	Flag bool `option:"flag"`
}

// echo fails with its options as the message.
type echo struct {
	Count  int               `option:"count"`
	Rate   *float64          `option:"rate"`
	Sizes  []int             `option:"sizes"`
	Scales []float64         `option:"scales"`
	Words  []string          `option:"words"`
	Pad    *guest.IntsOrWord `option:"pad" choices:"auto"`
	Range  span              `option:"range"`
	Window *span             `option:"window"`
	shared
}

func (e echo) Forward(x guest.Tensor) guest.Tensor {
	guest.Fail("%v %s %v %v %q %s %v %v %v", e.Count, shown(e.Rate), e.Sizes, e.Scales, e.Words, shown(e.Pad), e.Range, *e.Window, e.Flag)
	return x
}

func shown[T any](value *T) string {
	if value == nil {
		return "unset"
	}
	return fmt.Sprint(*value)
}

type pointerEcho struct{ echo }

func (e *pointerEcho) Forward(x guest.Tensor) guest.Tensor { return e.echo.Forward(x) }
