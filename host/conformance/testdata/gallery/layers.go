// Package gallery holds planted mistakes, one in each component, for the suite to catch. Those whose names start
// with "ok_" are right, however suspicious they look, and those that start with "odd_" may be right and get a warning.
package gallery

import (
	"math"

	. "github.com/trainhost/trainhost/abi/guest"
)

func layer(name string, forward LayerFunc) { RegisterLayer(name, forward, Info{}) }

func one(t Tensor) []Tensor { return []Tensor{t} }

func count(name string, spec VariableSpec) {
	spec.Untrainable = true
	if counter := CreateVariable(name, spec); Training() {
		counter.AssignAdd(Scalar(1))
	}
}

func weighted(x Tensor) Tensor { return x.Mul(Weight("w", Ones, x.Dim(-1)).Cast(x.DType())) }

// wide registers a layer that computes in float32.
func wide(name string, info Info, forward LayerFunc) {
	RegisterLayer(name, LayerFunc(func(x Tensor) Tensor { return inFloat32(x, forward) }), info)
}

func inFloat32(x Tensor, f func(Tensor) Tensor) Tensor { return f(x.Cast(Float32)).Cast(x.DType()) }

func rounded(x Tensor) Tensor {
	return CustomGradient(one(x), one(x.Round()), func(g []Tensor) []Tensor { return g })[0]
}

func kernel(name, gradient string) LayerFunc {
	return func(x Tensor) Tensor {
		return inFloat32(x, func(x Tensor) Tensor {
			return ApplyKernel(name, KernelSpec{Outputs: []Type{x.Type()}, Gradient: gradient}, x)[0]
		})
	}
}

// mapKernel registers a kernel that maps each input element, and its upstream gradient if there is one.
func mapKernel(name string, f func(i int, x, g float32) float32) {
	RegisterKernel(name, func(k Kernel) {
		x := ReadBuffer[float32](k.Inputs[0])
		g := x
		if len(k.ResultGradients) > 0 {
			g = ReadBuffer[float32](k.ResultGradients[0])
		}
		for i := range x {
			x[i] = f(i, x[i], g[i])
		}
		WriteBuffer(k.Outputs[0], x)
	})
}

var (
	traces, kernelCalls int
	stash               [1024]float32
)

func init() {
	mapKernel("sin", func(i int, x, _ float32) float32 { stash[i%len(stash)] = x; return float32(math.Sin(float64(x))) })
	mapKernel("cos", func(_ int, x, g float32) float32 { return g * float32(math.Cos(float64(x))) })
	mapKernel("nearly_cos", func(_ int, x, g float32) float32 { return 1.03 * g * float32(math.Cos(float64(x))) })
	mapKernel("stashed_cos", func(i int, _, g float32) float32 { return g * float32(math.Cos(float64(stash[i%len(stash)]))) })
	mapKernel("counting", func(_ int, x, _ float32) float32 { kernelCalls++; return x + float32(kernelCalls) })

	layer("bad_call", func(x Tensor) Tensor { return x.MatMul(x) })
	layer("calls_identity", func(x Tensor) Tensor { return Call("identity", "inner", nil, x)[0] })
	layer("loud", func(x Tensor) Tensor { Fail("\x1b[2Jgotcha\nforged"); return x })
	layer("huge_tensor", func(x Tensor) Tensor { return x.Add(RandomUniform(1<<15, 1<<15).Sum()) })
	layer("huge_variable", func(x Tensor) Tensor { Weight("w", Zeros, 1<<15, 1<<15); return x })
	layer("huge_initializer", func(x Tensor) Tensor { return x.Add(Weight("w", From(RandomUniform(1<<15, 1<<15).Sum()))) })
	RegisterLayer("no_example", noExample{}, Info{})
	layer("fixed_batch", func(x Tensor) Tensor { return x.Reshape(5, 2, 3) })
	layer("all_pairs", func(x Tensor) Tensor { return x.Sum(1).Add(x.SumKeep(1)) })
	layer("empty_division", func(x Tensor) Tensor {
		mean := CreateVariable("mean", VariableSpec{ReplicaLocal: true, Aggregation: Mean})
		if Training() {
			mean.Assign(x.Cast(Float32).Sum().Div(LocalRows().Cast(Float32)))
		}
		return x
	})
	layer("writes_in_inference", func(x Tensor) Tensor {
		CreateVariable("calls", VariableSpec{Untrainable: true}).AssignAdd(Scalar(1))
		return x
	})
	layer("inference_variable", func(x Tensor) Tensor {
		if Training() {
			return x
		}
		return weighted(x)
	})
	layer("global_state", func(x Tensor) Tensor { traces++; return x.Scale(float64(traces)) })
	layer("kernel_state", func(x Tensor) Tensor { return weighted(kernel("counting", "cos")(x)) })
	layer("kernel_stash", kernel("sin", "stashed_cos"))
	layer("wrong_gradient", func(x Tensor) Tensor {
		return CustomGradient(one(x), one(x.Square()), func(g []Tensor) []Tensor { return one(g[0].Mul(x)) })[0]
	})
	layer("forgotten_weight", func(x Tensor) Tensor {
		w := Weight("w", Ones, x.Dim(-1)).Cast(x.DType())
		return CustomGradient(one(x), one(x.Mul(w)), func(g []Tensor) []Tensor { return one(g[0].Mul(w)) })[0]
	})
	layer("wrong_auxiliary_gradient", func(x Tensor) Tensor {
		AddLoss(CustomGradient(one(x), one(x.Square()), func(g []Tensor) []Tensor { return g })[0])
		return x
	})
	layer("wrong_kernel_gradient", kernel("sin", "nearly_cos"))
	layer("no_kernel_gradient", kernel("sin", ""))
	layer("nan_gradient", func(x Tensor) Tensor { return Select(x.Greater(Scalar(0)), x.Sqrt(), Scalar(0)) })
	layer("undeclared_surrogate", rounded)
	layer("cancellation", func(x Tensor) Tensor {
		return inFloat32(x, func(x Tensor) Tensor { return x.Shift(3000).Square().Sub(x.Scale(6000).Shift(9e6)) })
	})
	layer("forgotten_reduction", func(x Tensor) Tensor { return x.Sub(x.MeanKeep(0)) })
	wide("random_forgotten_reduction", Info{RandomInference: true}, func(x Tensor) Tensor {
		return x.Sub(x.MeanKeep(0)).Mul(RandomUniform(x.Shape()...))
	})
	countsReplicas := func(x Tensor) Tensor { count("steps", VariableSpec{DType: Int32, Aggregation: Sum}); return x }
	layer("counts_replicas", countsReplicas)
	RegisterLayer("statistics_count_replicas", LayerFunc(countsReplicas), Info{PerReplicaStatistics: true})
	RegisterLayer("unweighted_synchronization", LayerFunc(func(x Tensor) Tensor { return x.Sub(AllReduce(Mean, x.MeanKeep(0))) }),
		Info{PerReplicaStatistics: true})
	layer("half_statistics", func(x Tensor) Tensor { return x.Mul(x.Square().MeanKeep(-1).Shift(1e-3).Rsqrt()) })
	layer("uncast_weight", func(x Tensor) Tensor { return x.Mul(Weight("w", Ones, x.Dim(-1))) })
	layer("half_variable", func(x Tensor) Tensor {
		return x.Mul(CreateVariable("w", VariableSpec{DType: x.DType(), Initializer: Ones}).Read())
	})
	layer("float32_output", func(x Tensor) Tensor { return x.Cast(Float32) })
	layer("differs_on_tpu", func(x Tensor) Tensor {
		if _, inside := EnclosingTPUContext(); inside {
			return x.Scale(2)
		}
		return x
	})
	RegisterLayer("bad_variant", variants{}, Info{})
	RegisterLoss("reduced_loss", LossFunc(func(z, y Tensor) Tensor { return z.Sub(y).Square().Mean() }), Info{})
	RegisterMetric("averaged_metric", metric{averages: true}, Info{})

	layer("ok_kernel", kernel("sin", "cos"))
	layer("ok_kinks", func(x Tensor) Tensor { return x.Relu().Maximum(x.Relu().Scale(0.5)).Abs().Add(x.Floor()).Max(1) })
	layer("ok_stop_gradient", func(x Tensor) Tensor { return weighted(x.Add(x.Round().Sub(x).StopGradient())).Square() })
	RegisterLayer("ok_surrogate", LayerFunc(rounded), Info{SurrogateGradient: true})
	layer("ok_counter", func(x Tensor) Tensor {
		count("steps", VariableSpec{DType: Int64, Aggregation: OnlyFirstReplica})
		return x
	})
	wide("ok_noise", Info{RandomInference: true}, func(x Tensor) Tensor { // one draw has the batch as its second axis, and one has none
		return x.Mul(RandomNormal(x.Dim(1), x.Dim(0)).Transpose(1, 0).Add(RandomUniform(x.Dim(1))))
	})
	layer("ok_block", func(x Tensor) Tensor {
		AddLoss(x.Cast(Float32).Square())
		hidden := Call("dense", "up", Attrs{"units": 8}, x)[0].Relu()
		return Call("layer_norm", "norm", nil, Call("dropout", "drop", Attrs{"rate": 0.25}, hidden)[0])[0]
	})
	RegisterLayer("ok_attention", LayerFunc(attention), Info{Inputs: []Input{{Name: "x", Shape: []int{3, 4}}}})
	RegisterLayer("ok_options", variants{sound: true}, Info{})
	RegisterMetric("ok_metric", metric{}, Info{})
}

func attention(x Tensor) Tensor {
	project := func(name string) Tensor { return Call("dense", name, Attrs{"units": x.Dim(-1)}, x)[0] }
	positions := Iota(x.Dim(1))
	scores := Select(positions.Reshape(-1, 1).GreaterEqual(positions), project("q").MatMulT(project("k")), Scalar(math.Inf(-1)))
	return Call("layer_norm", "norm", nil, scores.Softmax(-1).MatMul(project("v")))[0]
}

type noExample struct {
	Units int `option:"units,required" min:"1"`
}

func (noExample) Forward(x Tensor) Tensor { return x }

type variants struct {
	Center bool    `option:"center"`
	Mode   *string `option:"mode" choices:"plain unwritten"`
	sound  bool
}

func (v variants) Forward(x Tensor) Tensor {
	if v.Mode != nil && *v.Mode == "unwritten" {
		Fail("that mode needs another option")
	}
	switch {
	case v.Center && v.sound:
		return x.Sub(x.MeanKeep(1))
	case v.Center:
		return x.Sub(x.MeanKeep(0))
	}
	return x
}

type metric struct{ averages bool }

func (m metric) Measure(predictions, labels Tensor) (sum, count Tensor) {
	errors := predictions.Sub(labels).Abs().Mean(1)
	if m.averages {
		return errors.Mean(), Fill(Float32, 1)
	}
	return errors.Sum(), LocalRows().Cast(Float32)
}
