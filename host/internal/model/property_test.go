package model_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The defaults make the test quick and repeatable. The flags still override them.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

const (
	vocabulary = 6
	classes    = 3
)

// The layers are smooth and the epsilons large, so that no step magnifies a rounding error.
var (
	rowLayers = []string{
		"dense, units: 4", "dense, units: 3, partitions: 2, kernel_regularizer: {l2: 0.1}", "dense, units: 5, trainable: false", "tanh", "gelu", "sigmoid",
		"layer_norm, epsilon: 0.5", "batch_norm, synchronized: true, epsilon: 0.5, momentum: 0.5", "center", "times", "regularized",
	}
	optimizers = []string{
		"sgd", "sgd, momentum: 0.9, nesterov: true", "adam, epsilon: 0.1", "adamw, epsilon: 0.1, amsgrad: true",
		"rmsprop, epsilon: 0.1, centered: true", "adagrad", "adadelta, epsilon: 0.1",
	}
	clipping = []string{"", ", clipvalue: 0.1", ", clipnorm: 0.2", ", global_clipnorm: 0.3"}
)

// drawJob returns a job's text and the type of one row of its input.
func drawJob(t *rapid.T) (string, tensor.Type) {
	var layers []string
	var row tensor.Type
	switch rapid.IntRange(0, 2).Draw(t, "input") {
	case 0:
		row = tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{3}}
	case 1:
		row = tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{4, 4, 2}}
		layers = []string{"conv2d, filters: 2, kernel_size: 3, padding: same", "avg_pool2d, pool_size: 2", "flatten"}
	default:
		row = tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{2}}
		layers = []string{fmt.Sprintf("embedding, input_dim: %d, output_dim: 2, partitions: 4", vocabulary), "flatten"}
	}
	layers = append(layers, rapid.SliceOfN(rapid.SampledFrom(rowLayers), 0, 4).Draw(t, "layers")...)
	return fmt.Sprintf("model: [{type: %s}]\nloss: {type: softmax_cross_entropy, reduction: %s}\noptimizer: {learning_rate: 0.05, type: %s%s}\ntrain: {accumulate: %d}",
		strings.Join(append(layers, fmt.Sprint("dense, units: ", classes)), "}, {type: "),
		rapid.SampledFrom([]string{"mean", "sum"}).Draw(t, "reduction"), rapid.SampledFrom(optimizers).Draw(t, "optimizer"),
		rapid.SampledFrom(clipping).Draw(t, "clipping"), rapid.IntRange(1, 2).Draw(t, "accumulate")), row
}

func randomBatch(random *rand.Rand, row tensor.Type, rows int) (x, y *tensor.Tensor) {
	x, y = tensor.New(row.DType, append(tensor.Shape{rows}, row.Shape...)), tensor.New(tensor.Int32, tensor.Shape{rows})
	for i := range x.Shape.Size() {
		if x.Set(i, random.NormFloat64()); row.DType.IsInt() {
			x.Set(i, float64(random.IntN(vocabulary)))
		}
	}
	for i := range rows {
		y.Set(i, float64(random.IntN(classes)))
	}
	return x, y
}

// example sends a harness's failures to rapid, which shrinks them, and cleans up after each example.
type example struct {
	testing.TB
	t *rapid.T
}

func (e example) Errorf(format string, args ...any) { e.t.Errorf(format, args...) }
func (e example) Fatal(args ...any)                 { e.t.Fatal(args...) }
func (e example) Cleanup(f func())                  { e.t.Cleanup(f) }

func TestReplicasDoNotChangeTheWeights(t *testing.T) {
	t.Parallel()
	modules := []*modeltest.Module{modeltest.Build(t, "testdata/probe")}
	rapid.Check(t, func(r *rapid.T) {
		t := example{t, r}
		job, row := drawJob(r)
		rows := rapid.IntRange(1, 20).Draw(r, "rows")
		sizes := []int{rows, rapid.IntRange(1, rows).Draw(r, "short rows")}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 0))
		config := modeltest.Config{Job: job, Modules: modules}
		config.X, config.Y = randomBatch(random, row, rows)
		models := []*modeltest.Model{modeltest.New(t, config)}
		for _, config.Strategy = range []string{"mirrored", "central_storage"} {
			config.Device, config.Replicas = rapid.SampledFrom(modeltest.Devices).Draw(r, "device"), rapid.IntRange(1, 8).Draw(r, "replicas")
			models = append(models, modeltest.New(t, config))
		}
		for batch := range 4 {
			x, y := randomBatch(random, row, sizes[batch%2])
			want := models[0].StepOn(x, y).Loss
			for _, m := range models[1:] {
				modeltest.Near(t, m.Strategy.Name()+" loss", []float64{m.StepOn(x, y).Loss}, []float64{want}, rounding)
			}
		}
		for _, name := range models[0].Names() {
			for _, m := range models[1:] {
				if m.Variable(name).Role != "transient" {
					modeltest.Near(t, m.Strategy.Name()+" "+name, m.Value(name), models[0].Value(name), rounding)
				}
			}
		}
	})
}
