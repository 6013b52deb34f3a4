package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

type weights = map[*strategies.Variable]*graph.Value

var training = strategies.Mode{Training: true}

func variablesOf(s *model.TrainingStep, layers ...string) []*strategies.Variable {
	return slices.DeleteFunc(s.Trainable(), func(v *strategies.Variable) bool {
		layer, _, _ := strings.Cut(v.Name, "/")
		return !slices.Contains(layers, layer)
	})
}

// doubled stands twice its value in for each variable of a layer.
func doubled(s *model.TrainingStep, layer string) weights {
	standIns := weights{}
	for _, v := range variablesOf(s, layer) {
		value, _ := s.Tracer.NewPass(trace.Mode{}).Read(v) // a mirrored variable can always be read
		standIns[v] = s.Tracer.Scale(value, 2)
	}
	return standIns
}

// descend updates some layers under an optimizer of that name.
func descend(s *model.TrainingStep, objective *model.Objective, name string, layers ...string) error {
	gradients, err := s.Gradients(objective, variablesOf(s, layers...))
	if err != nil {
		return err
	}
	optimizer := s.Optimizer()
	optimizer.Name = name
	return s.Update(optimizer, gradients)
}

func summariesOf(step model.Step) map[string]float64 {
	values := map[string]float64{}
	for _, summary := range step.Summaries {
		values[summary.Name] = summary.Value
	}
	return values
}

func stateOf(m *modeltest.Model) map[string][][]float64 {
	state := map[string][][]float64{}
	for _, v := range m.Variables() {
		if v.Role != strategies.RoleTransient {
			state[v.Name] = m.Copies(v.Name)
		}
	}
	return state
}

func counting(rows, width int) *tensor.Tensor {
	x := tensor.New(tensor.Float32, tensor.Shape{rows, width})
	for i := range x.Shape.Size() {
		x.Set(i, float64(1+i*7%11)/8)
	}
	return x
}

// compareCalls calls the model three times, and reports how far the later outputs are from twice the first.
func compareCalls(s *model.TrainingStep) (*model.Objective, error) {
	t, dropped := s.Tracer, job.Ref{Layer: "dropout"}
	first, err := s.Call(training)
	if err != nil {
		return nil, err
	}
	for stream := range 2 {
		other, err := s.Call(strategies.Mode{Training: true, Weights: doubled(s, "times"), DiscardWrites: true, Stream: stream})
		if err != nil {
			return nil, err
		}
		distance := t.Sum(t.Op("abs", t.Sub(other.Values[dropped], t.Scale(first.Values[dropped], 2))))
		first.Summaries = append(first.Summaries, trace.Summary{Name: fmt.Sprint("stream ", stream), Share: distance})
	}
	return first, descend(s, first, trace.LoneOptimizer, "times", "batch_norm")
}

func TestEachCallHasItsOwnWeightsWritesAndRandomStream(t *testing.T) {
	x := counting(6, 16)
	config := probe(t, "times, {type: dropout, rate: 0.5}, batch_norm", "adam", x, x)
	for _, config.Device = range modeltest.Devices {
		for config.Replicas = 1; config.Replicas <= 3; config.Replicas++ {
			config.Method = nil
			plain := modeltest.New(t, config)
			config.Method = compareCalls
			thrice := modeltest.New(t, config)
			got := thrice.Step()
			distances := summariesOf(got)
			if distances["stream 0"] != 0 || distances["stream 1"] < 10 {
				t.Errorf("twice the weights are this far from twice the output: %v", distances)
			}
			// The further calls leave the first its random numbers, and do not move the statistics.
			modeltest.Near(t, "the loss", []float64{got.Loss}, []float64{plain.Step().Loss}, rounding)
			for _, name := range plain.Names() {
				modeltest.Near(t, name, thrice.Value(name), plain.Value(name), rounding)
			}
		}
	}
}

// alternate trains the layer a, and then b on a second call with other weights and another random stream.
// The second gradient is NaN if x has a 0, and the first is not.
func alternate(s *model.TrainingStep) (*model.Objective, error) {
	t := s.Tracer
	first, err := s.Call(training)
	if err != nil {
		return nil, err
	}
	if err := descend(s, first, "first", "a"); err != nil {
		return nil, err
	}
	second, err := s.Call(strategies.Mode{Training: true, Weights: doubled(s, "a"), Stream: 1})
	if err != nil {
		return nil, err
	}
	terms, err := s.Gradients(second, variablesOf(s, "b"))
	if err != nil {
		return nil, err
	}
	x := second.Values[job.Input("x")]
	poison := t.Sum(t.Scale(t.Div(t.Like(x, 1), x), 0))
	for i := range terms[0].Gradients {
		gradient := &terms[0].Gradients[i]
		gradient.Dense = t.Add(gradient.Dense, poison)
	}
	optimizer := s.Optimizer()
	optimizer.Name = "second"
	return first, s.Update(optimizer, terms)
}

func TestALaterUpdateSeesAnEarlierOneAndHasItsOwnSlots(t *testing.T) {
	config := probe(t, "{type: times, name: a}, {type: times, name: b}", "{type: sgd, learning_rate: 1, momentum: 0.5}",
		floats(3, 1, 1, 1), floats(3, 0.25, 0.25, 0.25))
	config.Method = alternate
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "a/w", 1-0.25)
		expect(t, m, "b/w", 1-0.25*2*0.75)
		expect(t, m, "a/w:first:velocity", 0.25)
		expect(t, m, "b/w:second:velocity", 0.25*2*0.75)
	})
}

func TestAnOverflowInTheSecondUpdateUndoesBoth(t *testing.T) {
	const layers = "{type: dense, name: a, units: 3}, batch_norm, {type: dropout, rate: 0.25}, {type: dense, name: b, units: 2}"
	clean, poisoned := counting(6, 4), counting(6, 4)
	poisoned.Set(21, 0)
	y := counting(6, 2)
	for i := range y.Shape.Size() {
		y.Set(i, y.At(i)/64)
	}
	for _, device := range []string{"reference", "cpu", "pjrt"} {
		for _, c := range []struct{ replicas, batches int }{{1, 1}, {3, 1}, {2, 2}} {
			t.Run(fmt.Sprint(device, c), func(t *testing.T) {
				config := probe(t, layers, fmt.Sprintf("adam\ntrain: {precision: mixed_float16, accumulate: %d}", c.batches), clean, y)
				config.Device, config.Replicas, config.Method = device, c.replicas, alternate
				m := modeltest.New(t, config)
				// Only the step's first batch can overflow.
				stepOn := func(x *tensor.Tensor) model.Step {
					step := m.StepOn(x, y)
					for !m.BetweenSteps() {
						step = m.StepOn(clean, y)
					}
					return step
				}
				start := stateOf(m)
				if step := stepOn(clean); !step.Updated {
					t.Fatalf("a clean step gave %+v", step)
				}
				before := stateOf(m)
				for _, name := range []string{"a/kernel", "a/kernel:first:m", "b/kernel", "b/kernel:second:m", "batch_norm/moving_mean"} {
					if before[name] == nil || slices.Equal(before[name][0], start[name][0]) {
						t.Errorf("a clean step left %s at %v", name, before[name])
					}
				}

				step := stepOn(poisoned)
				if !step.Skipped || step.Step != 1 || m.State().LossScale != step.LossScale/2 {
					t.Errorf("the step that overflowed gave %+v and left %+v", step, m.State())
				}
				for name, copies := range stateOf(m) {
					if !slices.EqualFunc(copies, before[name], slices.Equal) {
						t.Errorf("%s went from %v to %v", name, before[name], copies)
					}
				}
				if step := stepOn(clean); !step.Updated || slices.Equal(m.Value("a/kernel"), before["a/kernel"][0]) {
					t.Errorf("the step after it gave %+v", step)
				}
			})
		}
	}
}

func TestMistakesOfAMethodAreRefused(t *testing.T) {
	x := floats(2, 1, 2)
	for want, method := range map[string]model.Method{
		`what stands in for variable "times/w" must be a mirrored float32[]`: func(s *model.TrainingStep) (*model.Objective, error) {
			first, _ := s.Call(training)
			return s.Call(strategies.Mode{Weights: weights{s.Trainable()[0]: first.Values[job.Input("x")]}})
		},
		`the optimizers sgd and other are both called "optimizer", so they would share their slots; name them apart`: func(
			s *model.TrainingStep,
		) (*model.Objective, error) {
			objective, _ := s.Call(training)
			_ = descend(s, objective, trace.LoneOptimizer, "times")
			other := s.Optimizer()
			other.Component.Name = "other"
			return objective, s.Update(other, nil)
		},
	} {
		config := probe(t, "times", plainSGD, x, x)
		config.Method = method
		expectRefusal(t, config, want)
	}
}
