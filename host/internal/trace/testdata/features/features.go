// Package features holds a layer for each feature that the tracer offers to layer authors.
package features

import (
	. "github.com/trainhost/trainhost/abi/guest"
)

func layer(name string, forward LayerFunc) { RegisterLayer(name, forward, Info{}) }

func list(tensors ...Tensor) []Tensor { return tensors }

type multi struct{ forward func(x Tensor) []Tensor }

func (m multi) Forward(inputs []Tensor) []Tensor { return m.forward(inputs[0]) }

func init() {
	layer("gain", func(x Tensor) Tensor { return x.Mul(Weight("w", Ones).Cast(x.DType())) })
	RegisterLoss("total", LossFunc(func(z, _ Tensor) Tensor { return z.Sum(1) }), Info{})

	RegisterMultiLayer("multiples", multi{func(x Tensor) []Tensor { return list(x.Scale(2), x.Scale(30)) }}, Info{Outputs: []string{"low", "high"}})
	RegisterMultiLayer("one_short", multi{func(x Tensor) []Tensor { return list(x) }}, Info{Outputs: []string{"low", "high"}})

	layer("penalty", func(x Tensor) Tensor {
		AddLoss(x.Square())
		AddLoss(Scalar(100))
		Summary("mean", x)
		return x
	})
	layer("summary_twice", func(x Tensor) Tensor { Summary("mean", x); Summary("mean", x); return x })
	layer("print", func(x Tensor) Tensor { DebugPrint("x\x1b", x); return x })

	layer("block", func(x Tensor) Tensor {
		inner := func(x Tensor) Tensor { return Call("dense", "inner", Attrs{"units": 1, "use_bias": false}, x)[0] }
		return inner(inner(x))
	})
	layer("tower", func(x Tensor) Tensor { return Call("block", "floor", nil, x)[0] })
	layer("ping", func(x Tensor) Tensor { return Call("pong", "next", nil, x)[0] })
	layer("pong", func(x Tensor) Tensor { return Call("ping", "next", nil, x)[0] })
	layer("misspelled_layer", func(x Tensor) Tensor { return Call("dence", "inner", nil, x)[0] })
	layer("misspelled_option", func(x Tensor) Tensor { return Call("dense", "inner", Attrs{"unit": 1}, x)[0] })
	layer("gate", func(x Tensor) Tensor {
		return Call("block", "floor", Attrs{"inner/kernel_initializer": 2, "inner/kernel_regularizer": Attrs{"l2": float32(10)}}, x)[0]
	})
	layer("misspelled_variable", func(x Tensor) Tensor { return Call("block", "floor", Attrs{"inner/kernal_initializer": "ones"}, x)[0] })
	layer("misspelled_initializer", func(x Tensor) Tensor {
		return Call("dense", "inner", Attrs{"units": []int64{1}, "bias_initializer": Attrs{"type": "one"}}, x)[0]
	})
	layer("layer_as_op", func(x Tensor) Tensor { return Op("gelu", nil, x) })
	layer("no_output", func(Tensor) Tensor { return Tensor{} })
	layer("reads_step", func(Tensor) Tensor { return Step() })

	registerDefinitions()
	registerConditionals()
	registerGradients()
}

func registerDefinitions() {
	for name, spec := range map[string]func(rows float64) VariableSpec{
		"rows_as_constant": func(rows float64) VariableSpec { return VariableSpec{Initializer: Constant(rows)} },
		"rows_as_penalty":  func(rows float64) VariableSpec { return VariableSpec{L2: rows} },
		"rows_as_tensor":   func(rows float64) VariableSpec { return VariableSpec{Initializer: From(RandomUniform().Scale(rows))} },
		"rows_unused":      func(float64) VariableSpec { return VariableSpec{Initializer: From(RandomUniform().Scale(2))} },
	} {
		layer(name, func(x Tensor) Tensor {
			CreateVariable("w", spec(float64(x.Dim(0))))
			return x.Mul(Weight("w", Zeros))
		})
	}
}

func registerConditionals() {
	positive := func(x Tensor) Tensor { return AllReduce(Sum, x.Sum()).Greater(Scalar(0)) }
	layer("root_if_positive", func(x Tensor) Tensor {
		taken := CreateVariable("taken", VariableSpec{Untrainable: true})
		return If(positive(x), func() []Tensor {
			taken.AssignAdd(Scalar(1))
			AddLoss(x.Sqrt())
			return list(x.Sqrt())
		}, func() []Tensor { return list(x.Scale(3)) })[0]
	})
	layer("lookup_if_positive", func(x Tensor) Tensor {
		table := Iota(3).Cast(Float32).Scale(10)
		return If(positive(x), func() []Tensor { return list(x.Add(table.Gather(x.Cast(Int32)))) }, func() []Tensor { return list(x) })[0]
	})
	layer("leaks_from_branch", func(x Tensor) (leaked Tensor) {
		If(positive(x), func() []Tensor { leaked = x.Neg(); return nil }, nil)
		return leaked
	})
	layer("unequal_branches", func(x Tensor) Tensor {
		return If(positive(x), func() []Tensor { return list(x) }, func() []Tensor { return list(x.Sum(1)) })[0]
	})
	layer("vector_condition", func(x Tensor) Tensor { If(x.Greater(Scalar(0)), func() []Tensor { return nil }, nil); return x })
}

func registerGradients() {
	layer("custom", func(x Tensor) Tensor {
		w := Weight("w", Ones)
		y := CustomGradient(list(x, w), list(x.Mul(w), x.Neg()), func(g []Tensor) []Tensor {
			return list(g[0].Scale(7).Add(g[1]), g[0].Sum().Scale(5))
		})
		return y[0].Add(y[1].Scale(3))
	})
	layer("misshapen_gradient", func(x Tensor) Tensor {
		return CustomGradient(list(x), list(x), func(g []Tensor) []Tensor { return list(g[0].Sum()) })[0]
	})
	layer("write_in_gradient", func(x Tensor) Tensor {
		v := CreateVariable("v", VariableSpec{Untrainable: true})
		return CustomGradient(list(x), list(x), func(g []Tensor) []Tensor { v.Assign(Scalar(1)); return g })[0]
	})

	// powers gives k x and x^2, where k is its attribute, and panics on 13.
	RegisterKernel("powers", func(k Kernel) {
		scaled, squared := ReadBuffer[float32](k.Inputs[0]), ReadBuffer[float32](k.Inputs[0])
		for i, x := range scaled {
			if x == 13 {
				panic("unlucky")
			}
			scaled[i], squared[i] = float32(k.Attributes[0])*x, x*x
		}
		WriteBuffer(k.Outputs[0], scaled)
		WriteBuffer(k.Outputs[1], squared)
	})
	RegisterKernel("powers_gradient", func(k Kernel) {
		x, squared := ReadBuffer[float32](k.Inputs[0]), ReadBuffer[float32](k.Results[1])
		first, second := ReadBuffer[float32](k.ResultGradients[0]), ReadBuffer[float32](k.ResultGradients[1])
		for i := range x {
			x[i] = first[i]*float32(k.Attributes[0]) + second[i]*2*squared[i]/x[i]
		}
		WriteBuffer(k.Outputs[0], x)
	})
	powers := func(x Tensor, gradient string) Tensor {
		y := ApplyKernel("powers", KernelSpec{Outputs: []Type{x.Type(), x.Type()}, Attributes: []byte{200}, Gradient: gradient}, x)
		return y[0].Add(y[1].Scale(3))
	}
	layer("kernel", func(x Tensor) Tensor { return powers(x, "powers_gradient") })
	layer("kernel_without_gradient", func(x Tensor) Tensor { return powers(x, "") })
}
