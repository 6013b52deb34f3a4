package examples_test

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/conformance"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestTheGANLearnsARing(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	module := buildPlugin(t, "plugins/gan")
	train := func(t *testing.T, sets ...string) (host.Result, error) {
		overrides := []host.Override{host.AddPlugin(module)}
		for _, set := range sets {
			overrides = append(overrides, host.Set(set))
		}
		job, err := host.LoadJob("plugins/gan/ring.yaml", overrides...)
		tooltest.Check(t, err)
		return host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Threads: 1})
	}
	t.Run("conformance", func(t *testing.T) { conformance.Test(t, module, conformance.Options{}) })
	for name, replicas := range map[string]string{"one replica": "1", "three replicas": "3"} {
		t.Run(name, func(t *testing.T) {
			result, err := train(t, "strategy.replicas="+replicas)
			tooltest.Check(t, err)
			checkRing(t, result.Dir)
		})
	}
	t.Run("no loss to evaluate", func(t *testing.T) {
		result, err := train(t, "train.steps=5", "data.validation_split=0.25")
		if err != nil || !result.Test.NoLoss {
			t.Errorf("the evaluation is %+v, with error %v", result.Test, err)
		}
		_, err = train(t, "train.early_stopping={patience: 1}", "data.validation_split=0.25")
		if _, ok := errors.AsType[*host.JobError](err); !ok || !strings.Contains(err.Error(), "needs a score to watch") {
			t.Errorf("early stopping gave %v", err)
		}
	})
	t.Run("export without a loss", func(t *testing.T) {
		result, err := train(t, "train.steps=1", "model.0={type: dense, units: 4}")
		tooltest.Check(t, err)
		model, err := host.Open(t.Context(), result.Dir, host.OpenOptions{})
		tooltest.Check(t, err)
		defer model.Close()
		tooltest.Check(t, model.Export(t.Context(), filepath.Join(t.TempDir(), "model.onnx"), host.ExportOptions{}))
	})
}

// checkRing holds a run to what ring.yaml states.
func checkRing(t *testing.T, run string) {
	const samples = 2000
	model, err := host.Open(t.Context(), run, host.OpenOptions{})
	tooltest.Check(t, err)
	defer model.Close()
	points, err := model.Predict(t.Context(), make([]float32, 2*samples))
	tooltest.Check(t, err)
	near, eighths := 0, make([]int, 8)
	for point := range slices.Chunk(points, 2) {
		x, y := float64(point[0]), float64(point[1])
		if math.Abs(math.Hypot(x, y)-1) < 0.2 {
			near++
		}
		eighths[int(4*(math.Atan2(y, x)/math.Pi+1))%8]++
	}
	t.Logf("of %d samples, %d are near the circle, and its eighths have %v", samples, near, eighths)
	if near <= samples*90/100 || slices.Min(eighths) <= samples*5/100 {
		t.Fail()
	}
}
