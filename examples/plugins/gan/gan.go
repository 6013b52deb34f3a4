// Package gan is the Wasserstein GAN of "Improved Training of Wasserstein GANs" (Gulrajani et al., 2017).
// The model is the generator followed by the critic: noise, then the layers up to the sample, then those up to the score.
package gan

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterLayer("noise", noise{Size: 8}, guest.Info{Doc: "Normal noise for each row of its input.", RandomInference: true})
	guest.RegisterMethod("wgan_gp", wgan{CriticSteps: 5, Penalty: 10}, guest.Info{
		Doc:     "Trains a generator against a critic with a gradient penalty. The logged loss is the Wasserstein distance, by the critic.",
		OwnLoss: true,
		ExampleJob: `model: [noise, {type: dense, name: sample, units: 6}, {type: dense, units: 8}, tanh,
  {type: dense, name: score, units: 1}]
method: {type: wgan_gp, sample: sample, score: score, critic_steps: 2}`,
	})
}

type noise struct {
	Size int `option:"size" min:"1" doc:"The numbers in a row."`
}

func (l noise) Forward(x guest.Tensor) guest.Tensor {
	return guest.RandomNormal(x.Dim(0), l.Size).Cast(x.DType())
}

type wgan struct {
	Sample      string  `option:"sample,required" example:"sample" doc:"The generator's last layer, whose rows are like the data's."`
	Score       string  `option:"score,required" example:"score" doc:"The critic's last layer."`
	CriticSteps int     `option:"critic_steps" min:"1" doc:"The critic's updates for each of the generator's."`
	Penalty     float64 `option:"penalty" min:"0" doc:"The weight of the gradient penalty."`
}

func (m wgan) Step() guest.Tensor {
	data := guest.Column("x")
	var distance guest.Tensor
	for range m.CriticSteps {
		fake := m.generate().Outputs[0].StopGradient()
		onData := m.criticize(data)
		distance = guest.BatchMean(onData.Outputs[0].Sub(m.criticize(fake).Outputs[0]))
		guest.Minimize("critic", m.penalty(data, fake).Scale(m.Penalty).Sub(distance), onData.Variables)
	}
	generated := m.generate()
	guest.Minimize("generator", m.criticize(generated.Outputs[0]).Outputs[0].Neg(), generated.Variables)
	return distance
}

func (m wgan) generate() guest.ModelResult {
	return guest.CallModel(guest.ModelCall{Outputs: []string{m.Sample}})
}

func (m wgan) criticize(samples guest.Tensor) guest.ModelResult {
	return guest.CallModel(guest.ModelCall{Values: guest.Tensors{m.Sample: samples}, Outputs: []string{m.Score}})
}

// penalty is the mean of (norm(slope) - 1)^2, for the critic's slope at a random point between each pair of rows.
func (m wgan) penalty(data, fake guest.Tensor) guest.Tensor {
	rows, width := data.Dim(0), guest.Product(data.Shape()[1:])
	way := data.Sub(fake).Reshape(rows, width).Mul(guest.RandomUniform(rows, 1))
	between := fake.Add(way.Reshape(data.Shape()...))
	slope := guest.Gradients(m.criticize(between).Outputs[0], between)[0]
	norm := slope.Reshape(rows, width).Square().Sum(1).Shift(1e-12).Sqrt()
	return guest.BatchMean(norm.Shift(-1).Square())
}
