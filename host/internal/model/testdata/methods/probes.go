// Package methods holds methods that test the host. The tests add the examples of docs/methods.md to it.
package methods

import "github.com/trainhost/trainhost/abi/guest"

type methodFunc func() guest.Tensor

func (f methodFunc) Step() guest.Tensor { return f() }

var (
	withLoss = guest.ModelCall{Loss: true}
	all      = guest.ModelVariables
)

func loss() guest.Tensor { return guest.CallModel(withLoss).Loss }

func reads(variables []guest.Variable) (values []guest.Tensor) {
	for _, v := range variables {
		values = append(values, v.Read())
	}
	return values
}

func init() {
	for name, step := range methods {
		guest.RegisterMethod(name, step, guest.Info{})
	}
	for name, mistake := range mistakes {
		guest.RegisterMethod(name, methodFunc(func() guest.Tensor { mistake(); return loss() }), guest.Info{})
	}
	guest.RegisterMethod("critic", methodFunc(critic), guest.Info{OwnLoss: true})
	guest.RegisterMethod("own_mse", methodFunc(ownMSE), guest.Info{OwnLoss: true, Inputs: []guest.Input{{Name: "y"}}})
	guest.RegisterLayer("calls_model", guest.LayerFunc(func(x guest.Tensor) guest.Tensor { loss(); return x }), guest.Info{})
}

// critic is a GAN's step without its random numbers. The layer "hidden" is the generator, and the rest the critic.
func critic() guest.Tensor {
	score := func(hidden guest.Tensor) guest.ModelResult {
		return guest.CallModel(guest.ModelCall{Values: guest.Tensors{"hidden": hidden}, Outputs: []string{"out"}})
	}
	generate := func() guest.ModelResult { return guest.CallModel(guest.ModelCall{Outputs: []string{"hidden"}}) }
	for range 2 {
		hidden := generate().Outputs[0]
		scored := score(hidden)
		slope := guest.Gradients(scored.Outputs[0], hidden)[0]
		penalty := guest.BatchMean(slope.Square().Sum(1).Sqrt().Shift(-1).Square())
		guest.Minimize("critic", penalty.Add(guest.BatchMean(scored.Outputs[0])), scored.Variables)
	}
	generated := generate()
	objective := score(generated.Outputs[0]).Outputs[0].Square()
	guest.Minimize("generator", objective, generated.Variables)
	return objective
}

// ownMSE takes the root of a mean, whose gradient depends on all the step's rows.
func ownMSE() guest.Tensor {
	out := guest.CallModel(guest.ModelCall{Outputs: []string{"out"}}).Outputs[0]
	root := guest.BatchMean(out.Sub(guest.Column("y")).Square()).Sqrt()
	guest.Minimize("", root, all())
	return root
}

var methods = map[string]methodFunc{
	// observer reports what it sees, and keeps state in each way that there is.
	"observer": func() guest.Tensor {
		x := guest.Column("x")
		result := guest.CallModel(guest.ModelCall{Loss: true, Outputs: []string{"hidden"}})
		grads := guest.WeightGradients(result.Loss, all())
		guest.Summary("weight", grads[0].Sum())
		guest.Summary("general", guest.Gradients(result.Loss, all()[0].Read())[0].Sum())
		guest.Summary("input", guest.InputGradients(result.Loss, x)[0])
		guest.Summary("hidden", guest.InputGradients(result.Loss, result.Outputs[0])[0])
		guest.Summary("mean", guest.AllReduce(guest.Sum, x.Sum()).Div(guest.GlobalRows().Cast(guest.Float32)))
		total := guest.AllReduce(guest.Mean, x.Square().Sum()).Scale(float64(guest.ReplicaCount()))
		guest.Summary("through_mean", guest.InputGradients(total, x)[0].Mul(x))
		guest.CreateVariable("steps", guest.VariableSpec{}).AssignAdd(guest.Scalar(1))
		guest.CreateVariable("sum", guest.VariableSpec{Aggregation: guest.Sum}).AssignAdd(x.Sum())
		guest.CreateVariable("local", guest.VariableSpec{Aggregation: guest.Sum, ReplicaLocal: true}).AssignAdd(x.Sum())
		guest.ApplyGradients("", all(), grads)
		return result.Loss
	},
	// alternate updates "out" on every step, and "hidden" on the odd ones.
	"alternate": func() guest.Tensor {
		first := loss()
		guest.Minimize("always", first, all("out"))
		isOdd := guest.GlobalStep().Mod(guest.Scalar(2)).Equal(guest.Scalar(1))
		guest.If(isOdd, func() []guest.Tensor {
			guest.Minimize("odd", loss(), all("hidden"))
			return nil
		}, nil)
		return first
	},
	// by_hand needs no optimizer.
	"by_hand": func() guest.Tensor {
		first := loss()
		for i, grad := range guest.WeightGradients(first, all()) {
			all()[i].AssignSub(grad.Scale(0.1))
		}
		return first
	},
	"overflows_first":  overflowing(0),
	"overflows_second": overflowing(1),
	"overflows_unused": overflowing(2),
	"overflows_inputs": overflowing(3),
}

// overflowing has two updates and then two gradients that it does not use. One of the four is NaN if x has a 0.
func overflowing(which int) methodFunc {
	return func() guest.Tensor {
		x := guest.Column("x")
		poisoned := func(pass int) guest.Tensor {
			if pass != which {
				return loss()
			}
			return loss().Mul(guest.BatchMean(x.Div(x).StopGradient()))
		}
		guest.CreateVariable("steps", guest.VariableSpec{}).AssignAdd(guest.Scalar(1))
		guest.Minimize("first", poisoned(0), all("hidden"))
		guest.Minimize("second", poisoned(1), all("out"))
		guest.WeightGradients(poisoned(2), all())
		guest.InputGradients(poisoned(3), x)
		return loss()
	}
}

func callWith(call guest.ModelCall) {
	call.Loss = true
	guest.CallModel(call)
}

var mistakes = map[string]func(){
	"no_update":    func() {},
	"wrong_shape":  func() { guest.ApplyGradients("", all()[:1], reads(all()[1:2])) },
	"too_few":      func() { guest.ApplyGradients("", all(), reads(all()[:1])) },
	"twice":        func() { guest.Minimize("", loss(), append(all(), all()[0])) },
	"local_update": func() { guest.ApplyGradients("", all()[:1], []guest.Tensor{guest.RandomNormal(2, 3)}) },
	"local_stand_in": func() {
		callWith(guest.ModelCall{Variables: all()[:1], Weights: []guest.Tensor{guest.RandomNormal(2, 3)}})
	},
	"wrong_stand_in": func() { callWith(guest.ModelCall{Variables: all()[:1], Weights: reads(all()[1:2])}) },
	"rows_as_weight": func() { guest.WeightGradients(loss(), []guest.Tensor{guest.Column("x")}) },
	"no_gradient":    func() { guest.Minimize("", loss().StopGradient(), all()) },
	"no_layer":       func() { callWith(guest.ModelCall{Outputs: []string{"hiden"}}) },
	"no_variable":    func() { all("*/kernal") },
	"no_column":      func() { callWith(guest.ModelCall{Columns: guest.Tensors{"z": guest.Column("x")}}) },
	"wrong_column":   func() { callWith(guest.ModelCall{Columns: guest.Tensors{"x": guest.Column("x").Sum(1)}}) },
	"wrong_value":    func() { callWith(guest.ModelCall{Values: guest.Tensors{"hidden": guest.Column("x")}}) },
	"empty_call":     func() { guest.CallModel(guest.ModelCall{}) },
	"reserved_name":  func() { guest.Minimize("method", loss(), all()) },
	"adds_loss":      func() { guest.AddLoss(loss()) },
	"local_condition": func() {
		guest.If(guest.Column("x").Sum().Less(guest.Scalar(0)), func() []guest.Tensor { loss(); return nil }, nil)
	},
	"too_deep": func() {
		x := guest.Column("x")
		for range 200 {
			x = x.Sub(guest.BatchMean(x))
		}
	},
	"local_sum": func() {
		count := guest.CreateVariable("count", guest.VariableSpec{ReplicaLocal: true, Aggregation: guest.Sum})
		guest.MergeCall(func() []guest.Tensor { return []guest.Tensor{count.Read()} })
	},
	"skips_mean": func() {
		x := guest.Column("x")
		if x.Dim(0) > 1 {
			guest.BatchMean(x)
		}
		guest.Minimize("", loss(), all())
	},
	"in_loop": func() {
		guest.Repeat(2, guest.Fill(guest.Float32, 0), func(_, _ guest.Tensor) guest.Tensor { return loss() })
	},
}
