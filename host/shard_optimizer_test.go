package host_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const sharded = "strategy.shard_optimizer=true"

func lastState(t *testing.T, dir string) *checkpoint.State {
	t.Helper()
	state, _, err := checkpoint.Store{Path: filepath.Join(dir, "checkpoints")}.Latest()
	must(t, err)
	return state
}

// expectSameState compares the last checkpoints of two runs. With a nil tolerance they must have the same bits.
func expectSameState(t *testing.T, dir, wantDir string, tolerance *expectation) {
	t.Helper()
	got, want := lastState(t, dir).Variables, lastState(t, wantDir).Variables
	names := slices.Sorted(maps.Keys(want))
	if gotNames := slices.Sorted(maps.Keys(got)); !slices.Equal(gotNames, names) {
		t.Fatalf("the checkpoint has %v, want %v", gotNames, names)
	}
	for _, name := range names {
		switch g, w := got[name][0], want[name][0]; {
		case !g.Type().Equal(w.Type()):
			t.Errorf("%s is %v, want %v", name, g.Type(), w.Type())
		case tolerance != nil:
			tolerance.compare(t, name, g.Float64s(), w.Float64s())
		case !bytes.Equal(g.Data, w.Data):
			t.Errorf("%s has other bits", name)
		}
	}
	if tolerance == nil {
		expectSameRun(t, dir, wantDir)
	}
}

// eachCase runs a test for every reference case, with its number of replicas. Unless the tests are thorough, it takes only the named ones.
func eachCase(t *testing.T, quick []string, test func(t *testing.T, dir string, replicas int)) {
	jobs, _ := filepath.Glob("../testdata/reference/cases/*/job.yaml")
	count := 0
	for _, path := range jobs {
		dir := filepath.Dir(path)
		if !tooltest.Thorough() && !slices.Contains(quick, filepath.Base(dir)) {
			continue
		}
		count++
		replicas := 1
		if match := regexp.MustCompile(`replicas: (\d+)`).FindSubmatch(readFile(t, dir, "job.yaml")); match != nil {
			replicas, _ = strconv.Atoi(string(match[1]))
		}
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			test(t, dir, replicas)
		})
	}
	if count < len(quick) {
		t.Fatalf("found only %d cases", count)
	}
}

func caseJob(t *testing.T, dir, strategy string) *host.Job {
	return loadJob(t, filepath.Join(dir, "job.yaml"), host.Set("strategy={"+strategy+"}"),
		host.SetValue("test", "data.test", filepath.Join(dir, "data.safetensors")))
}

// Batch norm makes some cases depend on the number of replicas. On another number they must have the bits of the run that is not sharded.
func TestReferenceCasesWithAShardedOptimizer(t *testing.T) {
	eachCase(t, []string{"dist-embedding-adagrad"}, func(t *testing.T, dir string, replicas int) {
		dependsOnReplicas := bytes.Contains(readFile(t, dir, "job.yaml"), []byte("batch_norm"))
		shapes := []layout{{dir, 2, 1}, {dir, 3, 1}}
		if replicas == 4 {
			shapes = append(shapes, layout{dir, 2, 2})
		}
		if filepath.Base(dir) == "bn-virtual-batch" { // of two ranks neither would get whole virtual batches
			shapes = shapes[1:]
		}
		for _, l := range shapes {
			strategy := fmt.Sprintf("type: multi_worker, replicas: %d", l.replicas)
			got := finishOnRanks(t, l.ranks, t.TempDir(), caseJob(t, dir, strategy+", shard_optimizer: true"))
			if !dependsOnReplicas || l.ranks*l.replicas == replicas {
				checkRun(t, dir, "cpu", got.Dir, got.Test.Loss)
				continue
			}
			expectSameState(t, got.Dir, finishOnRanks(t, l.ranks, t.TempDir(), caseJob(t, dir, strategy)).Dir, nil)
		}
	})
}

// The reference device gives each replica a copy, as pjrt does.
func TestReferenceCasesWithAnOptimizerShardedOverReplicas(t *testing.T) {
	eachCase(t, []string{"opt-global-clipnorm"}, func(t *testing.T, dir string, replicas int) {
		if !regexp.MustCompile(`^(dist|method|opt|rule)-`).MatchString(filepath.Base(dir)) {
			return // it is about a layer
		}
		if replicas == 1 && !bytes.Contains(readFile(t, dir, "job.yaml"), []byte("batch_norm")) {
			replicas = 3
		}
		checkCase(t, dir, "reference", host.Set(fmt.Sprintf("strategy={type: mirrored, replicas: %d, shard_optimizer: true}", replicas)))
	})
}

func TestAShardedOptimizerOnPJRT(t *testing.T) {
	library := tooltest.PJRT(t)
	if !tooltest.Thorough() {
		t.Skip("it is among the thorough tests")
	}
	for _, name := range []string{"dist-embedding-adagrad", "rule-lamb-mirrored"} {
		dir := filepath.Join("../testdata/reference/cases", name)
		t.Run(name+"/ranks", func(t *testing.T) {
			t.Parallel()
			result := finishOnPJRTRanks(t, 2, caseJob(t, dir, "type: multi_worker, device: pjrt, shard_optimizer: true"))
			checkRun(t, dir, "cpu", result.Dir, result.Test.Loss)
		})
		t.Run(name+"/replicas", func(t *testing.T) {
			t.Parallel()
			job := caseJob(t, dir, "type: mirrored, replicas: 3, device: pjrt, shard_optimizer: true")
			result, err := host.Train(t.Context(), job, host.Options{Dir: t.TempDir(), PJRTLibrary: library})
			must(t, err)
			checkRun(t, dir, "cpu", result.Dir, result.Test.Loss)
		})
	}
}

// idsData returns the setting for rows of four ids below 4096, with a label each.
func idsData(t *testing.T) string {
	const rows = 48
	ids, labels := make([]float64, 4*rows), make([]float64, rows)
	for i := range ids {
		ids[i] = float64(i * i * 31 % 4096)
		labels[i/4] = float64(i % 3)
	}
	path := filepath.Join(t.TempDir(), "ids.safetensors")
	must(t, safetensors.Write(path, map[string]*tensor.Tensor{
		"x": tensor.FromFloat64s(tensor.Int32, tensor.Shape{rows, 4}, ids), "y": tensor.FromFloat64s(tensor.Int32, tensor.Shape{rows}, labels),
	}))
	return fmt.Sprintf("data={train: %q, test: %[1]q}", path)
}

const (
	// One variable of each is most of the model.
	wideModel  = "model=[{type: dense, units: 128}, {type: dense, name: wide, units: 256}, {type: dense, units: 3}]"
	tableModel = "model=[{type: embedding, name: wide, input_dim: 4096, output_dim: 8}, {type: flatten}, {type: dense, units: 3}]"
)

func TestShardingKeepsTheResults(t *testing.T) {
	float16 := []string{"train.precision=mixed_float16", "loss={type: softmax_cross_entropy, reduction: sum}", "train.epochs=8"}
	table := []string{tableModel, idsData(t), "train.batch_size=16"}
	for name, c := range map[string]struct {
		sets  []string
		quick bool
		// reorders says that a variable is cut although its elements are summed.
		reorders bool
	}{
		"adam":                      {quick: true},
		"two replicas a rank":       {sets: []string{"strategy.replicas=2", "train.batch_size=701"}},
		"the reference device":      {sets: []string{"strategy.replicas=2", "strategy.device=reference", "train.epochs=1"}},
		"a rank with no rows":       {sets: []string{"train.batch_size=2047", "model.bn.synchronized=true"}},
		"accumulation":              {sets: []string{"train.accumulate=2"}},
		"clipping by value":         {sets: []string{"optimizer.clipvalue=0.001"}},
		"clipping by norm":          {sets: []string{"optimizer.clipnorm=0.01"}},
		"clipping by global norm":   {sets: []string{"optimizer.global_clipnorm=0.01", "train.accumulate=2"}},
		"skipped steps":             {sets: append(float16, "train.accumulate=2")},
		"skipped steps of a method": {sets: append(float16, "method=sam")},
		"a method in rounds":        {sets: samSets},
		"weight averages":           {sets: []string{"optimizer.use_ema=true", "train.early_stopping={patience: 5, keep_best: true}"}},
		"a frozen layer":            {sets: []string{"model.hidden.trainable=false"}},
		"recomputation":             {sets: []string{"train.recompute=true"}},
		"fewer elements than ranks": {sets: []string{"model=[{type: dense, units: 2}, {type: dense, units: 1}, {type: dense, units: 3}]"}},
		"no state":                  {sets: []string{"optimizer=sgd"}},
		"lamb":                      {sets: []string{"optimizer=lamb"}},
		"adafactor":                 {sets: []string{"optimizer=adafactor", wideModel}},
		"muon":                      {sets: []string{"optimizer=muon", "train.accumulate=2"}},
		"shampoo":                   {sets: []string{"optimizer=shampoo"}},
		"a cut under lamb":          {sets: []string{"optimizer=lamb", wideModel, "train.epochs=1"}, reorders: true},
		"a cut under clipping":      {sets: []string{"optimizer.global_clipnorm=0.01", wideModel, "train.epochs=1"}, reorders: true},
		"a cut under muon":          {sets: []string{"optimizer=muon", wideModel, "train.epochs=1"}, reorders: true},
		"a cut in a branch":         {sets: []string{"optimizer=muon", wideModel, "train.epochs=2", "train.accumulate=2"}},
		"a table under adam":        {sets: table},
		"a sparse update":           {sets: append(table, "optimizer=adagrad", "strategy.replicas=2")},
		"sparse accumulation":       {sets: append(table, "optimizer=adagrad", "train.accumulate=2", "optimizer.global_clipnorm=0.01")},
	} {
		if !c.quick && !tooltest.Thorough() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := finishOnRanks(t, 3, t.TempDir(), workerJob(t, c.sets...))
			job := workerJob(t, append(slices.Clone(c.sets), sharded)...)
			got := finishOnRanks(t, 3, t.TempDir(), job)
			var tolerance *expectation
			if c.reorders {
				tolerance = &expectation{Rtol: 1e-4, Atol: 1e-5}
			}
			expectSameState(t, got.Dir, want.Dir, tolerance)
			if skips := strings.Contains(string(readFile(t, got.Dir, metricsFile)), "skipped"); skips != strings.HasPrefix(name, "skipped") {
				t.Errorf("steps were skipped: %t", skips)
			}

			e, err := host.ExplainOnRanks(t.Context(), job, 3, host.Options{})
			must(t, err)
			for _, v := range e.Variables {
				if v.Role == "optimizer" && v.Sharded == "" && tensor.Shape(v.Shape).Size() > 1 {
					t.Errorf("%s is not sharded: %s", v.Name, v.NotSharded)
				}
				if strings.HasPrefix(v.Name, "wide/kernel:") && c.reorders && v.Sharded != "elements" {
					t.Errorf("%s is not cut", v.Name)
				}
			}
		})
	}
}

func TestShardingFineTunes(t *testing.T) {
	if !tooltest.Thorough() {
		t.Skip("it is among the thorough tests")
	}
	model, rows := tinymodel.Llama().Write(t), plainTexts(t)
	for name, set := range map[string]string{"tied weights": "train.recompute=true", "lora": "pretrained.lora={rank: 2}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sets := []string{set, "optimizer=adamw", "strategy.type=multi_worker"}
			want := finishOnRanks(t, 2, t.TempDir(), tuningJob(t, model, rows, sets...))
			got := finishOnRanks(t, 2, t.TempDir(), tuningJob(t, model, rows, append(sets, sharded)...))
			expectSameState(t, got.Dir, want.Dir, nil)
		})
	}
}

func TestEachRankHoldsAnEvenShareOfGPT(t *testing.T) {
	if !tooltest.Thorough() {
		t.Skip("it builds the benchmark's layers")
	}
	layers := write(t, filepath.Join(t.TempDir(), "layers.wasm"), string(modeltest.Build(t, "../bench/layers").Wasm))
	tokens, ids := filepath.Join(t.TempDir(), "tokens.safetensors"), tensor.New(tensor.Int32, tensor.Shape{8, 512})
	must(t, safetensors.Write(tokens, map[string]*tensor.Tensor{"x": ids, "y": ids}))
	// On 8 ranks the largest variables are more than a share.
	for optimizer, counts := range map[string][]int{"adam": {2, 3}, "lamb": {8}, "muon": {8}} {
		for _, ranks := range counts {
			job := loadJob(t, "../bench/models/gpt.yaml", host.AddPlugin(layers), host.Set("optimizer="+optimizer),
				host.SetValue("test", "data.train", tokens), host.Set("train.batch_size=8"),
				host.Set("strategy={type: multi_worker}"), host.Set(sharded))
			e, err := host.ExplainOnRanks(t.Context(), job, ranks, host.Options{})
			must(t, err)
			even := float64(e.Sharding.Bytes) / float64(ranks)
			least, most := float64(slices.Min(e.Sharding.Held)), float64(slices.Max(e.Sharding.Held))
			if e.Sharding.Bytes < 25<<20 || least < 0.9*even || most > 1.1*even {
				t.Errorf("under %s, %d ranks hold %v of %d bytes", optimizer, ranks, e.Sharding.Held, e.Sharding.Bytes)
			}
		}
	}
}

func TestShardedRunsResumeAnywhere(t *testing.T) {
	t.Parallel()
	plain, job := workerJob(t, "optimizer.use_ema=true"), workerJob(t, "optimizer.use_ema=true", sharded)
	unbroken := finishOnRanks(t, 3, t.TempDir(), plain).Dir
	stopped := func(job *host.Job) string {
		dir, stop := t.TempDir(), make(chan struct{})
		_, errs := trainOnRanks(t, 3, dir, func(rank int, options *host.Options) *host.Job {
			if rank == 0 {
				options.Stop = stop
				options.Progress = func(p host.Progress) {
					if p.Step == 4 {
						close(stop)
					}
				}
			}
			return job
		})
		if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, host.ErrStopped) }) {
			t.Fatalf("got %v", errs)
		}
		return dir
	}
	with := stopped(job)
	expectSameState(t, finishOnRanks(t, 3, copyOf(t, with), nil).Dir, unbroken, nil)
	if !tooltest.Thorough() {
		return
	}
	without := stopped(plain)
	expectSameState(t, finishOnRanks(t, 3, copyOf(t, with), plain).Dir, unbroken, nil)
	expectSameState(t, finishOnRanks(t, 3, copyOf(t, without), job).Dir, unbroken, nil)
	expectSameState(t, finishOnRanks(t, 2, copyOf(t, with), nil).Dir, finishOnRanks(t, 2, copyOf(t, without), nil).Dir, nil)
	expectSameState(t, finish(t, with, job).Dir, finish(t, without, plain).Dir, nil)
}

// The rank with the bad row can give no share afterwards.
func TestAShardedRunIsSavedThoughItsLastEvaluationFails(t *testing.T) {
	t.Parallel()
	test := filepath.Join(t.TempDir(), "test.safetensors")
	must(t, safetensors.Write(test, map[string]*tensor.Tensor{
		"x": tensor.FromFloat64s(tensor.Int32, tensor.Shape{2, 4}, []float64{0, 1, 2, 3, 4, 5, 6, 5000}),
		"y": tensor.New(tensor.Int32, tensor.Shape{2}),
	}))
	sets := []string{tableModel, idsData(t), "train={batch_size: 16, epochs: 1}", sharded}
	want := finishOnRanks(t, 2, t.TempDir(), workerJob(t, sets...))
	dir, job := t.TempDir(), workerJob(t, append(sets, "data.test="+strconv.Quote(test))...)
	_, errs := trainOnRanks(t, 2, dir, func(int, *host.Options) *host.Job { return job })
	for _, err := range errs {
		expectError(t, err, "5000 is out of range")
	}
	expectSameState(t, dir, want.Dir, &expectation{})
}

func TestShardedRanksFailTogetherIfACheckpointCannotBeWritten(t *testing.T) {
	t.Parallel()
	dir, job := t.TempDir(), workerJob(t, sharded, "train.epochs=1")
	_, errs := trainOnRanks(t, 2, dir, func(_ int, options *host.Options) *host.Job {
		options.Progress = func(host.Progress) { _ = os.WriteFile(filepath.Join(dir, "checkpoints"), nil, 0o600) }
		return job
	})
	for _, err := range errs {
		expectError(t, err, "checkpoint")
	}
	if len(readTensors(t, dir, modelFile)) == 0 {
		t.Error("the model is empty")
	}
}

func TestShardedRanksNameTheCauseOfANaN(t *testing.T) {
	t.Parallel()
	failure := func(sets ...string) error {
		sets = append(sets, "optimizer={type: sgd, momentum: 0.9, learning_rate: 1e38}", "loss={type: softmax_cross_entropy, reduction: sum}")
		job := workerJob(t, sets...)
		_, errs := trainOnRanks(t, 2, t.TempDir(), func(int, *host.Options) *host.Job { return job })
		expectError(t, errs[0], "the first NaN or infinity came from")
		return errs[0]
	}
	if got, want := failure(sharded), failure(); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestShardingLowersTheMemoryThatIsChecked(t *testing.T) {
	t.Parallel()
	sets := []string{"model=[{type: dense, units: 2048}, {type: dense, units: 4096}, {type: dense, units: 3}]", "train.batch_size=8"}
	const weights = 2048 * 4096 * 4
	// Two slots take twice the weights' memory, and a quarter of that when they are sharded.
	options := host.Options{Limits: host.Limits{JobMemory: 5*weights + weights/2}}
	_, err := host.ExplainOnRanks(t.Context(), workerJob(t, sets...), 4, options)
	expectError(t, err, "--max-memory")
	_, err = host.ExplainOnRanks(t.Context(), workerJob(t, append(sets, sharded)...), 4, options)
	must(t, err)
}
