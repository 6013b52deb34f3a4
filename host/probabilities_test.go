package host_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestProbabilitiesAreThoseOfTheLoss(t *testing.T) {
	t.Parallel()
	softmax := func(logits []float32, i int) float64 {
		total := 0.0
		for _, logit := range logits {
			total += math.Exp(float64(logit))
		}
		return math.Exp(float64(logits[i])) / total
	}
	sigmoid := func(logits []float32, i int) float64 { return 1 / (1 + math.Exp(-float64(logits[i]))) }
	source := table(t, "size,pet,ok,p,q", 12, func(row int) string {
		return fmt.Sprintf("%d,%s,%s,%d,%d", row-6, []string{"cat", "dog", "eel"}[row%3], []string{"no", "yes"}[row%2], row/6, row/3%2)
	})
	plugins := testLayers(t)
	for name, c := range map[string]struct {
		label, loss, last, header string
		units                     int
		want                      func(logits []float32, i int) float64
	}{
		"softmax":           {"pet", "softmax_cross_entropy", "", "class,y_cat,y_dog,y_eel", 3, softmax},
		"ends in a softmax": {"pet", "softmax_cross_entropy", ", own_softmax", "class,y_cat,y_dog,y_eel", 3, softmax},
		"softmax under mse": {"pet", "mse", ", own_softmax", "class,y_cat,y_dog,y_eel", 3, softmax},
		"sigmoid":           {"ok", "sigmoid_cross_entropy", "", "class,y_yes", 1, sigmoid},
		"ends in a sigmoid": {"ok", "sigmoid_cross_entropy", ", sigmoid", "class,y_yes", 1, sigmoid},
		"several labels":    {"[p, q]", "sigmoid_cross_entropy", "", "class,y_p,y_q", 2, sigmoid},
	} {
		layers := fmt.Sprintf(`model=[{type: dense, name: logits, units: %d, inputs: ["input:size"]}%s]`, c.units, c.last)
		sets := []string{"data.label=" + c.label, "loss=" + c.loss, layers}
		if strings.Contains(c.last, "own_softmax") {
			sets = append(sets, plugins)
		}
		dir := train(t, source, sets...).Dir
		layer, _ := openWith(t, dir, host.OpenOptions{Outputs: []string{"logits"}})
		logits, err := layer.Predict(t.Context(), []float32{-6})
		tooltest.Check(t, err)
		model, _ := openWith(t, dir, host.OpenOptions{Probabilities: true})
		got, err := model.Predict(t.Context(), []float32{-6})
		tooltest.Check(t, err)
		for i := range logits {
			if math.Abs(float64(got[i])-c.want(logits, i)) > 1e-6 {
				t.Errorf("%s: the logits %v gave %v", name, logits, got)
			}
		}

		arrays, cells := filepath.Join(t.TempDir(), "p.safetensors"), filepath.Join(t.TempDir(), "p.csv")
		for _, path := range []string{arrays, cells} {
			_, err = model.PredictFile(t.Context(), source, path)
			tooltest.Check(t, err)
		}
		if first := tensor.View[float32](read(t, arrays)["y"].Data)[:c.units]; !slices.EqualFunc(first, got, isNear) {
			t.Errorf("%s: the file has %v, want %v", name, first, got)
		}
		if header, _, _ := strings.Cut(string(readFile(t, filepath.Dir(cells), "p.csv")), "\n"); header != c.header {
			t.Errorf("%s: the header is %s, want %s", name, header, c.header)
		}
	}
}

func isNear(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-6 }

func TestWhatHasNoProbabilities(t *testing.T) {
	t.Parallel()
	source := table(t, "size,price,pet", 12, func(row int) string { return fmt.Sprintf("%d,%d.5,%c", row, row*row, 'a'+row%3) })
	for want, c := range map[string]struct{ sets, outputs []string }{
		"is a regression":       {sets: []string{"data.label=price", "loss=mse", "model=[{type: dense, units: 1}]"}},
		"are only scores":       {sets: []string{"loss=mse"}},
		`layer "h" with labels`: {sets: []string{"model=[{type: sigmoid, name: h}, {type: dense, units: 3}]"}, outputs: []string{"h"}},
	} {
		_, err := host.Open(t.Context(), train(t, source, c.sets...).Dir, host.OpenOptions{Probabilities: true, Outputs: c.outputs})
		wantJobError(t, err, "--probabilities", want)
	}
}
