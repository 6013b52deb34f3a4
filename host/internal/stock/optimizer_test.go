package stock_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
)

type settings = map[string]float64

// weight is one parameter and its optimizer's state, in float64.
type weight struct{ w, m, v, other, average float64 }

// rules are the optimizers as their papers write them. t counts from 1, and a switch is 0 or 1.
var rules = map[string]func(p *weight, g, t float64, o settings){
	"sgd": func(p *weight, g, _ float64, o settings) {
		p.m = o["momentum"]*p.m - o["learning_rate"]*g
		if o["nesterov"] == 1 {
			p.w += o["momentum"]*p.m - o["learning_rate"]*g
		} else {
			p.w += p.m
		}
	},
	"adam":  adam,
	"adamw": adam,
	"rmsprop": func(p *weight, g, _ float64, o settings) {
		p.v = o["rho"]*p.v + (1-o["rho"])*g*g
		p.other = o["centered"] * (o["rho"]*p.other + (1-o["rho"])*g)
		p.m = o["momentum"]*p.m + o["learning_rate"]*g/math.Sqrt(p.v-p.other*p.other+o["epsilon"])
		p.w -= p.m
	},
	"adagrad": func(p *weight, g, _ float64, o settings) {
		p.v += g * g
		p.w -= o["learning_rate"] * g / math.Sqrt(o["initial_accumulator_value"]+p.v+o["epsilon"])
	},
	"adadelta": func(p *weight, g, _ float64, o settings) {
		p.v = o["rho"]*p.v + (1-o["rho"])*g*g
		delta := g * math.Sqrt((p.other+o["epsilon"])/(p.v+o["epsilon"]))
		p.other = o["rho"]*p.other + (1-o["rho"])*delta*delta
		p.w -= o["learning_rate"] * delta
	},
	"lion": func(p *weight, g, _ float64, o settings) {
		if blend := o["beta_1"]*p.m + (1-o["beta_1"])*g; blend != 0 {
			p.w -= math.Copysign(o["learning_rate"], blend)
		}
		p.m = o["beta_2"]*p.m + (1-o["beta_2"])*g
	},
}

func adam(p *weight, g, t float64, o settings) {
	p.m = o["beta_1"]*p.m + (1-o["beta_1"])*g
	p.v = o["beta_2"]*p.v + (1-o["beta_2"])*g*g
	p.other = max(p.v, o["amsgrad"]*p.other)
	p.w -= o["learning_rate"] * math.Sqrt(1-math.Pow(o["beta_2"], t)) / (1 - math.Pow(o["beta_1"], t)) * p.m / (math.Sqrt(p.other) + o["epsilon"])
}

var kerasDefaults = map[string]settings{
	"sgd":      {"learning_rate": 0.01},
	"adam":     {"learning_rate": 0.001, "beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7},
	"adamw":    {"learning_rate": 0.001, "beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7, "weight_decay": 0.004},
	"rmsprop":  {"learning_rate": 0.001, "rho": 0.9, "epsilon": 1e-7},
	"adagrad":  {"learning_rate": 0.001, "initial_accumulator_value": 0.1, "epsilon": 1e-7},
	"adadelta": {"learning_rate": 0.001, "rho": 0.95, "epsilon": 1e-7},
	"lion":     {"learning_rate": 0.001, "beta_1": 0.9, "beta_2": 0.99},
}

func optimizerText(name string, o settings) string {
	parts := []string{"type: " + name}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if slices.Contains([]string{"nesterov", "amsgrad", "centered", "use_ema"}, key) {
			parts = append(parts, key+": true")
		} else {
			parts = append(parts, fmt.Sprint(key, ": ", o[key]))
		}
	}
	return strings.Join(parts, ", ")
}

func TestOptimizersFollowTheirFormulas(t *testing.T) {
	for name, variants := range map[string][]settings{
		"sgd":      {{"nesterov": 1}, {"weight_decay": 0.3}, {"momentum": 0.8}, {"momentum": 0.8, "nesterov": 1}},
		"adam":     {{"beta_1": 0.6, "beta_2": 0.5, "epsilon": 0.01, "amsgrad": 1}, {"beta_1": 0, "beta_2": 0}, {"beta_2": 0.99999}},
		"adamw":    {{"weight_decay": 0.3, "beta_1": 0.5, "beta_2": 0.7, "epsilon": 0.1, "amsgrad": 1}},
		"rmsprop":  {{"centered": 1}, {"momentum": 0.5, "weight_decay": 0.3}, {"rho": 0.6, "momentum": 0.7, "epsilon": 0.05, "centered": 1}},
		"adagrad":  {{"initial_accumulator_value": 0}, {"initial_accumulator_value": 2, "epsilon": 0.3, "weight_decay": 0.3}},
		"adadelta": {{"rho": 0.5, "epsilon": 0.02, "weight_decay": 0.3}},
		"lion":     {{"beta_1": 0.3, "beta_2": 0.6, "weight_decay": 0.3}},
	} {
		checkOptimizer(t, name, nil)
		for _, given := range append(variants, settings{"use_ema": 1, "ema_momentum": 0.75}) {
			given["learning_rate"] = 0.1
			checkOptimizer(t, name, given)
		}
	}
}

// checkOptimizer trains a table by looking up rows, and again by multiplying with one-hot rows.
func checkOptimizer(t *testing.T, name string, given settings) {
	const rows, width = 5, 3
	// Ids repeat within and across replicas, rest for some steps, or never come.
	batches := [][]float64{{0, 0, 1, 0}, {2, 2, 2, 2}, {3, 0, 3, 1}, {2, 2, 3, 3}, {2, 3, 2, 3}, {0, 1, 2, 3}}
	o := maps.Clone(kerasDefaults[name])
	maps.Copy(o, given)
	// Weights as small as their steps keep rounding from hiding a wrong step.
	start := noise(1, -o["learning_rate"], o["learning_rate"], rows, width).Float64s()
	gradientAt := func(step int) *tensor.Tensor { return noise(uint64(step), -1, 1, 4, width) }
	want := make([]float64, len(start))
	for i := range start {
		p := weight{w: start[i]}
		for step, batch := range batches {
			var g float64
			for row, id := range batch {
				if int(id) == i/width {
					g += gradientAt(step).At(row*width + i%width)
				}
			}
			p.w -= o["learning_rate"] * o["weight_decay"] * p.w
			rules[name](&p, g, float64(step+1), o)
			if step == 0 {
				p.average = p.w
			}
			p.average = o["ema_momentum"]*p.average + (1-o["ema_momentum"])*p.w
		}
		want[i] = p.average
	}
	for variable, layer := range map[string]string{
		"embedding/embeddings": "{type: embedding, input_dim: 5, output_dim: 3}", "dense/kernel": "{type: dense, units: 3, use_bias: false}",
	} {
		inputAt := func(step int) *tensor.Tensor {
			if variable != "dense/kernel" {
				return ids(tensor.Shape{4}, batches[step]...)
			}
			oneHot := filled(0, 4, rows)
			for row, id := range batches[step] {
				oneHot.Set(row*rows+int(id), 1)
			}
			return oneHot
		}
		text := optimizerText(name, given)
		onDevices(t, text+"/"+variable, func(t *testing.T, device string) {
			m := prepare(t, config{Job: linearJob(layer, text, ""), X: inputAt(0), Y: gradientAt(0), Device: device, Replicas: 2, Init: values{variable: start}})
			for step := range batches {
				m.StepOn(inputAt(step), gradientAt(step))
			}
			saved, err := m.Weights(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			near(t, variable, saved[variable].Float64s(), want, 1e-5*o["learning_rate"])
		})
	}
}

func TestCenteredRMSPropSurvivesASteadyGradient(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		job := linearJob("{type: dense, units: 32}", "type: rmsprop, centered: true, rho: 0.5", "")
		m := prepare(t, config{Job: job, X: floats(1, 1), Y: noise(1, 100, 200, 1, 32), Device: device})
		for range 40 {
			m.Step()
		}
		if _, err := m.Weights(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
