package host_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// TestMain checks that they leave no goroutine.
func TestManyJobsAtOnceLeaveEachOtherAlone(t *testing.T) {
	const jobs, seeds = 32, 2
	sound := guest{body: applyTanh}.assemble(t)
	failing := [][]byte{hook(`unreachable`).assemble(t), guest{body: applyKernel, kernel: `unreachable`}.assemble(t)}
	stuck := guest{body: applyKernel, kernel: `(call $log $"busy") (loop (br 0))`}.assemble(t)
	train := func(ctx context.Context, i int, wasm []byte, options host.Options) (string, error) {
		job := smallJob(t, "model.0={type: probe}", fmt.Sprint("train.seed=", i%seeds))
		options.Dir, options.Threads, options.Plugins = t.TempDir(), 1, []host.Plugin{{Name: "probe.wasm", Wasm: wasm}}
		_, err := host.Train(ctx, job, options)
		return options.Dir, err
	}
	var alone [seeds]string
	for seed := range alone {
		var err error
		alone[seed], err = train(t.Context(), seed, sound, host.Options{})
		must(t, err)
	}
	if bytes.Equal(readFile(t, alone[0], modelFile), readFile(t, alone[1], modelFile)) {
		t.Fatal("the seeds give one model, so jobs that were mixed up would not show")
	}
	var group sync.WaitGroup
	var dirs [jobs]string
	for i := range jobs {
		group.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var err error
			expected := func() bool { return errors.Is(err, context.Canceled) }
			switch kind := i % 8; kind {
			case 0, 1:
				_, err = train(ctx, i, failing[kind], host.Options{})
				expected = func() bool {
					failure, ok := errors.AsType[*host.PluginError](err)
					return ok && failure.Module == "probe.wasm"
				}
			case 2:
				_, err = train(ctx, i, stuck, host.Options{Logger: onLog(func() { time.AfterFunc(time.Millisecond, cancel) })})
			case 3:
				_, err = train(ctx, i, sound, host.Options{Progress: func(host.Progress) { cancel() }})
			default:
				dirs[i], err = train(ctx, i, sound, host.Options{})
				expected = func() bool { return err == nil }
			}
			if !expected() {
				t.Errorf("job %d ended with %v", i, err)
			}
		})
	}
	group.Wait()
	for i, dir := range dirs {
		if dir != "" {
			expectSameRun(t, dir, alone[i%seeds])
		}
	}
}

func TestPathsStayWithinTheRoot(t *testing.T) {
	outside := t.TempDir()
	root := filepath.Join(outside, "root")
	must(t, os.MkdirAll(filepath.Join(root, "folder", "deep"), 0o777))
	must(t, os.Mkdir(filepath.Join(root, "other"), 0o777))
	rows := map[string]*tensor.Tensor{"x": tensor.New(tensor.Float32, tensor.Shape{2, 1}), "y": tensor.New(tensor.Float32, tensor.Shape{2, 1})}
	for _, dir := range []string{outside, root} {
		must(t, safetensors.Write(filepath.Join(dir, "rows.safetensors"), rows))
	}
	for link, target := range map[string]string{
		"in.safetensors": "rows.safetensors", "out.safetensors": "../rows.safetensors", "up": "..", "dangling": "../absent",
		"folder/cycle": ".", "folder/deep/sibling": "../../other", "other/out": "../../rows.safetensors",
	} {
		if err := os.Symlink(filepath.FromSlash(target), filepath.Join(root, link)); err != nil {
			t.Skipf("this account cannot make symbolic links: %v", err)
		}
	}
	var dir string
	train := func(lines string) error {
		dir = t.TempDir()
		job, err := host.ParseJob(filepath.Join(root, "job.yaml"), []byte("model: [{type: dense, units: 1}]\nloss: mse\noptimizer: sgd\n"+lines))
		must(t, err)
		_, err = host.Train(t.Context(), job, host.Options{Dir: dir, Root: root})
		return err
	}
	must(t, train("data: {train: in.safetensors}"))
	model, err := host.Open(t.Context(), dir, host.OpenOptions{Root: filepath.Join(root, "other"), Data: map[string]host.Dataset{"line": line{}}})
	must(t, err)
	defer model.Close()
	_, err = model.Evaluate(t.Context(), "supplied:line")
	must(t, err)
	for _, source := range []string{"", filepath.Join(root, "rows.safetensors")} {
		_, err := model.Evaluate(t.Context(), source)
		expectError(t, err, "this job may read")
	}
	for _, path := range []string{"../rows.safetensors", filepath.Join(outside, "rows.safetensors"), "out.safetensors", "up/rows.safetensors", "dangling", "folder"} {
		for _, lines := range []string{
			"data: {train: %q}", "data: {train: shapes, test: %q}", "data: {train: shapes}\ntrain: {init: %q}", "data: {train: shapes}\nplugins: [%q]",
		} {
			err := train(fmt.Sprintf(lines, path))
			if _, ok := errors.AsType[*host.JobError](err); !ok || !strings.Contains(err.Error(), "this job may read") {
				t.Errorf(lines+" gave %v", path, err)
			}
		}
	}
}

type brokenRows struct {
	shape []int
	err   error
}

func (b brokenRows) Shape() (rows int, x, y []int)                            { return 4, b.shape, nil }
func (b brokenRows) ReadRow(context.Context, int, []float32, []float32) error { return b.err }

func TestFaultsInSuppliedData(t *testing.T) {
	job, err := host.ParseJob("line.yaml", []byte(lineJob))
	must(t, err)
	for want, data := range map[string]map[string]host.Dataset{
		"only a Go program":              nil,
		`did you mean "lines"`:           {"lines": line{}},
		"negative dimension":             {"line": brokenRows{shape: []int{-1}}},
		"--max-memory":                   {"line": brokenRows{shape: []int{1 << 37}}},
		"row 0: " + os.ErrClosed.Error(): {"line": brokenRows{err: os.ErrClosed}},
	} {
		_, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), Data: data})
		expectError(t, err, want)
	}
}
