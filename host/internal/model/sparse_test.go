package model_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

const table = "{name: e, type: embedding, input_dim: 4, output_dim: 1, embeddings_initializer: zeros}"

func ids(values ...float64) *tensor.Tensor {
	return tensor.FromFloat64s(tensor.Int32, tensor.Shape{len(values)}, values)
}

func TestRepeatedIndicesAreMergedBeforeTheUpdate(t *testing.T) {
	config := probe(t, table, "{type: adagrad, learning_rate: 1, initial_accumulator_value: 0}", ids(0, 0), floats(2, 2, 2))
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "e/embeddings:accumulator", 4, 0, 0, 0)
		expect(t, m, "e/embeddings", -1, 0, 0, 0)
	})
}

func TestSparseGradientsAccumulateAndClip(t *testing.T) {
	// The two batches' rows add up to [0, 8, 0, 20] and [0, 7, 0, 0], and the mean of those five has norm 5.
	for options, want := range map[string][]float64{
		"": {0, -3, 0, -4}, ", clipvalue: 3.5": {0, -3, 0, -3.5}, ", clipnorm: 1": {0, -0.6, 0, -0.8},
		", global_clipnorm: 2.5": {0, -1.5, 0, -2}, ", momentum: 0.5": {0, -3, 0, -4},
	} {
		config := probe(t, table, "{type: sgd, learning_rate: 1"+options+"}\ntrain: {accumulate: 2}", ids(3, 1, 3, 3), floats(4, 4, 8, 8, 8))
		everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
			m.Step()
			expect(t, m, "e/embeddings", 0, 0, 0, 0)
			m.StepOn(ids(1), floats(1, 7))
			expect(t, m, "e/embeddings", want...)
		})
	}
}

func TestTiedTables(t *testing.T) {
	const twice = table + ", {name: f, type: embedding, input_dim: 4, output_dim: 1, inputs: [input], host: {tie: {embeddings: e/embeddings}}}, " +
		"{type: add, inputs: [e, f]}"
	everywhere(t, probe(t, twice, "{type: adagrad, learning_rate: 1, initial_accumulator_value: 0}", ids(2, 0), floats(2, 1, 3)),
		func(t *testing.T, m *modeltest.Model) {
			m.Step()
			expect(t, m, "e/embeddings:accumulator", 9, 0, 1, 0)
		})
	// The output projection makes the gradient dense: y * E[1], and y . E in row 1.
	config := probe(t, table+", {type: dense, units: 4, use_bias: false, host: {tie: {kernel: {variable: e/embeddings, transpose: true}}}}",
		plainSGD, ids(1), floats(1, 1, 0, 0, 2))
	config.Init = map[string][]float64{"e/embeddings": {1, 2, 3, 4}}
	everywhere(t, config, func(t *testing.T, m *modeltest.Model) {
		m.Step()
		expect(t, m, "e/embeddings", 1-2, 2-9, 3, 0)
	})
}

func largeTable(rows int, optimizer string) modeltest.Config {
	const batch, width = 255, 16
	x := tensor.New(tensor.Int32, tensor.Shape{batch})
	for i := range batch {
		x.Set(i, float64(i*7919%rows))
	}
	return modeltest.Config{
		Job: fmt.Sprintf("model: [{type: embedding, input_dim: %d, output_dim: %d}]\nloss: mse\noptimizer: %s", rows, width, optimizer),
		X:   x, Y: tensor.New(tensor.Float32, tensor.Shape{batch, width}), Device: "cpu",
	}
}

// A scatter has the table's shape but works in place, unless the plan copies the table, which is a kernel too.
func TestNoKernelWalksTheTable(t *testing.T) {
	const rows = 1 << 20
	for optimizer, wantSparse := range map[string]bool{
		"sgd": true, "adagrad": true, "{type: adagrad, global_clipnorm: 1}\ntrain: {accumulate: 2}": true,
		"adagrad\ntrain: {precision: mixed_float16}": true, "sgd\ntrain: {precision: mixed_bfloat16}": true, "adam": false,
	} {
		config := largeTable(rows, optimizer)
		for _, config.Replicas = range []int{1, 2} {
			m := modeltest.New(t, config)
			program, err := m.TrainingProgram(t.Context(), m.Batch(config.X, config.Y).Signature())
			if err != nil {
				t.Fatal(err)
			}
			plan := program.Plan()
			var walks []string
			for _, kernel := range plan.Kernels {
				if kernel.Shape.Size() >= rows && !slices.Equal(kernel.Ops, []string{"scatter"}) {
					walks = append(walks, fmt.Sprint(kernel.Name, kernel.Ops))
				}
			}
			if memory := plan.ActivationBytes + plan.ScratchBytes; (walks == nil && memory < rows) != wantSparse {
				t.Errorf("%s on %d replicas plans %d bytes, and walks the table in %q", optimizer, config.Replicas, memory, walks)
			}
		}
	}
}

func BenchmarkSparseStep(b *testing.B) {
	for _, optimizer := range []string{"sgd", "adagrad"} {
		for _, rows := range []int{1e3, 1e5, 1e6} {
			b.Run(fmt.Sprintf("%s/rows=%d", optimizer, rows), func(b *testing.B) {
				m := modeltest.New(b, largeTable(rows, optimizer))
				m.Step()
				for b.Loop() {
					if math.IsNaN(m.Step().Loss) {
						b.Fatal("the loss is NaN")
					}
				}
			})
		}
	}
}
