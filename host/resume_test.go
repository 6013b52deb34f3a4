package host_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

const modelFile, metricsFile = "model.safetensors", "metrics.jsonl"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// smallJob has every kind of state, and takes three epochs of three batches.
func smallJob(t testing.TB, sets ...string) *host.Job {
	return tinyJob(t, append([]string{
		"model=[{type: dense, name: hidden, units: 4}, {type: batch_norm, name: bn}, {type: dropout, rate: 0.3}, {type: dense, units: 3}]",
		"optimizer={type: adam, learning_rate: 0.05}", "train.epochs=3", "strategy.replicas=2",
	}, sets...)...)
}

// resume trains in dir, stops after the step if that is not 0, and returns what was logged.
func resume(t *testing.T, dir string, job *host.Job, stopAfter int64) (host.Result, string, error) {
	core, logs := observer.New(zap.InfoLevel)
	stop := make(chan struct{})
	result, err := host.Train(t.Context(), job, host.Options{Dir: dir, Resume: true, Stop: stop, Logger: zap.New(core), Progress: func(p host.Progress) {
		if p.Step == stopAfter && stopAfter > 0 && p.Test == nil {
			close(stop)
		}
	}})
	var log strings.Builder
	for _, entry := range logs.All() {
		fmt.Fprintln(&log, entry.Level, entry.Message)
	}
	return result, log.String(), err
}

func finish(t *testing.T, dir string, job *host.Job) host.Result {
	t.Helper()
	result, _, err := resume(t, dir, job, 0)
	must(t, err)
	return result
}

func expectSameRun(t *testing.T, dir, unbroken string) {
	t.Helper()
	if !bytes.Equal(readFile(t, dir, modelFile), readFile(t, unbroken, modelFile)) {
		t.Error("the model differs from that of an unbroken run")
	}
	if got, want := readFile(t, dir, metricsFile), readFile(t, unbroken, metricsFile); !bytes.Equal(got, want) {
		t.Errorf("the metrics are\n%swant\n%s", got, want)
	}
}

func copyOf(t *testing.T, dir string) string {
	moved := t.TempDir()
	must(t, os.CopyFS(moved, os.DirFS(dir)))
	return moved
}

func checkpointsOf(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "checkpoints", "*.ckpt"))
	return paths
}

// fingerprintOf changes when any file in dir is written.
func fingerprintOf(t *testing.T, dir string) map[string]string {
	state := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			state[path] = fmt.Sprint(info.Size(), info.ModTime())
		}
		return err
	}))
	return state
}

func TestAStoppedOrExtendedRunEqualsAnUnbrokenOne(t *testing.T) {
	for name, c := range map[string]struct {
		sets    []string
		stops   []int64
		shorter string
		logs    string
	}{
		"at and after an epoch's end": {stops: []int64{3, 5}, shorter: "train.steps=7"},
		"accumulating":                {sets: []string{"train.accumulate=2", "train.epochs=5"}, stops: []int64{1, 3}, shorter: "train.epochs=3"},
		"scaling the loss": {
			sets:  []string{"train.precision=mixed_float16", "loss.reduction=sum", "train.accumulate=2", "train.epochs=15", "optimizer.use_ema=true"},
			stops: []int64{1}, shorter: "train.epochs=13", logs: "skipped",
		},
		"keeping the best": {sets: []string{"train.early_stopping={metric: loss, mode: max}"}, stops: []int64{4}, shorter: "train.steps=8"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job, dir := smallJob(t, c.sets...), t.TempDir()
			want := finish(t, t.TempDir(), job)
			for _, step := range c.stops {
				if result, _, err := resume(t, dir, job, step); !errors.Is(err, host.ErrStopped) || result.Step != step {
					t.Fatalf("stopping at %d gave %v at step %d", step, err, result.Step)
				}
			}
			shorter := finish(t, dir, smallJob(t, append(c.sets, c.shorter)...))
			got := finish(t, dir, job)
			if shorter.FirstStep != c.stops[len(c.stops)-1] || got.FirstStep != shorter.Step || got.Test.Loss != want.Test.Loss {
				t.Errorf("got %+v and then %+v", shorter, got)
			}
			if expectSameRun(t, dir, want.Dir); !bytes.Contains(readFile(t, dir, metricsFile), []byte(c.logs)) {
				t.Errorf("the run has no %s step", c.logs)
			}
			before := fingerprintOf(t, dir)
			again := finish(t, dir, job)
			if !maps.Equal(fingerprintOf(t, dir), before) || again.Test.Loss != want.Test.Loss || again.ModelStep != want.ModelStep {
				t.Errorf("resuming the finished run wrote a file, or gave %+v", again)
			}
		})
	}
}

func TestResumingAHarmedDirectory(t *testing.T) {
	job := smallJob(t, "train.steps=15", "train.checkpoint_every=5", "train.keep_checkpoints=2")
	unbroken := finish(t, t.TempDir(), job).Dir
	if kept := checkpointsOf(unbroken); len(kept) != 2 {
		t.Fatalf("the run kept %q", kept)
	}
	remove := func(dir string, names ...string) {
		for _, name := range names {
			must(t, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	for name, c := range map[string]struct {
		harm        func(dir string)
		logs, fails string
		from        int64
	}{
		"a checkpoint cut short, and a torn record": {from: 10, logs: "warn the checkpoint", harm: func(dir string) {
			must(t, os.Truncate(checkpointsOf(dir)[1], 1000))
			must(t, os.Truncate(filepath.Join(dir, metricsFile), int64(len(readFile(t, dir, metricsFile))-5)))
		}},
		"no model":                {from: 15, harm: func(dir string) { remove(dir, modelFile) }},
		"killed before any write": {harm: func(dir string) { remove(dir, modelFile, metricsFile, "checkpoints", "job.yaml", "plugins") }},
		"killed before a checkpoint": {logs: "no checkpoint yet", harm: func(dir string) {
			remove(dir, modelFile, "checkpoints")
			must(t, os.WriteFile(filepath.Join(dir, "plugins", "."+strings.Repeat("A", 26)+".tmp"), nil, 0o666))
		}},
		"only a model":         {fails: "has a model but no checkpoint", harm: func(dir string) { remove(dir, "checkpoints") }},
		"someone else's files": {fails: "already has a", harm: func(dir string) { remove(dir, "checkpoints", "run.lock") }},
		"every checkpoint damaged": {fails: "every checkpoint is damaged", harm: func(dir string) {
			for _, path := range checkpointsOf(dir) {
				must(t, os.Truncate(path, 0))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOf(t, unbroken)
			c.harm(dir)
			before := fingerprintOf(t, dir)
			result, log, err := resume(t, dir, job, 0)
			if c.fails != "" {
				if expectError(t, err, c.fails); !maps.Equal(fingerprintOf(t, dir), before) {
					t.Error("the refused run changed a file")
				}
				return
			}
			scratch, _ := filepath.Glob(filepath.Join(dir, "*", "*.tmp"))
			if must(t, err); result.FirstStep != c.from || !strings.Contains(log, c.logs) || len(scratch) > 0 {
				t.Errorf("it went on from step %d, left %q and logged\n%s", result.FirstStep, scratch, log)
			}
			expectSameRun(t, dir, unbroken)
		})
	}
}

func TestWhatMayChange(t *testing.T) {
	// Without dropout and with synchronized statistics, the replica count changes only the rounding.
	job := func(sets ...string) *host.Job {
		return smallJob(t, append([]string{"model.2={type: tanh}", "model.bn.synchronized=true", "optimizer={type: sgd, momentum: 0.9}"}, sets...)...)
	}
	want, half := finish(t, t.TempDir(), job()), finish(t, t.TempDir(), job("train.steps=4")).Dir
	for _, set := range []string{"strategy={device: reference}", "strategy={type: central_storage, replicas: 3}", "strategy={type: tpu, replicas: 4, device: cpu}"} {
		if got := finish(t, copyOf(t, half), job(set)); got.FirstStep != 4 || math.Abs(got.Test.Loss-want.Test.Loss) > 1e-5 {
			t.Errorf("%s: test loss %v from step %d, want %v", set, got.Test.Loss, got.FirstStep, want.Test.Loss)
		}
	}
	got, log, err := resume(t, copyOf(t, half), job("optimizer.learning_rate=0.5", "train.init=absent.safetensors"), 0)
	if must(t, err); got.LearningRate != 0.5 || !strings.Contains(log, "optimizer.learning_rate was 0.01 and is now 0.5") {
		t.Errorf("the rate is %v, and the log\n%s", got.LearningRate, log)
	}
	before := fingerprintOf(t, half)
	for set, want := range map[string]string{
		"model.hidden.units=5":                        "model.hidden.units was 4 and is now 5",
		"model.2={type: relu}":                        "model was [hidden bn tanh dense",
		"optimizer=adam":                              "optimizer.type was sgd and is now adam",
		"train.seed=1":                                "train.seed was 0 and is now 1",
		"data.train=random:4:2":                       "on other training data",
		"train.steps=3":                               "past the job's end",
		fmt.Sprintf("plugins=[%q]", guest{}.write(t)): "probe.wasm has SHA-256",
	} {
		_, _, err := resume(t, half, job(set), 0)
		if _, typed := errors.AsType[*host.JobError](err); !typed {
			t.Errorf("%s gave %#v", set, err)
		}
		expectError(t, err, want)
	}
	if !maps.Equal(fingerprintOf(t, half), before) {
		t.Error("a refused run changed a file")
	}
}

func TestAMovedRunResumesWithItsOwnJobAndPlugins(t *testing.T) {
	module := guest{body: applyTanh}.write(t)
	want := finish(t, t.TempDir(), probeJob(t, module, "train.steps=4"))
	first := finish(t, t.TempDir(), probeJob(t, module)).Dir
	moved := copyOf(t, first)
	must(t, errors.Join(os.Remove(module), os.RemoveAll(first)))
	job := loadJob(t, host.RunJobFile(moved), host.Set("train.steps=4"))
	_, err := host.Train(t.Context(), job, host.Options{Dir: moved, Resume: true, Root: t.TempDir()})
	must(t, err)
	expectSameRun(t, moved, want.Dir)
}

func TestAResumedRunKeepsTheStockModuleOfItsRelease(t *testing.T) {
	dir := finish(t, t.TempDir(), tinyJob(t)).Dir
	path, store := filepath.Join(dir, "plugins", "stock.wasm"), checkpoint.Store{Path: filepath.Join(dir, "checkpoints")}
	current := readFile(t, dir, "plugins/stock.wasm")
	older := bytes.ReplaceAll(current, []byte("softmax_cross_entropy"), []byte("softmax_cross_entrop1"))
	state, _, err := store.Latest()
	must(t, err)
	sumOf := func(wasm []byte) string { return fmt.Sprintf("%x", sha256.Sum256(wasm)) }
	state.Job = strings.Replace(state.Job, sumOf(current), sumOf(older), 1)
	must(t, errors.Join(os.WriteFile(path, older, 0o666), store.Save(state, 1)))
	_, _, err = resume(t, dir, tinyJob(t, "train.epochs=2"), 0)
	expectError(t, err, `did you mean "softmax_cross_entrop1"`)
}

func TestTwoRunsCannotShareADirectory(t *testing.T) {
	job, dir := tinyJob(t, "train.steps=1", "data.test=null"), t.TempDir()
	var second error
	_, err := host.Train(t.Context(), job, host.Options{Dir: dir, Progress: func(host.Progress) { _, _, second = resume(t, dir, job, 0) }})
	if must(t, err); !errors.Is(second, host.ErrDirInUse) {
		t.Errorf("the second run gave %v", second)
	}
}

func TestWeightsThatAreNotFiniteAreNeverSaved(t *testing.T) {
	const rates = "optimizer.learning_rate={type: piecewise_constant_decay, boundaries: [1], values: [0.1, 3e38]}"
	dir := t.TempDir()
	_, _, err := resume(t, dir, tinyJob(t, rates, "loss.reduction=sum", "train={batch_size: 700, steps: 9, checkpoint_every: 1}"), 0)
	if expectError(t, err, "not finite at step 3"); len(checkpointsOf(dir)) != 2 {
		t.Errorf("the checkpoints are %q", checkpointsOf(dir))
	}
}

func TestEarlyStopping(t *testing.T) {
	// The model learns, so a goal of a higher loss is best met by the first epoch.
	job := func(settings string) *host.Job {
		return tinyJob(t, "data.shuffle=false", "optimizer.learning_rate=0.2", "train.epochs=6", "train.early_stopping={"+settings+"}")
	}
	first := finish(t, t.TempDir(), tinyJob(t, "data.shuffle=false", "optimizer.learning_rate=0.2"))
	for settings, want := range map[string][]int64{
		"patience: 1":                              {18, 18},
		"patience: 2, min_delta: 10":               {9, 9},
		"patience: 2, mode: max":                   {9, 3},
		"patience: 1, mode: max, keep_best: false": {6, 6},
	} {
		got := finish(t, t.TempDir(), job(settings))
		if !slices.Equal([]int64{got.Step, got.ModelStep}, want) || got.StoppedEarly != (got.Step < 18) {
			t.Errorf("%s: got %+v, want the steps %v", settings, got, want)
		}
		if got.ModelStep != first.Step {
			continue
		}
		if !bytes.Equal(readFile(t, got.Dir, modelFile), readFile(t, first.Dir, modelFile)) || got.Test.Loss != first.Test.Loss {
			t.Errorf("%s: the model is not that of the best evaluation", settings)
		}
		if again := finish(t, got.Dir, job(settings)); again.Rows != 0 || !again.StoppedEarly {
			t.Errorf("a run that had stopped went on: %+v", again)
		}
		if longer := finish(t, got.Dir, job("patience: 3, mode: max")); longer.Step != 12 || longer.ModelStep != 3 {
			t.Errorf("with more patience: %+v", longer)
		}
	}
	_, _, err := resume(t, t.TempDir(), job("metric: accuraci"), 0)
	expectError(t, err, `did you mean "test_accuracy"`)
	_, _, err = resume(t, t.TempDir(), tinyJob(t, "data.test=null", "train.early_stopping.patience=1"), 0)
	expectError(t, err, "needs test data")
}

func TestARunOfVersion1KeepsTheMeanOverItsSummedBatches(t *testing.T) {
	job := func(sets ...string) *host.Job {
		return tinyJob(t, append([]string{"loss.reduction=sum", "train={batch_size: 512, accumulate: 2}"}, sets...)...)
	}
	dir := t.TempDir()
	finish(t, dir, job("optimizer.learning_rate=0.002", "train.steps=0"))
	older := bytes.Replace(readFile(t, dir, "encoding.json"), []byte(`"version": 2`), []byte(`"version": 2, "first_version": 1`), 1)
	must(t, os.WriteFile(filepath.Join(dir, "encoding.json"), older, 0o644))
	got := finish(t, dir, job("optimizer.learning_rate=0.002", "train.steps=2"))
	want := finish(t, t.TempDir(), job("optimizer.learning_rate=0.001", "train.steps=2"))
	if math.Abs(got.Test.Loss-want.Test.Loss) > 1e-5 || math.Abs(2*got.Loss-want.Loss) > 0.01 {
		t.Errorf("the losses are %v and %v, want half of %v and %v", got.Loss, got.Test.Loss, want.Loss, want.Test.Loss)
	}
}
