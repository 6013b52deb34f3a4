package stock_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

var halves = map[string]tensor.DType{"mixed_float16": tensor.Float16, "mixed_bfloat16": tensor.BFloat16}

func fitsIn(dtype tensor.DType, elements []float64) bool {
	return !slices.ContainsFunc(elements, func(x float64) bool { return dtype.Convert(x) != x })
}

func TestLayersPassOn16BitValues(t *testing.T) {
	for precision, half := range halves {
		for _, layer := range []string{
			"{type: dense, units: 3}", "{type: conv2d, filters: 3, kernel_size: 3, padding: same}",
			"{type: avg_pool2d, pool_size: 3, strides: 1, padding: same}", "{type: dropout, rate: 0.1}",
			"batch_norm", "{type: batch_norm, fused: false}", "{type: batch_norm, renorm: true}", "{type: batch_norm, trainable: false}",
			"layer_norm", "gelu", "tanh", "sigmoid",
		} {
			onDevices(t, precision+"/"+layer, func(t *testing.T, device string) {
				c := config{Job: tapped(layer, precision), X: noise(1, -2, 2, 2, 4, 4, 3), Y: noise(2, -0.01, 0.01, 2, 4, 4, 3), Device: device}
				got := pass(t, c)
				c.Job = tapped(layer, "float32")
				wide := pass(t, c)
				scaled := slices.Clone(got.dx)
				for i := range scaled {
					scaled[i] *= max(got.State().LossScale, 1)
				}
				if !fitsIn(half, got.y) || !fitsIn(half, scaled) || fitsIn(half, wide.y) {
					t.Errorf("only mixed precision should round to %v:\ny %v\ndx %v", half, got.y, scaled)
				}
				near(t, "y", got.y, wide.y, 0.03)
				near(t, "dx", got.dx, wide.dx, 0.002)
			})
		}
	}
}

// The cpu device fuses these layers into one loop, which must still round after each.
func TestRoundingBetweenFusedLayers(t *testing.T) {
	for precision, half := range halves {
		onDevices(t, precision, func(t *testing.T, device string) {
			x := noise(1, -2, 2, 2, 32)
			want := x.Float64s()
			for i := range want {
				sum := half.Convert(half.Convert(want[i]) + half.Convert(max(want[i], 0))*2)
				want[i] = half.Convert(sum + half.Convert(want[i]))
			}
			layers := "{type: relu, name: r}, {type: add, name: a, inputs: [r, r]}, {type: add, name: b, inputs: [a, in]}, {type: add, inputs: [b, in]}"
			near(t, "y", pass(t, config{Job: tapped(layers, precision), X: x, Y: filled(0, 2, 32), Device: device}).y, want, 0)
		})
	}
}

func TestSumsAndStateKeep32Bits(t *testing.T) {
	const tiny = 1.0 / (1 << 13)
	for precision := range halves {
		onDevices(t, precision, func(t *testing.T, device string) {
			sum := pass(t, config{
				Job: tapped("{type: dense, units: 1, kernel_initializer: ones}", precision), X: filled(1, 1, 4096), Y: filled(0, 1, 1), Device: device,
			})
			near(t, "a sum of 4096 ones", sum.y, []float64{4096}, 0)

			mean := pass(t, config{Job: tapped("global_avg_pool2d", precision), X: filled(49152, 1, 32, 32, 1), Y: filled(0, 1, 1), Device: device})
			near(t, "a mean of large values", mean.y, []float64{49152}, 0)

			norm := pass(t, config{Job: tapped(batchNorm("momentum: 0"), precision), X: floats(2, 1, tiny), Y: filled(0, 2, 1), Device: device})
			near(t, "the moving mean", norm.Value("bn/moving_mean"), []float64{(1 + tiny) / 2}, 0)

			layer := "{type: dense, units: 1, use_bias: false, kernel_initializer: 2}"
			m := prepare(t, config{Job: linearJob(layer, "type: plain", "accumulate: 2, precision: "+precision), X: floats(1, 1), Y: floats(1, 1), Device: device})
			m.Step()
			m.StepOn(floats(1, 1), floats(1, tiny))
			near(t, "the weight", m.Value("dense/kernel"), []float64{2 - (1 + tiny)}, 0)
		})
	}
}

func scaledModel(t *testing.T, device, precision string) *modeltest.Model {
	job := linearJob("{type: dense, units: 1, use_bias: false, kernel_initializer: 0}", "type: plain, learning_rate: 0.0009765625", "precision: "+precision)
	return prepare(t, config{Job: job, X: floats(2, 1, 1), Y: floats(2, 0.25, 0.25), Device: device, Replicas: 2})
}

func TestLossScaleHalvesToItsFloor(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		m, x := scaledModel(t, device, "mixed_float16"), floats(2, 1, 1)
		for scale := 32768.0; scale > 1; scale /= 2 {
			bad := math.Inf(1)
			if scale < 1024 {
				bad = math.NaN()
			}
			step := m.StepOn(x, floats(2, 1, bad))
			if !step.Skipped || step.Updated || step.NonFinite || step.Step != 0 ||
				step.LossScale != scale || m.State().LossScale != scale/2 {
				t.Fatalf("at scale %v: %+v, and then %+v", scale, step, m.State())
			}
			near(t, "the replicas' weights", slices.Concat(m.Copies("dense/kernel")...), []float64{0, 0}, 0)
		}
		if step := m.StepOn(x, floats(2, 1, math.NaN())); !step.NonFinite || step.Updated {
			t.Errorf("at the floor: %+v", step)
		}
	})
}

func TestLossScaleGrowsAfterACalmStretch(t *testing.T) {
	onDevices(t, "", func(t *testing.T, device string) {
		m := scaledModel(t, device, "mixed_float16")
		m.Step()
		m.StepOn(floats(2, 1, 1), floats(2, 2, 0)) // 2 * 2^15 is beyond float16
		for i := range 2000 {
			if step := m.Step(); step.LossScale != 1<<14 {
				t.Fatalf("calm step %d: %+v", i, step)
			}
		}
		if step := m.Step(); step.LossScale != 1<<15 || step.Step != 2002 {
			t.Errorf("after 2000 calm steps: %+v", step)
		}
		near(t, "the weight", m.Value("dense/kernel"), []float64{-2002 * 0.5 / 1024}, 0)
	})
}

func TestOnlyFloat16ScalesTheLoss(t *testing.T) {
	const underflows = 1.0 / (1 << 30)
	for precision, scale := range map[string]float64{"mixed_float16": 1 << 15, "mixed_bfloat16": 0, "float32": 0} {
		onDevices(t, precision, func(t *testing.T, device string) {
			m := scaledModel(t, device, precision)
			if step := m.StepOn(floats(2, 1, 1), floats(2, underflows, 0)); step.LossScale != scale {
				t.Errorf("got %+v, want loss scale %v", step, scale)
			}
			near(t, "the weight", m.Value("dense/kernel"), []float64{-underflows / 1024}, 0)
		})
	}
}

// lastingState returns every replica's copy of all that outlives a step.
func lastingState(m *modeltest.Model) values {
	state := values{"global_step": {float64(m.State().Step)}}
	for _, v := range m.Variables() {
		if v.Role != strategies.RoleTransient {
			state[v.Name] = slices.Concat(m.Copies(v.Name)...)
		}
	}
	return state
}

func TestASkipIsAllOrNothing(t *testing.T) {
	const layers = "{type: embedding, input_dim: 5, output_dim: 3, embeddings_initializer: {type: normal, stddev: 1}}, " +
		"{type: batch_norm, renorm: true}, tanh, batch_norm, {type: dense, units: 2}"
	for _, optimizer := range []string{"adam, amsgrad: true, use_ema: true", "adagrad, use_ema: true, global_clipnorm: 1", "plain, clipvalue: 0.01"} {
		for _, c := range []struct{ replicas, accumulate, bad int }{{1, 1, 0}, {2, 1, 0}, {2, 3, 0}, {1, 3, 2}} {
			onDevices(t, fmt.Sprintf("%s/%+v", optimizer, c), func(t *testing.T, device string) {
				x, y := ids(tensor.Shape{6}, 0, 1, 4, 4, 2, 0), noise(1, -0.01, 0.01, 6, 2)
				overflowing := y.Clone()
				overflowing.Set(11, 1000)
				job := linearJob(layers, "type: "+optimizer, fmt.Sprint("precision: mixed_float16, accumulate: ", c.accumulate))
				setup := config{Job: job, X: x, Y: y, Device: device, Replicas: c.replicas}
				m, unbroken := prepare(t, setup), prepare(t, setup)
				for range c.accumulate {
					m.Step()
					unbroken.Step()
				}
				before := lastingState(m)
				for batch := range c.accumulate {
					labels := y
					if batch == c.bad {
						labels = overflowing
					}
					if step := m.StepOn(x, labels); step.Updated || step.Skipped != (batch == c.accumulate-1) {
						t.Fatalf("batch %d: %+v", batch, step)
					}
				}
				for name, got := range lastingState(m) {
					near(t, name+" after the skip", got, before[name], 0)
				}
				for range c.accumulate {
					m.Step()
					unbroken.Step()
				}
				got := lastingState(m)
				near(t, "global_step", got["global_step"], []float64{2}, 0)
				for name, want := range lastingState(unbroken) {
					near(t, name+" a step later", got[name], want, 1e-6)
				}
			})
		}
	}
}
