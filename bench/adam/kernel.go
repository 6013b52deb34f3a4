package adam

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterOptimizer("kernel_adam", kernelAdam{}, guest.Info{Doc: "plain_adam, computed in the sandbox.", LearningRate: 1e-3})
	guest.RegisterKernel("adam", adamKernel)
}

// kernelAdam does its arithmetic in Wasm, to measure what that costs against traced ops.
type kernelAdam struct{}

func (kernelAdam) Update(w guest.Variable, g, rate guest.Tensor) {
	t := guest.Step().Cast(guest.Float32).Shift(1)
	m := w.Slot("m", guest.Zeros)
	v := w.Slot("v", guest.Zeros)
	spec := guest.KernelSpec{Outputs: []guest.Type{g.Type(), g.Type(), g.Type()}}
	results := guest.ApplyKernel("adam", spec, w.Read(), m.Read(), v.Read(), g, rate, t)
	w.Assign(results[0])
	m.Assign(results[1])
	v.Assign(results[2])
}

func adamKernel(k guest.Kernel) {
	input := func(i int) []float32 { return guest.ReadBuffer[float32](k.Inputs[i]) }
	w, m, v, gradient := input(0), input(1), input(2), input(3)
	rate := input(4)[0]
	t := float64(input(5)[0])
	mCorrection := float32(1 / (1 - math.Pow(beta1, t)))
	vCorrection := float32(1 / (1 - math.Pow(beta2, t)))
	for i, g := range gradient {
		m[i] = beta1*m[i] + (1-beta1)*g
		v[i] = beta2*v[i] + (1-beta2)*g*g
		root := float32(math.Sqrt(float64(v[i] * vCorrection)))
		w[i] -= rate * m[i] * mCorrection / (root + epsilon)
	}
	guest.WriteBuffer(k.Outputs[0], w)
	guest.WriteBuffer(k.Outputs[1], m)
	guest.WriteBuffer(k.Outputs[2], v)
}
