package tooltest

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

//go:embed run_onnx.py
var onnxScript []byte

// ONNXRuntime runs exported models that onnx.checker has passed. It collects the runs, so that Python starts once for all of them.
type ONNXRuntime struct {
	python Python
	dir    string
	runs   [][3]string
	checks []func(ONNXResult)
}

// ONNXResult is what a run gave.
type ONNXResult struct {
	Outputs  map[string]*tensor.Tensor
	Metadata map[string]string
	Err      error
}

// NeedONNXRuntime ends the test if Python or its packages are missing.
func NeedONNXRuntime(t testing.TB) *ONNXRuntime {
	t.Helper()
	return &ONNXRuntime{python: NeedPython(t, "onnx", "onnxruntime", "safetensors"), dir: t.TempDir()}
}

// Add plans a run of the model at path. Finish passes its result to check.
func (r *ONNXRuntime) Add(t testing.TB, path string, inputs map[string]*tensor.Tensor, check func(ONNXResult)) {
	t.Helper()
	stem := filepath.Join(r.dir, fmt.Sprint(len(r.runs)))
	Check(t, safetensors.Write(stem+".in", inputs))
	r.runs, r.checks = append(r.runs, [3]string{path, stem + ".in", stem + ".out"}), append(r.checks, check)
}

// Finish does the planned runs.
func (r *ONNXRuntime) Finish(t testing.TB) {
	t.Helper()
	scriptPath, listPath := filepath.Join(r.dir, "run.py"), filepath.Join(r.dir, "runs.json")
	list, err := json.Marshal(r.runs)
	Check(t, errors.Join(err, os.WriteFile(scriptPath, onnxScript, 0o666), os.WriteFile(listPath, list, 0o666)))
	var failures map[string]string
	Check(t, json.Unmarshal(r.python.Run(t, scriptPath, listPath), &failures))
	for i, run := range r.runs {
		var result ONNXResult
		if failure, failed := failures[run[2]]; failed {
			result.Err = errors.New(failure)
		} else if result.Outputs, result.Err = safetensors.Read(run[2]); result.Err == nil {
			result.Metadata, result.Err = safetensors.ReadMetadata(run[2])
		}
		r.checks[i](result)
	}
}

// Differs returns an error unless the named output is want. An element may be off by tolerance, times its size if that is above 1.
func (r ONNXResult) Differs(name string, want *tensor.Tensor, tolerance float64) error {
	if r.Err != nil {
		return r.Err
	}
	got := r.Outputs[name]
	if !got.Type().Equal(want.Type()) {
		return fmt.Errorf("%s is %v, want %v", name, got.Type(), want.Type())
	}
	for i, w := range want.Float64s() {
		g := got.At(i)
		near := want.DType.IsFloat() && !math.IsInf(w, 0) && math.Abs(g-w) <= tolerance*max(1, math.Abs(w))
		if g != w && !near && !(math.IsNaN(g) && math.IsNaN(w)) {
			return fmt.Errorf("element %d of %s is %v, want %v", i, name, g, w)
		}
	}
	return nil
}
