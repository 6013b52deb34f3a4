package probe

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	for name, layer := range tpuLayers {
		guest.RegisterLayer(name, layer, guest.Info{})
	}
}

// cores is the replica count of the enclosing TPU context, or 0.
func cores() guest.Tensor {
	context, _ := guest.EnclosingTPUContext()
	return guest.Fill(guest.Float32, float64(context.Replicas), 1)
}

func only(compute func() guest.Tensor) func() []guest.Tensor {
	return func() []guest.Tensor { return []guest.Tensor{compute()} }
}

func outside(compute func() guest.Tensor) guest.Tensor { return guest.Outside(only(compute))[0] }

var tpuLayers = map[string]guest.LayerFunc{
	"cores": func(x guest.Tensor) guest.Tensor { return x.Add(cores()) },
	"enclosing": func(x guest.Tensor) guest.Tensor {
		nested := func() guest.Tensor { return guest.Call("cores", "inner", nil, x.Scale(0))[0].Max().Reshape(1) }
		record("seen", guest.Concat(0,
			cores(), nested(), guest.If(isFirst(), only(nested), only(cores))[0], guest.MergeCall(only(cores))[0],
			outside(cores), outside(nested),
			outside(func() guest.Tensor { return outside(cores).Add(cores()) }),
			cores()))
		return x
	},
	// w² x, by way of the host.
	"detour": func(x guest.Tensor) guest.Tensor {
		w := guest.Weight("w", guest.Constant(3))
		scaled := x.Mul(w)
		return outside(func() guest.Tensor {
			state("calls", true, guest.Sum).AssignAdd(one())
			return outside(func() guest.Tensor { return scaled.Mul(w) }).Scale(0.5)
		}).Scale(2)
	},
	"fails_outside": func(x guest.Tensor) guest.Tensor {
		return outside(func() guest.Tensor { return x.Reshape(7) })
	},
	"packed": func(x guest.Tensor) guest.Tensor {
		own := guest.CreateVariable("own", guest.VariableSpec{Shape: []int{3}, ReplicaLocal: true})
		own.Assign(ramp(3).Add(id()))
		own.ScatterAdd(guest.ReplicaID(), guest.Scalar(10))
		shared := guest.CreateVariable("shared", guest.VariableSpec{Shape: []int{3}, Untrainable: true, Aggregation: guest.Sum})
		shared.Assign(ramp(3).Add(id()))
		shared.ScatterAdd(guest.ReplicaID(), guest.Scalar(10))
		return x
	},
}
