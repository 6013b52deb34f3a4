package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const resumableJob = `
model: [{type: dense, units: 16}, {type: batch_norm}, {type: relu}, {type: dropout, rate: 0.2}, {type: dense, units: 3}]
loss: softmax_cross_entropy
optimizer: adam
data: {train: "random:8:3", validation_split: 0.1, shuffle: true}
train: {batch_size: 61, steps: 1000000000, checkpoint_every: 7}
strategy: {type: mirrored, replicas: 2}
`

// resumable returns the arguments that start or continue one endless job, but for the directory.
func resumable(t *testing.T) []string {
	job := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(job, []byte(resumableJob), 0o666); err != nil {
		t.Fatal(err)
	}
	return []string{"run", job, "--threads", "1", "--resume", "--out"}
}

func succeed(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "trainhost", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

// expectResumeToMatch resumes without the job file.
func expectResumeToMatch(t *testing.T, dir, unbroken string, flags ...string) {
	t.Helper()
	if output := succeed(t, append([]string{"run", "--threads", "1", "--resume", "--out", dir}, flags...)...); !strings.Contains(output, "resuming ") {
		t.Errorf("the run did not go on from a checkpoint:\n%s", output)
	}
	expectSameFiles(t, dir, unbroken)
}

func expectSameFiles(t *testing.T, dir, unbroken string) {
	t.Helper()
	for _, name := range []string{"model.safetensors", "metrics.jsonl"} {
		got, gotErr := os.ReadFile(filepath.Join(dir, name))
		want, wantErr := os.ReadFile(filepath.Join(unbroken, name))
		if err := errors.Join(gotErr, wantErr); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from that of an unbroken run; error %v", name, err)
		}
	}
}

func sizeOf(dir, name string) int64 {
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return -1
	}
	return info.Size()
}

// Each kill waits for a point in the run and not for a time, so that it lands there on a machine of any speed.
func TestKilledRunsEndWithTheSameBits(t *testing.T) {
	const kills, whileStarting, mostBytesBetween = 20, 4, 2000
	args, dir, random := resumable(t), t.TempDir(), rand.New(rand.NewPCG(8, 0))
	for kill := range kills {
		target := sizeOf(dir, "metrics.jsonl") + 1 + random.Int64N(mostBytesBetween)
		reached := func() bool { return sizeOf(dir, "metrics.jsonl") >= target }
		if kill < whileStarting {
			name := [whileStarting]string{"run.lock", "plugins", "job.yaml", "checkpoints"}[kill]
			reached = func() bool { return sizeOf(dir, name) >= 0 }
		}
		var output bytes.Buffer
		cmd := exec.CommandContext(t.Context(), "trainhost", append(args, dir)...)
		cmd.Stderr = &output
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		for !reached() && len(ended) == 0 {
			time.Sleep(100 * time.Microsecond)
		}
		time.Sleep(time.Duration(random.Int64N(int64(time.Millisecond))))
		_ = cmd.Process.Kill()
		if err := <-ended; err == nil || strings.Contains(output.String(), "trainhost: ") || strings.Contains(output.String(), "warning") {
			t.Fatalf("kill %d: the run ended by itself, or found damage: %v\n%s", kill, err, &output)
		}
	}
	metrics, _ := os.ReadFile(filepath.Join(dir, "metrics.jsonl"))
	end, unbroken := strconv.Itoa(bytes.Count(metrics, []byte("\n"))+50), t.TempDir()
	succeed(t, append(args, unbroken, "--steps", end)...)
	expectResumeToMatch(t, dir, unbroken, "--steps", end)
}

func TestSignalsSaveACheckpoint(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	args := resumable(t)
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		dir := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "trainhost", append(args, dir, "--set", "train.checkpoint_every=1000000000")...)
		stderr, err := cmd.StderrPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewReader(stderr)
		for line := ""; err == nil && !strings.Contains(line, " loss "); {
			line, err = lines.ReadString('\n')
		}
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		rest, _ := io.ReadAll(lines)
		_ = cmd.Wait()
		_, step, _ := strings.Cut(string(rest), "interrupted after step ")
		if step, _, _ = strings.Cut(step, ";"); cmd.ProcessState.ExitCode() != exitInterrupted {
			t.Fatalf("%v: %v\n%s", signal, cmd.ProcessState, rest)
		}
		unbroken := t.TempDir()
		succeed(t, append(args, unbroken, "--steps", step)...)
		if output := succeed(t, append(args, dir, "--steps", step)...); !strings.Contains(output, "from step "+step+"\n") {
			t.Errorf("%v after step %s, and then:\n%s", signal, step, output)
		}
		expectSameFiles(t, dir, unbroken)
	}
}

func TestAFileSizeLimitLosesNoCheckpoint(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no limit on the size of a process's files")
	}
	tooltest.Need(t, "sh")
	args := append([]string{"run", "--set", "model.0.units=4096", "--steps", "9"}, resumable(t)[1:]...)
	dir, unbroken := t.TempDir(), t.TempDir()
	succeed(t, append(args, unbroken)...)
	succeed(t, append(args, dir, "--steps", "3")...)
	// 64 blocks hold the job and the metrics, but no checkpoint.
	limited := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `ulimit -f 64 && exec trainhost "$@"`, "sh"}, append(args, dir)...)...)
	if output, _ := limited.CombinedOutput(); limited.ProcessState.ExitCode() != exitFailed || !strings.Contains(string(output), "cannot save a checkpoint") {
		t.Fatalf("%v\n%s", limited.ProcessState, output)
	}
	expectResumeToMatch(t, dir, unbroken)
}
