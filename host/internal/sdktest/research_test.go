package sdktest

// Each plugin has a twin of testdata/go/research.go.

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func layerConfig(module *modeltest.Module, layer string) modeltest.Config {
	x := modeltest.Floats(1, 1, 2)
	return modeltest.Config{Job: jobOf(layer), X: x, Y: x, Modules: []*modeltest.Module{module}}
}

func TestLoopsAndGradients(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		m := modeltest.New(t, layerConfig(module, "loops"))
		m.Step()
		m.Step()
		expect(t, m, "it/", values{
			"total":    {7},       // the last carry of a scan over [1 2 4]
			"running":  {1, 3, 7}, // its outputs
			"reversed": {7, 6, 4}, // those of the same scan in reverse
			"turns":    {6},       // the sum of four turns' numbers
			"halved":   {2.5},     // 20, halved while it is above 3
			"bounded":  {5},       // the same, but at most twice
			"gradient": {8, 4, 2}, // of the scan's other carry, which is the product
			"second":   {6, 5, 3}, // the gradient of that gradient's sum
			"step":     {1},
		})
	})
}

func TestLinearAlgebraAndOrder(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		m := modeltest.New(t, layerConfig(module, "algebra"))
		m.Step()
		expect(t, m, "it/", values{
			"largest":     {4, 2},       // the top two of [1 4 2]
			"positions":   {1, 2},       // top_k's second result
			"suffixes":    {7, 6, 2},    // a cumsum in reverse
			"window":      {4, 2},       // a dynamic_slice from 1 on
			"eigenvalues": {1, 3},       // of [[2 1] [1 2]]
			"gram":        {4, 0, 0, 4}, // an einsum of an orthogonal weight of gain 2 with itself
		})
	})
}

func TestMasks(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		m := modeltest.New(t, layerConfig(module, "padding"))
		m.Step()
		expect(t, m, "it/", values{"filled": {-1, -2, 9, 9}, "unmasked": {-1, -2, -3, -4}})
	})
}

func TestImageAndHistogramSummaries(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		m := modeltest.New(t, layerConfig(module, "plots"))
		m.RequestPlots()
		m.Step()
		var got []string
		for _, plot := range m.TakePlots() {
			got = append(got, fmt.Sprint(plot.Name, " ", plot.Images != nil))
		}
		if want := []string{"it/picture true", "it/spread false"}; !slices.Equal(got, want) {
			t.Errorf("the plots, and whether they are images, are %q, want %q", got, want)
		}
	})
}

// The facts of "outer" are its factor, whether its inner layer has a bias, and whether that layer gave its last output.
func TestInnerLayersAndOmittedOutputs(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		config := layerConfig(module, "")
		config.Job = `{model: [{type: reshape, target_shape: [1, 2]},
  {type: outer, name: a, factor: null, layer: {type: gru, name: own, units: 2, use_bias: false}},
  {type: outer, name: b, layer: {type: dense, units: 2, bias_initializer: 5}}], loss: mse, optimizer: sgd}`
		m := modeltest.New(t, config)
		expect(t, m, "", values{"b/dense/bias": {5, 5}})
		m.Variable("a/own/kernel")
		m.Step()
		expect(t, m, "", values{"a/facts": {3, 0, 0}, "b/facts": {1, 1, 1}})
	})
}

func TestDeclarationsMatchGos(t *testing.T) {
	describe := func(t *testing.T, module *modeltest.Module, name string) string {
		component, _ := modeltest.Registry(t, module).Find(name)
		described, err := json.Marshal(component.Component)
		tooltest.Check(t, err)
		return string(described)
	}
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		for _, name := range []string{"loops", "outer", "tour"} {
			got, want := describe(t, module, name), describe(t, modeltest.Build(t, "testdata/go"), name)
			if got != want {
				t.Errorf("%s is described as\n%s, and in Go as\n%s", name, got, want)
			}
		}
	})
}

// trainByTour takes two steps of the method "tour", which uses all that a method has. It returns every variable and the saved weights.
func trainByTour(t *testing.T, module *modeltest.Module) values {
	t.Helper()
	const job = `{model: [{type: dense, name: a, units: 4, use_bias: false}, {type: dropout, name: drop, rate: 0.5},
  {type: batch_norm, momentum: 0.5}, {type: dense, name: b, units: 4, trainable: false}],
  loss: mse, optimizer: {type: adam, learning_rate: 0.1}, method: {type: tour, shift: 2}}`
	x := modeltest.Floats(3, 1, 2, 3, 4, 0, 3, -1, 2, 5, 1, 2, -2)
	y := modeltest.Floats(3, 0, 1, math.NaN(), 2, 1, 0, 3, 1, 2, 2, 0, 1)
	m := modeltest.New(t, modeltest.Config{Job: job, X: x, Y: y, Padded: true, Replicas: 2, Modules: []*modeltest.Module{module}})
	results := values{"losses": {m.Step().Loss, m.Step().Loss}}
	for _, name := range m.Names() {
		results[name] = m.Value(name)
	}
	saved, err := m.Weights(t.Context())
	tooltest.Check(t, err)
	results["saved"] = saved["a/kernel"].Float64s()
	return results
}

func TestMethodsMatchGos(t *testing.T) {
	inEverySDK(t, func(t *testing.T, module *modeltest.Module) {
		got, want := trainByTour(t, module), trainByTour(t, modeltest.Build(t, "testdata/go"))
		for name := range want {
			modeltest.Near(t, name, got[name], want[name], 0)
		}
		modeltest.Near(t, "what a repeated call differs by", got["method:repeated"], []float64{0}, 0)
		modeltest.Near(t, "the counts of state and of trained variables, and x's mask", got["method:facts"], []float64{4, 3, 0}, 0)
		modeltest.Near(t, "a saved weight", got["saved"][:1], []float64{got["a/kernel"][0] + 100}, 1e-6)
	})
}
