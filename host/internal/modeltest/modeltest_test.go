package modeltest

import "testing"

func TestOneStepOfADenseLayer(t *testing.T) {
	for _, device := range Devices {
		m := New(t, Config{
			Job: "{model: [{type: dense, units: 1, use_bias: false}], loss: mse, optimizer: {type: sgd, learning_rate: 0.1}}",
			X:   Floats(2, 1, 3), Y: Floats(2, 0, 0), Device: device, Replicas: 2, Init: map[string][]float64{"dense/kernel": {2}},
		})
		Near(t, "loss", []float64{m.Step().Loss}, []float64{20}, 1e-6)
		Near(t, "the second copy", m.Copies("dense/kernel")[1], []float64{0}, 1e-6)
	}
}
