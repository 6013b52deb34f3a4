package gallery

import . "github.com/trainhost/trainhost/abi/guest"

type step func() Tensor

func (s step) Step() Tensor { return s() }

func method(name string, f step) { RegisterMethod(name, f, Info{}) }

func jobLoss() Tensor { return CallModel(ModelCall{Loss: true}).Loss }

func minimize(loss Tensor) Tensor {
	Minimize("", loss, ModelVariables())
	return loss
}

func logits() Tensor { return CallModel(ModelCall{Outputs: []string{"logits"}}).Outputs[0] }

// sharpnessAware takes the gradient a little uphill. It has to guard the division, and must not write the variables.
func sharpnessAware(epsilon float64, inPlace bool) step {
	return func() Tensor {
		variables := ModelVariables()
		var uphill []Tensor
		for i, grad := range WeightGradients(jobLoss(), variables) {
			uphill = append(uphill, variables[i].Read().Add(grad.Scale(0.01).Div(norm(grad).Shift(epsilon)).StopGradient()))
			if inPlace {
				variables[i].Assign(uphill[i])
			}
		}
		if inPlace {
			return minimize(jobLoss())
		}
		return minimize(CallModel(ModelCall{Loss: true, Variables: variables, Weights: uphill}).Loss)
	}
}

func mixup() Tensor {
	x := Column("x")
	return minimize(CallModel(ModelCall{Loss: true, Values: Tensors{"input": x.Lerp(x.Reverse(0), 0.1)}}).Loss)
}

// adversaries is a small GAN, whose generator learns only if its update gets its own variables.
func adversaries(wrongVariables bool) step {
	return func() Tensor {
		criticize := func(samples Tensor) ModelResult {
			return CallModel(ModelCall{Values: Tensors{"generator": samples}, Outputs: []string{"critic"}})
		}
		generated := CallModel(ModelCall{Outputs: []string{"generator"}})
		fake, onData := generated.Outputs[0], criticize(Column("x"))
		loss := BatchMean(onData.Outputs[0].Neg().Softplus().Add(criticize(fake).Outputs[0].Softplus()))
		Minimize("critic", loss, onData.Variables)
		judged := criticize(fake)
		variables := generated.Variables
		if wrongVariables {
			variables = judged.Variables
		}
		Minimize("generator", judged.Outputs[0].Neg().Softplus(), variables)
		return loss
	}
}

// teacher evaluates with an average of the weights.
type teacher struct{ fromZero bool }

func (t teacher) average(v Variable) Variable {
	if t.fromZero {
		return v.Slot("average", Zeros)
	}
	return v.Slot("average", From(v.Read()))
}

func (t teacher) Step() Tensor {
	variables := ModelVariables()
	for _, v := range variables {
		t.average(v).MoveToward(v.Read(), 0.3)
	}
	return minimize(jobLoss())
}

func (t teacher) EvaluationWeight(v Variable) Tensor { return t.average(v).Read() }

var steps int

func init() {
	method("ok_sam", sharpnessAware(1e-12, false))
	method("unguarded_sam", sharpnessAware(0, false))
	method("sam_in_place", sharpnessAware(1e-12, true))
	method("climbing_method", func() Tensor { return minimize(jobLoss().Neg()) })
	method("method_in_global", func() Tensor { steps++; return minimize(jobLoss().Scale(1 / float64(steps))) })
	method("summed_over_shard", func() Tensor { return minimize(jobLoss().Add(BatchMean(logits().Square().Sum()).Scale(0.001))) })
	method("unwritten_average", func() Tensor {
		average := CreateVariable("loss", VariableSpec{Initializer: Ones, Untrainable: true})
		return minimize(jobLoss().Div(average.Read()))
	})
	method("half_loss", func() Tensor {
		return minimize(jobLoss().Add(BatchMean(logits().Cast(ComputeDType()).Scale(1e5).Scale(1e-7).Square())))
	})
	method("undeclared_mixup", mixup)
	RegisterMethod("ok_mixup", step(mixup), Info{PerReplicaStatistics: true})
	RegisterMethod("teacher_from_zero", teacher{fromZero: true}, Info{})
	RegisterMethod("ok_teacher", teacher{}, Info{})

	RegisterMethod("odd_climber", step(func() Tensor {
		return minimize(BatchMean(logits().Tanh().Square()).Neg()).Neg()
	}), Info{OwnLoss: true})

	const job = "model: [ok_noise, {type: dense, name: generator, units: 6}, {type: dense, name: critic, units: 1}]"
	gan := Info{OwnLoss: true, ExampleJob: job}
	RegisterMethod("idle_generator", adversaries(true), gan)
	RegisterMethod("ok_gan", adversaries(false), gan)
}
