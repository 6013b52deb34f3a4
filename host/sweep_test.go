package host_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const sweptJob = `
model: [{type: dense, name: hidden, units: 4}, {type: dropout, rate: 0.2}, {type: dense, name: logits, units: 3}]
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.1}
data: {train: train.safetensors, test: test.safetensors}
train: {batch_size: 4, steps: 4}
`

// sweepBench is a job with its files, and a directory for its sweep.
type sweepBench struct {
	*testing.T
	folder  string
	options host.SweepOptions
	// log holds the messages of the latest sweep.
	log string
}

func newSweepBench(t *testing.T) *sweepBench {
	b := &sweepBench{T: t, folder: t.TempDir()}
	b.options.Dir = filepath.Join(b.folder, "new", "sweep")
	b.options.Threads = 1
	b.options.Parallel = 2
	write(t, b.path("job.yaml"), sweptJob)
	b.writeRows("train.safetensors", 1, 0)
	b.writeRows("test.safetensors", 2, 0)
	return b
}

func (b *sweepBench) path(name string) string { return filepath.Join(b.folder, name) }

func (b *sweepBench) writeRows(name string, seed uint64, firstLabel float64) {
	labels := tensor.FromFloat64s(tensor.Int32, tensor.Shape{8}, []float64{0, 1, 2, 0, 1, 2, 0, 1})
	for i, label := range labels.Float64s() {
		labels.Data[4*i] = byte(label + firstLabel)
	}
	must(b, os.Rename(arraysFile(b.T, tensors{"x": normals(seed, 8, 4), "y": labels}), b.path(name)))
}

// sweep takes axes, and fixed settings that start with "set ".
func (b *sweepBench) sweep(args ...string) ([]host.SweepRun, error) {
	grid := host.Grid{JobFile: b.path("job.yaml")}
	for _, arg := range args {
		if assignment, isFixed := strings.CutPrefix(arg, "set "); isFixed {
			grid.Overrides = append(grid.Overrides, host.Set(assignment))
		} else {
			grid.Over = append(grid.Over, arg)
		}
	}
	core, logs := observer.New(zap.InfoLevel)
	options := b.options
	options.Logger = zap.New(core)
	runs, err := host.Sweep(b.Context(), grid, options)
	b.log = ""
	for _, entry := range logs.All() {
		b.log += fmt.Sprintln(entry.Level, entry.Message)
	}
	return runs, err
}

func (b *sweepBench) finish(args ...string) []host.SweepRun {
	b.Helper()
	runs, err := b.sweep(args...)
	must(b, err)
	for _, r := range runs {
		if !r.Finished {
			b.Fatalf("%v has not finished: %v", r.Settings, r.Err)
		}
	}
	return runs
}

func (b *sweepBench) expectLogged(want string, times int) {
	b.Helper()
	if strings.Count(b.log, want) != times {
		b.Errorf("want %q %d times in:\n%s", want, times, b.log)
	}
}

// expectLikeAlone trains the job with those settings on its own.
func (b *sweepBench) expectLikeAlone(r host.SweepRun, sets ...string) {
	b.Helper()
	var overrides []host.Override
	for _, set := range slices.Concat(sets, r.Settings) {
		overrides = append(overrides, host.Set(set))
	}
	alone, err := host.Train(b.Context(), loadJob(b, b.path("job.yaml"), overrides...), host.Options{Dir: b.TempDir(), Threads: 1})
	must(b, err)
	expectSameRun(b.T, r.Dir, alone.Dir)
	if got, want := readFile(b.T, r.Dir, "encoding.json"), readFile(b.T, alone.Dir, "encoding.json"); !slices.Equal(got, want) {
		b.Errorf("%v has the encoding\n%s\nwant\n%s", r.Settings, got, want)
	}
}

func skipUnlessThorough(t *testing.T) {
	t.Helper()
	tooltest.NeedThorough(t)
}

func TestASweepsRunsAtOnceHaveTheBitsOfLoneRuns(t *testing.T) {
	b := newSweepBench(t)
	// Three outputs make the labels 1 to 3 into names, and four do not, though the runs share their rows.
	b.writeRows("train.safetensors", 1, 1)
	b.writeRows("test.safetensors", 2, 1)
	var last host.SweepProgress
	b.options.Report = func(p host.SweepProgress) { last = p }
	runs := b.finish("model.logits.units=3,4", "train.seed=0,1")
	for _, r := range runs {
		b.expectLikeAlone(r)
	}
	b.expectLogged("stand for the model's outputs", 1)
	if len(runs) != 4 || filepath.Base(runs[1].Dir) != "002_units=3_seed=1" || runs[3].Test == nil || last.Finished != 4 || last.Share != 1 {
		t.Errorf("got %+v and %+v", runs, last)
	}
}

func TestASweptMapComesBeforeTheKeysWithinIt(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	runs := b.finish("set optimizer.clipvalue=0.5", "optimizer.learning_rate=0.25", "optimizer={type: sgd, momentum: 0.9},adam")
	for _, r := range runs {
		if text := string(readFile(t, r.Dir, "job.yaml")); !strings.Contains(text, "learning_rate: 0.25") || !strings.Contains(text, "clipvalue: 0.5") {
			t.Errorf("%v has the job\n%s", r.Settings, text)
		}
	}
}

func TestAnOptionGoesToTheSweptOptimizersThatHaveIt(t *testing.T) {
	b := newSweepBench(t)
	b.options.Resume = true
	const optimizer = "set optimizer={type: adam, nesterov: true, momentum: 0.9, weight_decay: 0.1, groups: [{variables: [hidden], momentum: 0}]}"
	runs := b.finish(optimizer, "optimizer.type=sgd,adamw", "train.seed=0")
	b.expectLogged(`warn adamw has no option "momentum"`, 1)
	b.expectLikeAlone(runs[0], optimizer[len("set "):])
	b.expectLikeAlone(runs[1], "optimizer={weight_decay: 0.1}")
	b.finish(optimizer, "optimizer.type=adamw", "train.seed=1") // only the manifest knows of sgd
}

func TestAPluginMayServeOnlySomeRuns(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	b.options.Plugins = []host.Plugin{{Name: "probe.wasm", Wasm: hook(applyTanh).assemble(t)}}
	_, err := b.sweep("model.1=relu,tanh")
	wantJobError(t, err, "the job uses no component of probe.wasm")
	b.finish("model.1=relu,probe")
}

func TestARefusedSweepLeavesNothing(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	hundred := "0"
	for i := range 100 {
		hundred += fmt.Sprint(",", i+1)
	}
	for want, args := range map[string][]string{
		"needs a setting to vary":                                       nil,
		"would have 10,201 runs, and may have at most 10,000":           {"train.seed=" + hundred, "no.such.key=" + hundred},
		"--over train.seed sets this too; give all values to one":       {"train.seed=0", "train.seed=1"},
		"--set train.seed=1: --over train.seed sets this too":           {"set train.seed=1", "train.seed=0,2"},
		"--set train.steps=1: --over train.epochs sets this too":        {"set train.steps=1", "train.epochs=1,2"},
		"not -1\nThis refuses the run with optimizer.learning_rate=-1":  {"optimizer.learning_rate=0.1,-1"},
		"has no option \"momentun\"":                                    {"set optimizer.momentun=0.9", "optimizer.type=sgd,adam"},
		"has no option \"momentum\"":                                    {"optimizer.momentum=0,0.9", "optimizer.type=sgd,adam"},
		"the run with model.1=max_pool2d train.seed=0,":                 {"model.1=relu,tanh,max_pool2d", "train.seed=0,1"},
		"the run with data.test=missing.npz,":                           {"data.test=null,missing.npz"},
		"momentum=0 would give the same run as optimizer.momentum=null": {"optimizer.momentum=null,0.5,0"},
		"x-rate=2 would give the same run as x-rate=1":                  {"x-rate=1,2"},
		"cannot use multi_worker":                                       {"strategy.type=mirrored,multi_worker"},
		"and the limit is 1.0 GiB":                                      {"model.hidden.units=4,100000000"},
	} {
		b.options.Limits.JobMemory = 1 << 30
		runs, err := b.sweep(args...)
		wantJobError(t, err, want)
		if _, err := os.Stat(b.path("new")); runs != nil || err == nil {
			t.Fatalf("%q left a directory", args)
		}
	}
}

func TestRunsThatFitOnlyOnceGoOneAtATime(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	b.options.Limits.JobMemory = 56 << 20
	b.finish("model.hidden.units=4,8")
	b.expectLogged("2 at a time", 1)
	b.options.Dir = b.path("large")
	b.finish("model.hidden.units=4,40000")
	b.expectLogged("1 at a time, with 1 thread a run (a run needs", 1)
	b.expectLogged("recomputes", 0)
}

func TestASweepGoesOnAfterRunsThatDivergeOrFail(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	b.options.Resume = true
	b.options.Plugins = []host.Plugin{{Name: "probe.wasm", Wasm: guest{body: applyKernel, kernel: "unreachable"}.assemble(t)}}
	args := []string{"set loss=mse", "set model.logits.units=1", "model.1={type: probe, trainable: false},relu", "optimizer.learning_rate=1e20,0.01",
		"model.hidden.trainable=false", "model.logits.kernel_initializer=1e30,0.1"}
	runs, err := b.sweep(args...)
	must(t, err)
	var got []string
	for _, r := range runs {
		outcome, err := rundir.ReadOutcome(r.Dir)
		must(t, err)
		got = append(got, fmt.Sprint(outcome.State, " ", outcome.Step))
		if r.Finished != (outcome.State == rundir.StateFinished) || r.Diverged != (outcome.State == rundir.StateDiverged) || r.Step != outcome.Step {
			t.Errorf("%+v has the folder of %+v", r, outcome)
		}
	}
	want := []string{"failed 0", "failed 0", "failed 0", "failed 0", "diverged 1", "diverged 2", "diverged 1", "finished 0"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	wantError(t, runs[0].Err, "probe (probe.wasm)", "unreachable")

	var retried []string
	b.options.RunEnded = func(r host.SweepRun) { retried = append(retried, r.Settings[0]) }
	again, err := b.sweep(args...)
	must(t, err)
	if len(retried) != 4 || slices.Contains(retried, "model.1=relu") || !again[5].Diverged || again[5].Step != 2 || !again[7].Finished {
		t.Errorf("the resume tried %q, and gave %+v", retried, again)
	}
}

func TestAResumedSweepTakesMoreValues(t *testing.T) {
	b := newSweepBench(t)
	first := b.finish("optimizer.learning_rate=0.1,0.01", "train.seed=0")
	before := fingerprintOf(t, first[1].Dir)
	_, err := b.sweep("optimizer.learning_rate=0.1,0.01", "train.seed=0")
	if !errors.Is(err, host.ErrDirInUse) {
		t.Errorf("without Resume: %v", err)
	}
	if _, err := host.Train(t.Context(), tinyJob(t), host.Options{Dir: b.options.Dir}); !errors.Is(err, host.ErrDirInUse) {
		t.Errorf("a run in the sweep's directory: %v", err)
	}

	b.options.Resume = true
	b.options.Threads = 0
	b.options.Parallel = 0
	runs := b.finish("train.seed=0", "optimizer.learning_rate=1e-2,1e-3", "set train.keep_checkpoints=1")
	b.expectLogged("training the other 1 of 2 runs, 1 at a time, with 1 thread a run", 1)
	b.expectLikeAlone(runs[1])
	manifest, err := sweepdir.Read(b.options.Dir)
	must(t, err)
	if runs[0].Dir != first[1].Dir || !maps.Equal(fingerprintOf(t, first[1].Dir), before) {
		t.Error("a finished run was written again")
	}
	if got := fmt.Sprint(manifest.Axes, manifest.Runs[2:]); got !=
		"[{optimizer.learning_rate [0.1 0.01 1e-3]} {train.seed [0]}] [{003_learning_rate=1e-3_seed=0 [1e-3 0]}]" {
		t.Errorf("the manifest has %s", got)
	}
}

func TestAResumedSweepRefusesChanges(t *testing.T) {
	b := newSweepBench(t)
	write(t, b.path("job.yaml"), strings.Replace(sweptJob, "{type: dropout, rate: 0.2}", "probe", 1)+"plugins: [probe.wasm]\n")
	write(t, b.path("probe.wasm"), string(hook(applyTanh).assemble(t)))
	bias := func(seed uint64) string {
		return string(readFile(t, arraysFile(t, tensors{"logits/bias": normals(seed, 3)}), ""))
	}
	write(t, b.path("init.safetensors"), bias(1))
	init := "set train.init=" + b.path("init.safetensors")
	b.options.Resume = true
	b.finish(init, "train.seed=0")
	before := fingerprintOf(t, b.options.Dir)
	expectRefused := func(want string, args ...string) {
		t.Helper()
		_, err := b.sweep(append(args, init)...)
		wantJobError(t, err, "cannot resume", want)
		if !maps.Equal(fingerprintOf(t, b.options.Dir), before) {
			t.Fatalf("%s: the directory has changed", want)
		}
	}
	expectRefused("train.steps was 4 and is now 8", "train.seed=0,1", "set train.steps=8")
	expectRefused("optimizer.learning_rate was 0.1 and is now 0.2", "train.seed=1", "set optimizer.learning_rate=0.2")
	expectRefused("this command varies train.seed, train.batch_size", "train.seed=0", "train.batch_size=4")
	for name, c := range map[string]struct{ content, want string }{
		"probe.wasm":        {string(hook(applyTanh + applyTanh).assemble(t)), "a change of the plugins"},
		"init.safetensors":  {bias(2), "a change of the starting weights"},
		"train.safetensors": {string(readFile(t, b.folder, "test.safetensors")), "a change of the data"},
		"test.safetensors":  {string(readFile(t, b.folder, "train.safetensors")), "a change of the data"},
	} {
		original := string(readFile(t, b.folder, name))
		write(t, b.path(name), c.content)
		expectRefused(c.want, "train.seed=0") // with nothing to train
		expectRefused(c.want, "train.seed=1") // with no run in common
		write(t, b.path(name), original)
	}
	b.options.Threads = 2
	expectRefused("--threads was 1 and is now 2", "train.seed=0")
}

func TestFilesThatChangeDuringASweepReachNoRun(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	b.options.Parallel = 1
	write(t, b.path("probe.wasm"), string(hook(applyTanh).assemble(t)))
	b.options.RunEnded = func(host.SweepRun) {
		write(t, b.path("probe.wasm"), "rebuilt")
		b.writeRows("train.safetensors", 3, 0)
	}
	// The second run has the rows of the first, and the third reads them again.
	runs, err := b.sweep("set plugins="+b.path("probe.wasm"), "set model.1=probe", "data.shuffle=true,false", "train.seed=0,1")
	wantError(t, err, "the run with data.shuffle=false train.seed=0: a change of the data came while the sweep went on")
	if !runs[1].Finished || runs[2].Finished || runs[2].Err != nil || runs[3].Finished {
		t.Errorf("got %+v", runs)
	}
}

func TestOnlyOneSweepHasADirectory(t *testing.T) {
	b := newSweepBench(t)
	b.options.Resume = true
	second := *b
	var err error
	b.options.RunEnded = func(host.SweepRun) { _, err = second.sweep("train.seed=1") }
	b.finish("train.seed=0")
	if wantError(t, err, "another sweep is using"); !errors.Is(err, host.ErrDirInUse) {
		t.Errorf("%v is not ErrDirInUse", err)
	}
}

func TestASweepOverAPretrainedModel(t *testing.T) {
	skipUnlessThorough(t)
	b := newSweepBench(t)
	b.options.Resume = true
	model := tinyOf(t, "gpt2", abi.TaskCausalLM, nil).Write(t)
	write(t, b.path("job.yaml"), fmt.Sprintf("{pretrained: {from: %q}, optimizer: adam, data: {train: %q}, train: {batch_size: 3, steps: 2}}",
		model, plainTexts(t)))
	for _, r := range b.finish("pretrained.lora=null,{rank: 2}") {
		b.expectLikeAlone(r)
	}
	write(t, filepath.Join(model, "config.json"), string(readFile(t, model, "config.json"))+"\n")
	_, err := b.sweep("pretrained.lora={rank: 4}")
	wantJobError(t, err, "a change of the starting weights")
}
