package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// expectNearLimit runs a command with a limit in MiB. bench/memory.py has more and larger cases.
func expectNearLimit(t *testing.T, limit int, args ...string) {
	t.Helper()
	var output bytes.Buffer
	command := exec.CommandContext(t.Context(), "trainhost", append(args, "--threads", "1", "--max-memory", fmt.Sprint(limit, "MiB"))...)
	command.Stderr = &output
	tooltest.Check(t, command.Start())
	// The peak that wait reports starts at the parent's, so this follows the child's own until it is gone.
	var peak int
	for ; ; time.Sleep(time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid))
		_, field, alive := strings.Cut(string(status), "VmHWM:")
		if !alive {
			break
		}
		kib, _ := strconv.Atoi(strings.Fields(field)[0])
		peak = kib >> 10
	}
	if err := command.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	if allowed := limit*12/10 + 95; peak > allowed {
		t.Errorf("%v peaks at %d MiB, and may take %d", args, peak, allowed)
	}
}

func writeJob(t *testing.T, dir, text string) string {
	path := filepath.Join(dir, "job.yaml")
	tooltest.Check(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func TestCheckpointsStayNearTheMemoryLimit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ids, labels := tensor.New(tensor.Int32, tensor.Shape{8, 1}), tensor.New(tensor.Int32, tensor.Shape{8})
	tooltest.Check(t, safetensors.Write(filepath.Join(dir, "ids.safetensors"), map[string]*tensor.Tensor{"x": ids, "y": labels}))
	job := writeJob(t, dir, `
model: [{type: embedding, input_dim: 250000, output_dim: 32}, flatten, {type: dense, units: 2}]
loss: softmax_cross_entropy
optimizer: adam
data: {train: ids.safetensors}
train: {batch_size: 4, steps: 3, checkpoint_every: 1, keep_checkpoints: 1}`)
	run := filepath.Join(dir, "run")
	succeed(t, "explain", job) // compiles the plugins, whose memory has its own limits
	expectNearLimit(t, 185, "run", job, "--out", run)
	expectNearLimit(t, 185, "run", job, "--out", run, "--resume", "--steps", "4")
}

func TestEvalAndPredictStayNearTheMemoryLimit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	job := writeJob(t, dir, `
model: [{type: dense, units: 65536}, relu, {type: dense, units: 2}]
loss: softmax_cross_entropy
optimizer: sgd
data: {train: "random:2:2"}
train: {batch_size: 1024, steps: 0}`)
	run := filepath.Join(dir, "run")
	succeed(t, "run", job, "--out", run)
	expectNearLimit(t, 32, "eval", run, "--data", "random:2:2")
	expectNearLimit(t, 32, "predict", run, "--data", "random:2:2", "-o", filepath.Join(dir, "y.npy"))
}
