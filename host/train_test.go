package host_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/data/share"
)

func TestMain(m *testing.M) {
	share.Smallest = 0 // so that every test on ranks divides its data
	goleak.VerifyTestMain(m)
}

func ExampleTrain() {
	job, err := host.LoadJob("../examples/mlp.yaml", host.Set("train.steps=3"))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	_, err = host.Train(context.Background(), job, host.Options{
		Dir:      dir,
		Progress: func(p host.Progress) { fmt.Printf("step %d of %d\n", p.Step, p.Steps) },
	})
	fmt.Println(err)
	// Output:
	// step 1 of 3
	// step 2 of 3
	// step 3 of 3
	// <nil>
}

func loadJob(t testing.TB, path string, overrides ...host.Override) *host.Job {
	t.Helper()
	job, err := host.LoadJob(path, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	return job
}

// tinyJob has 2,048 rows, which make three batches an epoch.
func tinyJob(t testing.TB, sets ...string) *host.Job {
	overrides := []host.Override{
		host.Set("model=[{type: dense, units: 3}]"), host.Set("optimizer=sgd"),
		host.Set(`data={train: "random:4:3", test: "random:4:3"}`), host.Set("train={batch_size: 700}"),
	}
	for _, set := range sets {
		overrides = append(overrides, host.Set(set))
	}
	return loadJob(t, "", overrides...)
}

func TestWhenEvaluationsHappen(t *testing.T) {
	for train, want := range map[string][]string{
		"epochs: 2":                {"epoch 1/2 step 3/6", "epoch 2/2 step 6/6"},
		"steps: 4":                 {"epoch 1/2 step 3/4", "epoch 2/2 step 4/4"},
		"steps: 3":                 {"epoch 1/1 step 3/3"},
		"steps: 0":                 {"epoch 0/0 step 0/0"},
		"epochs: 3, accumulate: 2": {"epoch 1/3 step 1/4", "epoch 2/3 step 3/4", "epoch 3/3 step 4/4"},
	} {
		var got []string
		options := host.Options{Dir: t.TempDir(), Progress: func(p host.Progress) {
			if p.Test != nil {
				got = append(got, fmt.Sprintf("epoch %d/%d step %d/%d", p.Epoch, p.Epochs, p.Step, p.Steps))
			}
		}}
		_, err := host.Train(t.Context(), tinyJob(t, "train={batch_size: 700, "+train+"}"), options)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", train, got, err, want)
		}
	}
}

func TestCancellingKeepsTheMetrics(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := host.Train(ctx, tinyJob(t, "train.steps=1000"), host.Options{Dir: t.TempDir(), Progress: func(p host.Progress) {
		if p.Step == 5 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || len(loggedLosses(t, result.Dir)) != 5 {
		t.Errorf("got %v after %d steps", err, result.Step)
	}
}

func TestErrorsHaveTypes(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	_, err := host.Train(t.Context(), tinyJob(t, "model.dense.unit=1"), host.Options{Dir: dir})
	if mistake, ok := errors.AsType[*host.JobError](err); !ok || mistake.Origin != "--set model.dense.unit=1" {
		t.Errorf("an unknown option gave %#v", err)
	}
	_, err = host.Train(t.Context(), tinyJob(t, "model.dense.kernel_initializer=3e38"), host.Options{Dir: dir})
	if diverged, ok := errors.AsType[*host.DivergedError](err); !ok || diverged.Step != 1 {
		t.Errorf("huge weights gave %v", err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a run that made no step left its directory: %v", err)
	}
	for _, want := range []error{nil, host.ErrDirInUse} {
		if _, err := host.Train(t.Context(), tinyJob(t), host.Options{Dir: dir}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestOneJobTrainsInSeveralRunsAtOnce(t *testing.T) {
	job, dirs, errs := tinyJob(t), []string{t.TempDir(), t.TempDir()}, make(chan error)
	for _, dir := range dirs {
		go func() {
			_, err := host.Train(t.Context(), job, host.Options{Dir: dir})
			errs <- err
		}()
	}
	if err := errors.Join(<-errs, <-errs); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(readFile(t, dirs[0], "model.safetensors"), readFile(t, dirs[1], "model.safetensors")) {
		t.Error("the models differ")
	}
}

// BenchmarkStepOverhead trains a model so small that the loop around it is nearly all of the time.
func BenchmarkStepOverhead(b *testing.B) {
	job := tinyJob(b, "data.test=null", fmt.Sprintf("train={batch_size: 1, steps: %d}", b.N+1))
	b.ReportAllocs()
	_, err := host.Train(b.Context(), job, host.Options{Dir: b.TempDir(), Progress: func(p host.Progress) {
		if p.Step == 1 {
			b.ResetTimer()
		}
		if p.Step == p.Steps {
			b.StopTimer()
		}
	}})
	if err != nil {
		b.Fatal(err)
	}
}
