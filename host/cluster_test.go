package host_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// trainOnRanks returns rank 0's result and every rank's error. Only rank 0 is given dir; the others must leave theirs empty.
func trainOnRanks(t *testing.T, ranks int, dir string, setup func(rank int, options *host.Options) *host.Job) (first host.Result, errs []error) {
	errs = make([]error, ranks)
	elsewhere := t.TempDir()
	var all sync.WaitGroup
	for rank, c := range host.InProcessCluster(ranks) {
		options := host.Options{Dir: dir, Cluster: c, Resume: true, Threads: 1}
		if rank > 0 {
			options.Dir = elsewhere
		}
		job := setup(rank, &options)
		all.Go(func() {
			defer c.Close()
			var result host.Result
			if job == nil {
				if job, errs[rank] = c.LoadRunJob(t.Context(), options.Dir); job == nil {
					return
				}
			}
			if result, errs[rank] = host.Train(t.Context(), job, options); rank == 0 {
				first = result
			}
		})
	}
	all.Wait()
	if written, _ := os.ReadDir(elsewhere); len(written) > 0 {
		t.Errorf("a rank other than 0 wrote %v", written)
	}
	return first, errs
}

func finishOnRanks(t *testing.T, ranks int, dir string, job *host.Job) host.Result {
	t.Helper()
	result, errs := trainOnRanks(t, ranks, dir, func(int, *host.Options) *host.Job { return job })
	must(t, errors.Join(errs...))
	return result
}

func workerJob(t *testing.T, sets ...string) *host.Job {
	return smallJob(t, append([]string{"strategy={type: multi_worker}"}, sets...)...)
}

// layout is a way to run a mirrored reference case on ranks.
type layout struct {
	dir             string
	ranks, replicas int
}

func (l layout) String() string {
	return fmt.Sprintf("%s/%dx%d", filepath.Base(l.dir), l.ranks, l.replicas)
}

// layouts gives each replica a rank, and splits four also as two ranks of two. Unless the tests are thorough, it keeps only the named cases.
func layouts(t *testing.T, quick ...string) (all []layout) {
	jobs, _ := filepath.Glob("../testdata/reference/cases/*/job.yaml")
	mirrored := regexp.MustCompile(`type: mirrored, replicas: (\d+)`)
	for _, path := range jobs {
		dir := filepath.Dir(path)
		match := mirrored.FindSubmatch(readFile(t, dir, "job.yaml"))
		if match == nil || (!tooltest.Thorough() && !slices.Contains(quick, filepath.Base(dir))) {
			continue
		}
		replicas, _ := strconv.Atoi(string(match[1]))
		if all = append(all, layout{dir, replicas, 1}); replicas == 4 {
			all = append(all, layout{dir, 2, 2})
		}
	}
	if len(all) < len(quick) {
		t.Fatalf("found only %v", all)
	}
	return all
}

func (l layout) job(t *testing.T, device string) *host.Job {
	return loadJob(t, filepath.Join(l.dir, "job.yaml"), host.Set(fmt.Sprintf("strategy={type: multi_worker, replicas: %d, device: %s}", l.replicas, device)),
		host.SetValue("test", "data.test", filepath.Join(l.dir, "data.safetensors")))
}

func TestReferenceCasesOnRanks(t *testing.T) {
	for _, l := range layouts(t, "bn-synchronized-uneven", "dist-accumulate", "dist-embedding-sgd", "dist-empty-replica", "opt-global-clipnorm") {
		for _, device := range []string{"cpu", "reference"} {
			t.Run(l.String()+"/"+device, func(t *testing.T) {
				t.Parallel()
				result := finishOnRanks(t, l.ranks, t.TempDir(), l.job(t, device))
				checkRun(t, l.dir, device, result.Dir, result.Test.Loss)
			})
		}
	}
}

// Two ranks and two replicas draw the same numbers and take the same rows, so they differ only by rounding.
func TestRanksTrainLikeReplicas(t *testing.T) {
	for name, sets := range map[string][]string{
		"dropout":        nil,
		"an empty shard": {"train.batch_size=2047", "model.bn.synchronized=true", "optimizer={type: sgd, global_clipnorm: 0.1}"},
		"skipped steps":  {"train.precision=mixed_float16", "loss={type: softmax_cross_entropy, reduction: sum}", "train.epochs=8", "train.accumulate=2"},
		"early stopping": {"train.epochs=50", "train.early_stopping={patience: 1, min_delta: 10}", "metrics=[{type: top_k_accuracy, k: 2}]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, got := finish(t, t.TempDir(), smallJob(t, sets...)), finishOnRanks(t, 2, t.TempDir(), workerJob(t, sets...))
			if got.Step != want.Step || got.StoppedEarly != want.StoppedEarly || got.Rows != want.Rows {
				t.Fatalf("got %+v, want %+v", got, want)
			}
			if skips := strings.Contains(string(readFile(t, got.Dir, metricsFile)), "skipped"); skips != (name == "skipped steps") {
				t.Errorf("steps were skipped: %t", skips)
			}
			near := expectation{Rtol: 1e-3, Atol: 1e-4}
			near.compare(t, "the loss", loggedLosses(t, got.Dir), loggedLosses(t, want.Dir))
			near.compare(t, "the scores", []float64{got.Test.Loss, got.Test.Metrics["top_k_accuracy"]}, []float64{want.Test.Loss, want.Test.Metrics["top_k_accuracy"]})
			const local = "bn/moving_variance"
			near.compare(t, local, readTensors(t, got.Dir, modelFile)[local].Float64s(), readTensors(t, want.Dir, modelFile)[local].Float64s())
		})
	}
}

func TestRanksStopAndResume(t *testing.T) {
	t.Parallel()
	job, dir, stop := workerJob(t), t.TempDir(), make(chan struct{})
	unbroken := finishOnRanks(t, 3, t.TempDir(), job)
	stopped, errs := trainOnRanks(t, 3, dir, func(rank int, options *host.Options) *host.Job {
		if options.Progress = func(p host.Progress) {
			if p.Step == 4 {
				close(stop) // which would panic if several ranks reported progress
			}
		}; rank == 2 {
			options.Stop = stop
		}
		return job
	})
	if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, host.ErrStopped) }) {
		t.Fatalf("got %v", errs)
	}
	fewer, alone := copyOf(t, dir), copyOf(t, dir)
	for _, result := range []host.Result{finishOnRanks(t, 3, dir, nil), finishOnRanks(t, 2, fewer, nil), finish(t, alone, job)} {
		if result.FirstStep != stopped.Step || result.Step != unbroken.Step {
			t.Errorf("a run that stopped at step %d went from %d to %d", stopped.Step, result.FirstStep, result.Step)
		}
	}
	finishOnRanks(t, 3, dir, nil) // has nothing left to do
	expectSameRun(t, dir, unbroken.Dir)
}

// The command cancels a run that has not ended some time after a signal, and a large checkpoint may take longer.
func TestRanksFinishTheCheckpointOfAStopThoughCancelled(t *testing.T) {
	for _, sharded := range []string{"false", "true"} {
		dir, stop := t.TempDir(), make(chan struct{})
		job := workerJob(t, "train.checkpoint_every=1000", "strategy.shard_optimizer="+sharded)
		ctx, cancel := context.WithCancel(t.Context())
		var all sync.WaitGroup
		all.Go(func() {
			for ; ctx.Err() == nil; runtime.Gosched() {
				if begun, _ := os.ReadDir(filepath.Join(dir, "checkpoints")); len(begun) > 0 {
					cancel()
				}
			}
		})
		for _, c := range host.InProcessCluster(2) {
			all.Go(func() {
				defer cancel()
				defer c.Close()
				options := host.Options{Dir: dir, Cluster: c, Threads: 1, Stop: stop, Progress: func(p host.Progress) {
					if p.Step == 2 {
						close(stop)
					}
				}}
				if _, err := host.Train(ctx, job, options); !errors.Is(err, host.ErrStopped) {
					t.Errorf("with shard_optimizer %s, rank %d got %v", sharded, c.Rank(), err)
				}
			})
		}
		all.Wait()
		if saved, _ := filepath.Glob(filepath.Join(dir, "checkpoints", "*.ckpt")); len(saved) != 1 {
			t.Errorf("with shard_optimizer %s, got the checkpoints %q", sharded, saved)
		}
	}
}

func TestRanksFailTogether(t *testing.T) {
	write := func(name string, tensors map[string]*tensor.Tensor) string {
		path := filepath.Join(t.TempDir(), name)
		must(t, safetensors.Write(path, tensors))
		return strconv.Quote(path)
	}
	weights := write("init.safetensors", map[string]*tensor.Tensor{"hidden/kernel": tensor.New(tensor.Float32, tensor.Shape{4, 4})})
	ids := write("ids.safetensors", map[string]*tensor.Tensor{
		"x": tensor.FromFloat64s(tensor.Int32, tensor.Shape{4, 1}, []float64{0, 1, 2, 9}), "y": tensor.FromFloat64s(tensor.Int32, tensor.Shape{4}, []float64{0, 1, 2, 0}),
	})
	for name, c := range map[string]struct {
		all, second []string
		want        string
	}{
		"another job":      {nil, []string{"optimizer.learning_rate=0.5"}, "job: rank 1 has `optimizer: {type: adam, learning_rate: 0.5"},
		"other data":       {nil, []string{`data.test="random:4:2"`}, "data: rank 1 has `test data of 2048 rows"},
		"other weights":    {nil, []string{"train.init=" + weights}, "starting values: rank 1 has `hidden/kernel"},
		"a missing file":   {nil, []string{"data.train=absent.npz"}, "rank 1: "},
		"another strategy": {[]string{"strategy.type=mirrored"}, nil, "add --strategy multi_worker"},
		"a bad row": {
			[]string{"data={train: " + ids + ", shuffle: false}", "model=[{type: embedding, input_dim: 3, output_dim: 3}, {type: flatten}]"}, nil,
			"rank 1: step 1: row 3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "run")
			_, errs := trainOnRanks(t, 2, dir, func(rank int, _ *host.Options) *host.Job {
				return workerJob(t, slices.Concat(c.all, c.second[:rank*len(c.second)])...)
			})
			for _, err := range errs {
				expectError(t, err, c.want)
				if _, mistake := errors.AsType[*host.JobError](err); mistake != (name == "a missing file" || name == "another strategy") {
					t.Errorf("%v is a JobError: %t", err, mistake)
				}
			}
			if _, err := os.Stat(dir); err == nil {
				t.Error("the run left a directory")
			}
		})
	}
}

func TestRanksNameAnotherPlugin(t *testing.T) {
	modules := []string{guest{}.write(t), guest{body: applyTanh}.write(t)}
	_, errs := trainOnRanks(t, 2, t.TempDir(), func(rank int, _ *host.Options) *host.Job {
		return probeJob(t, modules[rank], "strategy.type=multi_worker")
	})
	for _, err := range errs {
		expectError(t, err, "plugins: rank 1 has `SHA-256 ")
		expectError(t, err, "program: rank 1 has `training on 2 rows")
	}
}

func TestRanksThatDriftApartSaveNothing(t *testing.T) {
	// The kernel breaks the rules: it keeps this rank's rows, and its next run puts one of them in a mirrored variable.
	module := guest{
		body: applyKernel + `(local.set $h (call $create_variable $"v" (i32.const 0)))
			(drop (call $assign (local.get $h) (call $apply_kernel (call $read_variable (local.get $h))) (i32.const 0)))`,
		kernel: `(if (global.get $kept)
			(then (call $write_buffer (call $get_handle (local.get $call) $"outputs" (i32.const 0)) (i32.const 256) (i32.const 4)))
			(else (call $read_buffer (local.get $x) (i32.const 256) (i32.const 32))))
			(global.set $kept (i32.eqz (global.get $kept)))`,
	}.write(t)
	dir := t.TempDir()
	_, errs := trainOnRanks(t, 2, dir, func(int, *host.Options) *host.Job {
		return probeJob(t, module, "strategy.type=multi_worker", "train.checkpoint_every=1")
	})
	for _, err := range errs {
		expectError(t, err, "mirrored variables after step 1: rank 1 has `p/v with checksum")
	}
	if saved, _ := filepath.Glob(filepath.Join(dir, "checkpoints", "*")); len(saved) > 0 {
		t.Errorf("the run saved %v", saved)
	}
}

func TestMultiWorkerNeedsALauncher(t *testing.T) {
	if _, err := host.Train(t.Context(), workerJob(t), host.Options{Dir: t.TempDir()}); !errors.Is(err, host.ErrNoLauncher) {
		t.Errorf("got %v", err)
	}
}

// TestReferenceCasesOnMPI starts its own binary once for each number of ranks, and those train all cases of that number.
func TestReferenceCasesOnMPI(t *testing.T) {
	const outVariable, ranksVariable = "TRAINHOST_TEST_OUT", "TRAINHOST_TEST_RANKS"
	const shardedCase = "../testdata/reference/cases/dist-embedding-adam"
	byRanks := map[int][]layout{}
	for _, l := range layouts(t, "core-conv-bn-adam-mirrored", "dist-embedding-adagrad") {
		byRanks[l.ranks] = append(byRanks[l.ranks], l)
	}
	if os.Getenv(tooltest.RankVariable) != "" {
		c, err := host.JoinCluster(t.Context(), 0)
		must(t, err)
		ranks, _ := strconv.Atoi(os.Getenv(ranksVariable))
		for _, l := range byRanks[ranks] {
			_, err := host.Train(t.Context(), l.job(t, "cpu"), host.Options{Dir: filepath.Join(os.Getenv(outVariable), l.String()), Cluster: c})
			must(t, err)
		}
		job := caseJob(t, shardedCase, "type: multi_worker, shard_optimizer: true")
		_, err = host.Train(t.Context(), job, host.Options{Dir: filepath.Join(os.Getenv(outVariable), fmt.Sprint("sharded", ranks)), Cluster: c})
		must(t, err)
		_, err = c.Close()
		must(t, err)
		return
	}
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		out := t.TempDir()
		for ranks, cases := range byRanks {
			cmd := launcher.Command(t, ranks, os.Args[0], "-test.run=^TestReferenceCasesOnMPI$")
			cmd.Env = append(cmd.Env, outVariable+"="+out, ranksVariable+"="+strconv.Itoa(ranks))
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			check := func(name, caseDir string) {
				t.Run(name, func(t *testing.T) {
					dir := filepath.Join(out, name)
					logged := regexp.MustCompile(`"test_loss": ([^,}]+)`).FindAllSubmatch(readFile(t, dir, metricsFile), -1)
					loss, err := strconv.ParseFloat(string(logged[len(logged)-1][1]), 64)
					must(t, err)
					checkRun(t, caseDir, "cpu", dir, loss)
				})
			}
			for _, l := range cases {
				check(l.String(), l.dir)
			}
			check(fmt.Sprint("sharded", ranks), shardedCase)
		}
	})
}
