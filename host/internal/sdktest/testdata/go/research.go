package plugin

import "github.com/trainhost/trainhost/abi/guest"

type tensor = guest.Tensor

func init() {
	guest.RegisterLayer("loops", guest.LayerFunc(loops), guest.Info{RandomInference: true})
	guest.RegisterLayer("algebra", guest.LayerFunc(algebra), guest.Info{})
	guest.RegisterLayer("padding", guest.LayerFunc(padding), guest.Info{})
	guest.RegisterLayer("plots", guest.LayerFunc(plots), guest.Info{})
	guest.RegisterMultiLayer("outer", outer{Factor: 1}, guest.Info{Outputs: []string{"output", "extra"}})
	guest.RegisterMethod("tour", tour{Shift: 1}, guest.Info{OwnLoss: true, ExampleJob: "{train: {batch_size: 4}}"})
}

func vector(values ...float64) tensor { return guest.FromValues(guest.Float32, values, len(values)) }

func number(value float64) tensor { return guest.Fill(guest.Float32, value) }

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func loops(x tensor) tensor {
	type state struct{ total, product tensor }
	xs := vector(1, 2, 4)
	last, running := guest.Scan(state{number(0), number(1)}, xs, func(s state, x tensor) (state, tensor) {
		return state{s.total.Add(x), s.product.Mul(x)}, s.total.Add(x)
	})
	keep("total", last.total)
	keep("running", running)
	_, reversed := guest.ScanWith(number(0), xs, guest.ScanOptions{Reverse: true}, func(total, x tensor) (tensor, tensor) {
		return total.Add(x), total.Add(x)
	})
	keep("reversed", reversed)
	keep("turns", guest.Repeat(4, number(0), func(total, turn tensor) tensor { return total.Add(turn.Cast(guest.Float32)) }))
	isLarge := func(x tensor) tensor { return x.Greater(guest.Scalar(3)) }
	halve := func(x tensor) tensor { return x.Scale(0.5) }
	keep("halved", guest.While(number(20), 100, isLarge, halve))
	keep("bounded", guest.While(number(20), 2, isLarge, halve))
	gradient := guest.Gradients(last.product, xs)[0]
	keep("gradient", gradient)
	keep("second", guest.Gradients(gradient, xs)[0])
	keep("step", guest.GlobalStep())
	return x
}

func algebra(x tensor) tensor {
	xs := vector(1, 4, 2)
	m := vector(2, 1, 1, 2).Reshape(2, 2)
	largest, positions := xs.TopK(2, 0)
	keep("largest", largest)
	keep("positions", positions)
	eigenvalues, _ := m.Eigh()
	keep("eigenvalues", eigenvalues)
	keep("suffixes", xs.CumsumWith(0, guest.CumsumOptions{Reverse: true}))
	keep("window", xs.DynamicSlice(guest.Fill(guest.Int32, 1), 0, 2))
	w := guest.Weight("inner/w", guest.Orthogonal(2), 2, 2)
	keep("gram", guest.Einsum("ik,jk->ij", w, w))
	return x
}

func padding(x tensor) tensor {
	m := vector(1, 2, 3, 4).Reshape(1, 2, 2)
	values, mask := m.WithMask(vector(1, 0).Reshape(1, 2).Cast(guest.Bool)).Neg().SplitMask()
	keep("filled", values.FillMasked(mask, 9))
	keep("unmasked", values.FillMasked(values.Mask(), 9))
	return x
}

func plots(x tensor) tensor {
	guest.ImageSummary("picture", x.Reshape(-1, 1, 2))
	guest.HistogramSummary("spread", x)
	return x
}

type outer struct {
	Layer  guest.InnerLayer `option:"layer,required" example:"{\"type\": \"relu\"}"`
	Factor float64          `option:"factor" null:"3"`
}

func (o outer) Forward(inputs []tensor) []tensor {
	name := o.Layer.Name()
	if name == "" {
		name = o.Layer.Type()
	}
	outputs := o.Layer.Call(name, inputs...)
	keep("facts", vector(o.Factor, truth(o.Layer.Flag("use_bias")), truth(outputs[len(outputs)-1].Exists())))
	guest.Omit("extra")
	return outputs[:1]
}

type tour struct {
	Shift float64 `option:"shift"`
}

func (m tour) Step() tensor {
	x := guest.Column("x")
	first := guest.CallModel(guest.ModelCall{Loss: true, Outputs: []string{"drop"}})
	again := guest.CallModel(guest.ModelCall{Outputs: []string{"drop"}, RandomAs: &first, DiscardWrites: true})
	keep("repeated", guest.BatchMean(first.Outputs[0].Sub(again.Outputs[0]).Abs()))
	keep("slope", guest.BatchMean(guest.InputGradients(first.Loss, x)[0].Abs()))

	kernel := guest.ModelVariables("a")
	doubled := []tensor{kernel[0].Read().Scale(2)}
	moved := guest.CallModel(guest.ModelCall{
		Loss: true, Inference: true, Variables: kernel, Weights: doubled,
		Columns: guest.Tensors{"x": x.Shift(m.Shift)}, Masks: guest.Tensors{"y": guest.ColumnMask("y").And(x.Greater(guest.Scalar(1)))},
	})
	keep("moved", moved.Loss)
	keep("moved_gradient", guest.WeightGradients(moved.Loss, doubled)[0])

	given := guest.CallModel(guest.ModelCall{Outputs: []string{"b"}, Values: guest.Tensors{"drop": x}, DiscardWrites: true})
	keep("given", guest.BatchMean(given.Outputs[0].Square()))
	keep("facts", vector(float64(len(guest.ModelState())), float64(len(first.Variables)), truth(guest.ColumnMask("x").Exists())))

	guest.ApplyGradients("other", kernel, guest.WeightGradients(first.Loss, kernel))
	guest.Minimize("", first.Loss, first.Variables)
	return first.Loss
}

func (tour) EvaluationWeight(v guest.Variable) tensor { return v.Read().Shift(100) }
