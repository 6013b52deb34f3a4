package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// sweepOf returns the arguments that start or continue a sweep of the resumable job, but for the directory.
func sweepOf(t *testing.T, flags ...string) []string {
	args := append([]string{"sweep", resumable(t)[1], "--over", "train.seed=0,1"}, flags...)
	return append(args, "--resume", "--out")
}

func runsIn(dir string) []string {
	runs, _ := filepath.Glob(filepath.Join(dir, "0*"))
	return runs
}

// start returns a channel that tells when the command has ended.
func start(t *testing.T, cmd *exec.Cmd) <-chan error {
	tooltest.Check(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return ended
}

// awaitFiles returns once that many files match the pattern, or the command has ended.
func awaitFiles(pattern string, count int, ended <-chan error) {
	for len(ended) == 0 {
		if found, _ := filepath.Glob(pattern); len(found) >= count {
			return
		}
		time.Sleep(200 * time.Microsecond)
	}
}

// tableOf runs a sweep to its end, and returns what it prints.
func tableOf(t *testing.T, args []string, dir string) string {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "trainhost", append(args, dir)...)
	cmd.Stderr = &log
	table, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	return strings.ReplaceAll(string(table), dir, "DIR")
}

func skipUnlessThorough(t *testing.T) {
	t.Helper()
	tooltest.NeedThorough(t)
}

func TestAKilledSweepGivesTheTableOfAnUnbrokenOne(t *testing.T) {
	skipUnlessThorough(t)
	t.Parallel()
	args := sweepOf(t, "--over", "optimizer.learning_rate=0.01,1e30,0.1", "--steps", "30")
	dir, unbroken, random := t.TempDir(), t.TempDir(), rand.New(rand.NewPCG(22, 0))
	// Each kill waits for that many files, and not for a time, so that it lands there on a machine of any speed.
	points := []struct {
		pattern string
		count   int
	}{
		{"sweep.lock", 1}, {"sweep.json", 1}, {"0*/run.lock", 1}, {"0*/job.yaml", 1}, {"0*/checkpoints/*.ckpt", 1},
		{"0*/failure.json", 1}, {"0*/model.safetensors", 2}, {"0*", 5},
	}
	for _, at := range points {
		var log bytes.Buffer
		cmd := exec.CommandContext(t.Context(), "trainhost", append(args, dir)...)
		cmd.Stderr = &log
		ended := start(t, cmd)
		awaitFiles(filepath.Join(dir, at.pattern), at.count, ended)
		time.Sleep(time.Duration(random.Int64N(int64(time.Millisecond))))
		_ = cmd.Process.Kill()
		if <-ended; strings.Contains(log.String(), "trainhost: ") || strings.Contains(log.String(), "damaged") {
			t.Fatalf("before the kill at %v:\n%s", at, &log)
		}
	}
	got, want := tableOf(t, args, dir), tableOf(t, args, unbroken)
	if got != want || !strings.Contains(want, "diverged") {
		t.Errorf("the table is\n%s\nwant\n%s", got, want)
	}
	runs, finished := runsIn(unbroken), 0
	for _, run := range runs {
		if sizeOf(run, "failure.json") < 0 {
			finished++
			expectSameFiles(t, filepath.Join(dir, filepath.Base(run)), run)
		}
	}
	if len(runs) != 6 || finished != 4 {
		t.Errorf("%d of the runs %q have finished", finished, runs)
	}
}

func TestCtrlCSavesEveryLiveRunOfASweep(t *testing.T) {
	skipUnlessThorough(t)
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	t.Parallel()
	dir := t.TempDir()
	args := sweepOf(t, "--over", "optimizer.type=adam,sgd", "--parallel", "2", "--set", "train.checkpoint_every=1000000000")
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "trainhost", append(args, dir)...)
	cmd.Stderr = &log
	ended := start(t, cmd)
	awaitFiles(filepath.Join(dir, "0*", "job.yaml"), 2, ended)
	for _, run := range runsIn(dir) {
		for sizeOf(run, "metrics.jsonl") <= 0 && len(ended) == 0 {
			time.Sleep(time.Millisecond)
		}
	}
	tooltest.Check(t, cmd.Process.Signal(os.Interrupt))
	<-ended
	saved, _ := filepath.Glob(filepath.Join(dir, "0*", "checkpoints", "*.ckpt"))
	isTold := strings.Contains(log.String(), "interrupted after 0 of 4 runs; to continue")
	if cmd.ProcessState.ExitCode() != exitInterrupted || !isTold || len(saved) != 2 || len(runsIn(dir)) != 2 {
		t.Errorf("the sweep ended with %v and the checkpoints %q:\n%s", cmd.ProcessState, saved, &log)
	}
}

func TestAFullDiskEndsASweep(t *testing.T) {
	skipUnlessThorough(t)
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no limit on the size of a process's files")
	}
	tooltest.Need(t, "sh")
	t.Parallel()
	dir, args := t.TempDir(), sweepOf(t, "--steps", "2", "--parallel", "1")
	// 64 blocks hold the manifest, but no module.
	shell := append([]string{"-c", `ulimit -f 64 && exec trainhost "$@"`, "sh"}, append(args, dir)...)
	limited := exec.CommandContext(t.Context(), "sh", shell...)
	output, _ := limited.CombinedOutput()
	if limited.ProcessState.ExitCode() != exitFailed || !regexp.MustCompile(`has stopped at the run with train.seed=0: .*too large`).Match(output) {
		t.Fatalf("%v\n%s", limited.ProcessState, output)
	}
	if output := succeed(t, append(args, dir)...); !strings.Contains(output, "training 2 runs") {
		t.Errorf("with room again:\n%s", output)
	}
}

func TestASweepIsRefusedUnderMPI(t *testing.T) {
	skipUnlessThorough(t)
	t.Parallel()
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		dir := filepath.Join(t.TempDir(), "sweep")
		output, err := launcher.Command(t, 2, append(append([]string{"trainhost"}, sweepOf(t)...), dir)...).CombinedOutput()
		if err == nil || bytes.Count(output, []byte("a sweep runs in one process")) != 1 || sizeOf(dir, "") >= 0 {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

func TestTheGuideToComparingAnOptimizer(t *testing.T) {
	skipUnlessThorough(t)
	t.Parallel()
	page, err := os.ReadFile("../../docs/compare-an-optimizer.md")
	tooltest.Check(t, err)
	examples, err := filepath.Abs("../../examples")
	tooltest.Check(t, err)
	dir := t.TempDir()
	for _, block := range regexp.MustCompile("(?s)```sh\r?\n(.*?)```").FindAllSubmatch(page, -1) {
		for line := range strings.Lines(regexp.MustCompile(`\\\r?\n`).ReplaceAllString(string(block[1]), "")) {
			words := strings.Fields(line)
			for i, word := range words {
				if rest, ok := strings.CutPrefix(word, "examples/"); ok {
					words[i] = filepath.Join(examples, rest)
				}
			}
			cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
			cmd.Dir = dir
			if output, err := cmd.CombinedOutput(); err != nil || bytes.Contains(output, []byte("edge of the range")) {
				t.Fatalf("%s: %v\n%s", line, err, output)
			}
		}
	}
	if html, err := os.ReadFile(filepath.Join(dir, "lion.html")); err != nil || !bytes.Contains(html, []byte("<svg")) {
		t.Errorf("the page has no chart: %v", err)
	}

	// What the guide says of the table must hold on any processor.
	comparison, err := host.Compare(t.Context(), []string{filepath.Join(dir, "runs", "lion")}, host.CompareOptions{})
	tooltest.Check(t, err)
	loss := map[string]float64{}
	for _, r := range comparison.Runs {
		if r.Seed < 3 && r.TestLoss != nil {
			loss[fmt.Sprint(r.Settings["optimizer.type"], " ", r.Settings["optimizer.learning_rate.initial_learning_rate"])] += *r.TestLoss / 3
		}
	}
	isClose := loss["lion 0.01"] < 2*loss["adamw 0.03"] && loss["adamw 0.03"] < 2*loss["lion 0.01"]
	if len(comparison.Runs) != 26 || len(loss) != 8 || !isClose || !(1.5*loss["lion 0.003"] < loss["adamw 0.003"]) {
		t.Errorf("%d runs have the mean losses %v", len(comparison.Runs), loss)
	}
}
