package model_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

func TestVariablesAreInitializedTogetherAtTheFirstRead(t *testing.T) {
	m := modeltest.New(t, probe(t, "{type: times}, {type: regularized}", "{type: anchored}", floats(1, 1), floats(1, 1)))
	if _, err := m.Load(map[string]*tensor.Tensor{"times/w": tensor.Scalar(tensor.Float32, 7)}); err != nil || m.Stored() != 0 {
		t.Fatalf("a restore stored %d variables, with error %v", m.Stored(), err)
	}
	if expect(t, m, "times/w", 7); m.Stored() != 4 {
		t.Errorf("one read initialized %d of %q", m.Stored(), m.Names())
	}
	m.Step()
	expect(t, m, "times/w", 7+2)
	expect(t, m, "times/w:anchor", 7)
	expect(t, m, "regularized/w:anchor", -2)
}

func TestInitializers(t *testing.T) {
	m := modeltest.New(t, scene(t, "initializers", 1))
	const truncation = 2 / 0.8796 // a truncated normal's bound, in deviations
	glorot, he := math.Sqrt(2.0/(50+150)), math.Sqrt(2.0/50)
	for name, want := range map[string]struct{ mean, deviation, bound float64 }{
		"zeros": {}, "ones": {mean: 1}, "constant": {mean: 2.5}, "uniform": {2, 1 / math.Sqrt(3), math.Sqrt(3)}, "normal": {-1, 2, 6}, "traced": {0, 3, 6},
		"glorot_uniform": {0, glorot, math.Sqrt(3)}, "glorot_normal": {0, glorot, truncation},
		"he_uniform": {0, he, math.Sqrt(3)}, "he_normal": {0, he, truncation},
	} {
		values := m.Value("p/" + name)
		var bias, variance, farthest float64
		for _, x := range values {
			x -= want.mean
			bias, variance, farthest = bias+x/float64(len(values)), variance+x*x/float64(len(values)), max(farthest, math.Abs(x))
		}
		if slack := 0.05 * want.deviation; math.Abs(bias) > slack || math.Abs(math.Sqrt(variance)-want.deviation) > slack || farthest > want.bound*want.deviation {
			t.Errorf("%s: bias %g, deviation %g, farthest %g; want %+v", name, bias, math.Sqrt(variance), farthest, want)
		}
	}
}

func TestInitialWeightsDependOnTheSeedAlone(t *testing.T) {
	config := scene(t, "initializers, partitions: 2", 4)
	single := modeltest.New(t, config)
	for _, config.Strategy = range []string{"mirrored", "central_storage"} {
		everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
			for _, name := range single.Names() {
				if !slices.Equal(m.Value(name), single.Value(name)) {
					t.Errorf("%s differs under %s", name, config.Strategy)
				}
			}
		})
	}
	config.Job += "\ntrain: {seed: 1}"
	other := modeltest.New(t, config)
	for _, name := range []string{"p/normal", "p/traced"} {
		if slices.Equal(other.Value(name), single.Value(name)) {
			t.Errorf("%s ignores the seed", name)
		}
	}
}

func TestRegularizerCountsOnce(t *testing.T) {
	for options, want := range map[string]struct{ loss, w float64 }{
		"":                           {0.5*2 + 0.25*4, -2 + 0.5 + 1},
		", w_regularizer: {l2: 1}":   {4, -2 + 4},
		", trainable: false":         {0, -2},
		", w_collections: [stopped]": {0, -2},
	} {
		optimizer := "{type: sgd, learning_rate: 1, groups: [{collections: [stopped], trainable: false}]}"
		layers := "{name: p, type: regularized" + options + "}, {type: times}, {type: times, w_collections: [stopped]}"
		everywhere(t, probe(t, layers, optimizer, floats(2, 0, 0), floats(2, 0, 0)), func(t *testing.T, m *modeltest.Model) {
			modeltest.Near(t, "loss"+options, []float64{m.Step().Loss}, []float64{want.loss}, rounding)
			expect(t, m, "p/w", want.w)
			if collections := m.Variable("p/w").Collections; !slices.Contains(collections, "own") {
				t.Errorf("the plugin's collection is not among %q", collections)
			}
		})
	}
}

func TestPlacement(t *testing.T) {
	config := probe(t, "{name: p, type: placed, partitions: 2}, {type: dense, units: 3, partitions: 9}", "adam", floats(1, 1, 1), floats(1, 1, 1, 1))
	config.Replicas = 3
	if parts := modeltest.New(t, config).Variable("p/table").Parts(); parts != nil {
		t.Errorf("the mirrored strategy keeps a variable in %v", parts)
	}
	config.Strategy = "central_storage"
	m := modeltest.New(t, config)
	for name, want := range map[string]string{ // device, first row, end row
		"p/table": "[{0 0 3} {1 3 5}]", "p/counts": "[{0 0 3} {1 3 5}]", "p/scalar": "[{0 0 1}]", "p/whole": "[{0 0 5}]",
		"p/local": "[]", "p/beside_local": "[{2 0 5}]", "dense/kernel": "[{2 0 1} {1 1 2}]",
	} {
		if got := fmt.Sprint(m.Variable(name).Parts()); got != want {
			t.Errorf("%s is in %s, want %s", name, got, want)
		}
	}
	for _, v := range m.Variables() {
		if owner := v.ColocateWith; v.Role != "model" && owner != nil && !slices.Equal(v.Parts(), owner.Parts()) {
			t.Errorf("slot %s is in %v, but its owner in %v", v.Name, v.Parts(), owner.Parts())
		}
	}
}

func TestReplicaLocalAggregateSurvivesAnotherReplicaCount(t *testing.T) {
	config := scene(t, "counters", 3)
	config.Replicas = 2
	trained := modeltest.New(t, config)
	trained.Step()
	modeltest.Near(t, "copies", slices.Concat(trained.Copies("p/sum")...), []float64{3, 4}, 0)
	saved, err := trained.Weights(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := trained.Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	expectAggregates := func(t *testing.T, m *modeltest.Model) {
		expect(t, m, "p/whole", 7)
		m.Step()
		for name, want := range map[string]float64{"sum": 7, "mean": 3.5, "first": 3} {
			expect(t, m, "p/"+name+"_seen", want)
		}
	}
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		if _, err := m.Load(saved); err != nil {
			t.Fatal(err)
		}
		expectAggregates(t, m)
	})
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		if err := m.Restore(snapshot); err != nil {
			t.Fatal(err)
		}
		if m.Value("p/sum"); m.Strategy.Replicas() == 2 {
			modeltest.Near(t, "restored copies", slices.Concat(m.Copies("p/mean")...), []float64{3, 4}, 0)
		}
		expectAggregates(t, m)
	})
}

func TestTiedVariablesGetTheSummedGradient(t *testing.T) {
	// y = w^3 x, so the gradient is 3 w^2 times the mean of x.
	const chain = "{name: a, type: times}, {name: b, type: times, host: {tie: {w: a/w}}}, {name: c, type: times, host: {tie: {w: b/w}}}"
	everywhere(t, probe(t, chain, plainSGD, floats(2, 1, 3), floats(2, 1, 1)), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		if expect(t, m, "a/w", 1-3*2); len(m.Names()) != 1 {
			t.Errorf("the variables are %q", m.Names())
		}
	})
	// y = x W W' for W = [1, 2]', so the gradient is x (y . W) + y (x . W).
	config := probe(t, "{name: a, type: dense, units: 1, use_bias: false}, "+
		"{type: dense, units: 2, use_bias: false, host: {tie: {kernel: {variable: a/kernel, transpose: true}}}}",
		plainSGD, floats(1, 3, 4), floats(1, 1, -1))
	config.Init = map[string][]float64{"a/kernel": {1, 2}}
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "a/kernel", 1-(-3+11), 2-(-4-11))
	})
	// A tie to the transposed view's transpose is the variable itself, so y = x W W' W and the gradient is 5 x + 22 W.
	config = probe(t, "{name: a, type: dense, units: 1, use_bias: false}, "+
		"{name: b, type: dense, units: 2, use_bias: false, host: {tie: {kernel: {variable: a/kernel, transpose: true}}}}, "+
		"{type: dense, units: 1, use_bias: false, host: {tie: {kernel: {variable: b/kernel, transpose: true}}}}",
		plainSGD, floats(1, 3, 4), floats(1, 1))
	config.Init = map[string][]float64{"a/kernel": {1, 2}}
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "a/kernel", 1-(15+22), 2-(20+44))
	})
	frozen := "{name: a, type: times}, {type: times, trainable: false, host: {tie: {w: a/w}}}"
	everywhere(t, probe(t, frozen, plainSGD, floats(1, 5), floats(1, 1)), func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "a/w", 1-5)
	})
}
