package examples_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func evaluate(t *testing.T, path string, overrides ...host.Override) *host.Evaluation {
	t.Helper()
	job, err := host.LoadJob(path, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return result.Test
}

func TestClassification(t *testing.T) {
	if test := evaluate(t, "tables/classification.yaml"); !(test.Accuracy > 0.85) || !math.IsNaN(test.MeanAbsoluteError) {
		t.Errorf("got %+v", test)
	}
}

func TestRegression(t *testing.T) {
	if test := evaluate(t, "tables/regression.yaml"); !(test.MeanAbsoluteError < 50) || !math.IsNaN(test.Accuracy) {
		t.Errorf("got %+v", test)
	}
}

func TestTransformerBeatsBigrams(t *testing.T) {
	tooltest.NeedThorough(t)
	module := filepath.Join(t.TempDir(), "attention.wasm")
	tooltest.Check(t, pluginbuild.Build(t.Context(), "plugins/attention", module))
	content, err := os.ReadFile("text/license.txt")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(string(content), "\r\n", "\n")
	const window, characters = 16, 76
	cut := len(text) - int(math.Round(0.1*float64(len(text))))
	tail := text[cut:][:(len(text)-cut-1)/window*window+1]
	bigrams := math.Inf(1)
	for _, smoothing := range []float64{1, 0.3, 0.1, 0.03, 0.01} {
		bigrams = min(bigrams, bigramLoss(text[:cut], tail, characters, smoothing))
	}
	loss := evaluate(t, "text/transformer.yaml", host.SetValue("test", "plugins", module)).Loss
	if t.Logf("the test loss is %.3f, and that of bigrams %.3f", loss, bigrams); !(loss < bigrams) {
		t.Fail()
	}
}

// bigramLoss adds smoothing to the count of every pair. The texts are ASCII.
func bigramLoss(train, test string, characters, smoothing float64) (loss float64) {
	pairs, firsts := map[string]float64{}, map[byte]float64{}
	for i := range len(train) - 1 {
		pairs[train[i:i+2]]++
		firsts[train[i]]++
	}
	for i := range len(test) - 1 {
		loss -= math.Log((pairs[test[i:i+2]] + smoothing) / (firsts[test[i]] + smoothing*characters))
	}
	return loss / float64(len(test)-1)
}
