package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	rounding = 2e-5
	plainSGD = "{type: sgd, learning_rate: 1}"
)

var floats = modeltest.Floats

// probe configures layers under a loss whose gradient is y. More lines of the job may follow the optimizer.
func probe(t testing.TB, layers, optimizer string, x, y *tensor.Tensor) modeltest.Config {
	return modeltest.Config{
		Job: fmt.Sprintf("model: [%s]\nloss: linear\noptimizer: %s", layers, optimizer),
		X:   x, Y: y, Modules: []*modeltest.Module{modeltest.Build(t, "testdata/probe")},
	}
}

// scene configures one layer, named p, on that many rows of zeros.
func scene(t testing.TB, layer string, rows int) modeltest.Config {
	x := tensor.New(tensor.Float32, tensor.Shape{rows, 1})
	return probe(t, "{name: p, type: "+layer+"}, {type: times}", plainSGD, x, x)
}

// everywhere runs test on a new model for each device and 1 to 3 replicas.
func everywhere(t *testing.T, config modeltest.Config, test func(t *testing.T, m *modeltest.Model)) {
	for _, config.Device = range modeltest.Devices {
		for config.Replicas = 1; config.Replicas <= 3; config.Replicas++ {
			t.Run(fmt.Sprint(config.Device, "/", config.Replicas), func(t *testing.T) { test(t, modeltest.New(t, config)) })
		}
	}
}

func expect(t *testing.T, m *modeltest.Model, name string, want ...float64) {
	t.Helper()
	modeltest.Near(t, name, m.Value(name), want, rounding)
}

func expectRefusal(t *testing.T, config modeltest.Config, want string) {
	t.Helper()
	if _, err := modeltest.Prepare(t, config); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("on %d replicas,\n%s\ngave: %v\nwant: ...%s", config.Replicas, config.Job, err, want)
	}
}

func counting(rows, width int) *tensor.Tensor {
	x := tensor.New(tensor.Float32, tensor.Shape{rows, width})
	for i := range x.Shape.Size() {
		x.Set(i, float64(1+i*7%11)/8)
	}
	return x
}
