package examples_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestTheSequenceManualsJob(t *testing.T) {
	page, err := os.ReadFile("../docs/sequences.md")
	tooltest.Check(t, err)
	dir := t.TempDir()
	inDir := strings.NewReplacer(`"rows.npz"`, `r"`+filepath.Join(dir, "rows.npz")+`"`)
	save := func(language, name string) string {
		block := regexp.MustCompile("(?s)```" + language + "\r?\n(.*?)```").FindSubmatch(page)[1]
		path := filepath.Join(dir, name)
		tooltest.Check(t, os.WriteFile(path, []byte(inDir.Replace(string(block))), 0o600))
		return path
	}
	tooltest.NeedPython(t, "numpy").Run(t, save("python", "rows.py"))
	scores, model := trainAndOpen(t, save("yaml", "job.yaml"))
	if !(scores.Accuracy > 0.95) {
		t.Errorf("the accuracy is %v", scores.Accuracy)
	}

	rows := []float64{7, 1, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 9, 9, 4, 5, 1, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	inputs := map[string]*tensor.Tensor{"x": tensor.FromFloat64s(tensor.Int32, tensor.Shape{3, 12}, rows)}
	source := filepath.Join(dir, "x.safetensors")
	tooltest.Check(t, safetensors.Write(source, inputs))
	expectONNXAgrees(t, model, source, inputs)
}
