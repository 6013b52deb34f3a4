// These tests run the stock plugins and the Go SDK through the host, on every device.

package stock_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

type (
	config = modeltest.Config
	values = map[string][]float64
)

var (
	near   = modeltest.Near
	floats = modeltest.Floats
)

func onDevices(t *testing.T, name string, test func(t *testing.T, device string)) {
	t.Helper()
	for _, device := range modeltest.Devices {
		t.Run(strings.TrimPrefix(name+"/"+device, "/"), func(t *testing.T) { test(t, device) })
	}
}

func withProbes(t *testing.T, c config) config {
	c.Modules = []*modeltest.Module{modeltest.Build(t, "testdata/probes")}
	return c
}

func prepare(t *testing.T, c config) *modeltest.Model {
	t.Helper()
	return modeltest.New(t, withProbes(t, c))
}

// linearJob is a job whose labels are the gradient of its output.
func linearJob(layers, optimizer, train string) string {
	return fmt.Sprintf("{model: [%s], loss: {type: linear, reduction: sum}, optimizer: {%s}, train: {%s}}", layers, optimizer, train)
}

// tapped is a job that shows a layer's output and, by descending at rate 1, its gradients.
func tapped(layer, precision string) string {
	return linearJob("{type: tap, name: in}, "+layer+", {type: tap, name: out}", "type: sgd, learning_rate: 1", "precision: "+precision)
}

// passed is one step through a tapped layer.
type passed struct {
	*modeltest.Model
	y, dx []float64
}

func pass(t *testing.T, c config) passed {
	t.Helper()
	m := prepare(t, c)
	if !m.Step().Updated {
		t.Fatal("the step made no update")
	}
	dx := m.Value("in/offset")[:c.X.Shape.Size()]
	for i := range dx {
		dx[i] = -dx[i]
	}
	return passed{m, m.Value("out/seen")[:c.Y.Shape.Size()], dx}
}

// refused checks the end of the error that comes before any step.
func refused(t *testing.T, c config, want string) {
	t.Helper()
	if _, err := modeltest.Prepare(t, withProbes(t, c)); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("%s\n got %v\nwant %s", c.Job, err, want)
	}
}

func shaped(shape tensor.Shape, elements ...float64) *tensor.Tensor {
	return tensor.FromFloat64s(tensor.Float32, shape, elements)
}

func ids(shape tensor.Shape, elements ...float64) *tensor.Tensor {
	return tensor.FromFloat64s(tensor.Int32, shape, elements)
}

func filled(value float64, shape ...int) *tensor.Tensor {
	x := tensor.New(tensor.Float32, shape)
	for i := range x.Shape.Size() {
		x.Set(i, value)
	}
	return x
}

// noise is drawn evenly from [low, high).
func noise(seed uint64, low, high float64, shape ...int) *tensor.Tensor {
	random, x := rand.New(rand.NewPCG(seed, 1)), tensor.New(tensor.Float32, shape)
	for i := range x.Shape.Size() {
		x.Set(i, low+(high-low)*random.Float64())
	}
	return x
}
