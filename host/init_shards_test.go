package host_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// writeShards saves a dense layer as PyTorch lays it out, in 16 bits, beside a tensor in 8 bits.
func writeShards(t *testing.T, dir string) {
	must(t, safetensors.Write(filepath.Join(dir, "1.safetensors"), tensors{
		"dense/kernel": tensor.FromFloat64s(tensor.BFloat16, tensor.Shape{3, 2}, []float64{1, 2, 3, 4, 5, 6}),
	}))
	must(t, safetensors.Write(filepath.Join(dir, "2.safetensors"), tensors{
		"dense/bias": tensor.FromFloat64s(tensor.Float16, tensor.Shape{3}, []float64{0.5, 0.25, -1}),
	}))
	const header = `{"old/kernel":{"dtype":"F8_E4M3","shape":[3,2],"data_offsets":[0,6]}}`
	write(t, filepath.Join(dir, "3.safetensors"), string(binary.LittleEndian.AppendUint64(nil, uint64(len(header))))+header+"123456")
	write(t, filepath.Join(dir, safetensors.IndexFile),
		`{"weight_map": {"dense/kernel": "1.safetensors", "dense/bias": "2.safetensors", "old/kernel": "3.safetensors"}}`)
}

func TestInitTakesShardsAndFolders(t *testing.T) {
	dir := t.TempDir()
	writeShards(t, dir)
	rows := tensors{"x": tensor.New(tensor.Float32, tensor.Shape{2, 2}), "y": tensor.New(tensor.Float32, tensor.Shape{2, 3})}
	must(t, safetensors.Write(filepath.Join(dir, "rows.safetensors"), rows))
	jobFrom := func(init string) *host.Job {
		const text = "{model: [{type: dense, units: 3}], loss: mse, optimizer: sgd, data: {train: rows.safetensors}, train: {steps: 0, init: %s}}"
		job, err := host.ParseJob(filepath.Join(dir, "job.yaml"), fmt.Appendf(nil, text, init))
		must(t, err)
		return job
	}
	expectLoaded := func(init string) host.Result {
		run := finish(t, t.TempDir(), jobFrom(init))
		saved := read(t, filepath.Join(run.Dir, modelFile))
		got := slices.Concat(saved["dense/kernel"].Float64s(), saved["dense/bias"].Float64s())
		if !slices.Equal(got, []float64{1, 3, 5, 2, 4, 6, 0.5, 0.25, -1}) {
			t.Errorf("%s gave %v", init, got)
		}
		return run
	}
	expectLoaded("{path: ., transpose: pytorch}")
	const fromIndex = "{path: " + safetensors.IndexFile + ", transpose: pytorch}"
	run := expectLoaded(fromIndex)
	expectLoaded(fmt.Sprintf("%q", run.Dir))

	expectRefused(t, jobFrom("{path: ., skip: [dense/kernel], rename: [{from: old/*, to: dense/*}], transpose: pytorch}"), `"F8_E4M3"`)
	write(t, filepath.Join(dir, "model.pt"), "PK\x03\x04 and so on")
	expectRefused(t, jobFrom("model.pt"), "save_pretrained")

	shard, moved := filepath.Join(dir, "1.safetensors"), filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(shard, moved))
	if err := os.Symlink(moved, shard); err != nil {
		t.Skipf("this account cannot make symbolic links: %v", err)
	}
	_, err := host.Train(t.Context(), jobFrom(fromIndex), host.Options{Dir: t.TempDir(), Root: dir})
	expectError(t, err, "this job may read")
}
