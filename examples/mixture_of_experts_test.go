package examples_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestMixtureOfExpertsLearnsWithAnEvenLoad(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	job, err := host.LoadJob("plugins/mixture-of-experts/shapes.yaml", host.AddPlugin(buildPlugin(t, "plugins/mixture-of-experts")))
	tooltest.Check(t, err)
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})
	tooltest.Check(t, err)

	var shares []float64
	for line := range bytes.Lines(fileContent(t, result.Dir, "metrics.jsonl")) {
		var record struct {
			Busiest *float64 `json:"mixture/busiest"`
		}
		tooltest.Check(t, json.Unmarshal(line, &record))
		if record.Busiest != nil {
			shares = append(shares, *record.Busiest)
		}
	}
	const lastSteps = 50
	busiest := 0.0
	for _, share := range shares[len(shares)-lastSteps:] {
		busiest += share / lastSteps
	}
	if !(result.Test.Accuracy > 0.98 && busiest < 0.16) {
		t.Errorf("the accuracy is %.3f, and the busiest expert gets %.3f of the tokens", result.Test.Accuracy, busiest)
	}
}
