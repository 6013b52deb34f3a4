// Package layers holds the example attention layers, and a layer for each thing that an export must handle or refuse.
package layers

import (
	. "github.com/trainhost/trainhost/abi/guest"
	_ "github.com/trainhost/trainhost/examples/plugins/attention"
)

func layer(name string, forward LayerFunc) { RegisterLayer(name, forward, Info{}) }

func init() {
	layer("hosted", func(x Tensor) Tensor {
		DebugPrint("x", x)
		Summary("mean", x)
		mean := AllReduce(Sum, x.Sum(0)).Div(GlobalRows().Cast(Float32))
		many := GlobalRows().Cast(Float32).Greater(Scalar(3))
		y := If(many, func() []Tensor { return []Tensor{x.Sub(mean)} }, func() []Tensor { return []Tensor{x.Scale(2)} })[0]
		return y.Add(LocalRows().Add(ReplicaID()).Cast(Float32))
	})
	layer("own_softmax", func(x Tensor) Tensor { return x.Softmax(-1) })
	layer("noisy", func(x Tensor) Tensor { return x.Add(RandomNormal(x.Shape()...)) })
	// Three features, from draws whose rows are on the second axis, on a merged axis, and on none.
	layer("three_draws", func(x Tensor) Tensor {
		rows := x.Dim(0)
		late, merged := RandomUniform(2, rows).Sum(0).Reshape(rows, 1), RandomUniform(3*rows).Reshape(rows, 3).Sum(1).Reshape(rows, 1)
		return Concat(1, late, merged, RandomUniform(4).Sum(0).Add(late.Scale(0)))
	})
	layer("special_for_one", func(x Tensor) Tensor {
		if x.Dim(0) == 1 {
			return x
		}
		return x.Neg()
	})
	RegisterKernel("copy", func(k Kernel) { WriteBuffer(k.Outputs[0], ReadBuffer[float32](k.Inputs[0])) })
	layer("with_kernel", func(x Tensor) Tensor { return ApplyKernel("copy", KernelSpec{Outputs: []Type{x.Type()}}, x)[0] })
}
