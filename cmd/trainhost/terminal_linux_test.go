package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// rarelySaved is a run that has no checkpoint but the one that an interrupt saves.
func rarelySaved(t *testing.T, dir string) []string {
	return append(resumable(t), dir, "--set", "train.checkpoint_every=1000000000")
}

func awaitSteps(t *testing.T, dir string) {
	t.Helper()
	before := max(sizeOf(dir, "metrics.jsonl"), 0)
	eventually(t, "more steps", func() bool { return sizeOf(dir, "metrics.jsonl") > before })
}

func expectInterrupted(t *testing.T, cmd *exec.Cmd, dir string) {
	t.Helper()
	_ = cmd.Wait()
	if saved := checkpointsIn(dir); cmd.ProcessState.ExitCode() != exitInterrupted || len(saved) != 1 {
		t.Errorf("the run ended with %v and the checkpoints %q", cmd.ProcessState, saved)
	}
}

func checkpointsIn(dir string) []string {
	saved, _ := filepath.Glob(filepath.Join(dir, "checkpoints", "*.ckpt"))
	return saved
}

// startPiped returns the end of the pipe that tee or head would read.
func startPiped(t *testing.T, cmd *exec.Cmd) *os.File {
	reader, writer, err := os.Pipe()
	tooltest.Check(t, err)
	defer writer.Close()
	t.Cleanup(func() { _ = reader.Close() })
	cmd.Stdout, cmd.Stderr = writer, writer
	tooltest.Check(t, cmd.Start())
	return reader
}

func TestCtrlCThroughAPipeSavesACheckpoint(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "trainhost", rarelySaved(t, dir)...)
	tee := startPiped(t, cmd)
	awaitSteps(t, dir)
	tooltest.Check(t, tee.Close())
	tooltest.Check(t, cmd.Process.Signal(os.Interrupt))
	expectInterrupted(t, cmd, dir)
}

func TestARunOutlivesItsReader(t *testing.T) {
	t.Parallel()
	tooltest.Need(t, "sh")
	for _, redirection := range []string{"", ">&- 2>&-"} {
		dir := t.TempDir()
		args := append([]string{"-c", `exec trainhost "$@" ` + redirection, "sh"}, append(resumable(t), dir, "--steps", "20")...)
		cmd := exec.CommandContext(t.Context(), "sh", args...)
		tooltest.Check(t, startPiped(t, cmd).Close())
		if err := cmd.Wait(); err != nil || sizeOf(dir, "model.safetensors") < 0 {
			t.Errorf("%q: the run ended with %v, and a model of %d bytes", redirection, err, sizeOf(dir, "model.safetensors"))
		}
	}
}

func TestAResultThatCannotBeWrittenIsAFailure(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	tooltest.Check(t, err)
	defer full.Close()
	cmd := exec.CommandContext(t.Context(), "trainhost", "version")
	cmd.Stdout = full
	if _ = cmd.Run(); cmd.ProcessState.ExitCode() != exitFailed {
		t.Errorf("the command ended with %v", cmd.ProcessState)
	}
}

func TestAReaderThatStallsDoesNotBlockAnInterrupt(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	tooltest.Check(t, err)
	defer writer.Close()
	defer reader.Close()
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "trainhost", rarelySaved(t, dir)...)
	cmd.Stderr = writer
	tooltest.Check(t, cmd.Start())
	awaitSteps(t, dir)
	room := []unix.PollFd{{Fd: int32(writer.Fd()), Events: unix.POLLOUT}}
	go func() { _, _ = writer.Write(make([]byte, 1<<20)) }()
	eventually(t, "a full pipe", func() bool {
		ready, err := unix.Poll(room, 0)
		return ready == 0 && err == nil
	})
	tooltest.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	expectInterrupted(t, cmd, dir)
}

// startInTerminal makes a new pseudo-terminal the command's own, and returns the end that a terminal window holds.
func startInTerminal(t *testing.T, cmd *exec.Cmd) *os.File {
	window, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	tooltest.Check(t, err)
	t.Cleanup(func() { _ = window.Close() })
	tooltest.Check(t, unix.IoctlSetPointerInt(int(window.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(window.Fd()), unix.TIOCGPTN)
	tooltest.Check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	tooltest.Check(t, err)
	defer terminal.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	tooltest.Check(t, cmd.Start())
	return window
}

func TestClosingTheTerminalSavesACheckpoint(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// The tests themselves may run under nohup.
	cmd := exec.CommandContext(t.Context(), "env", append([]string{"--default-signal=HUP", "trainhost"}, rarelySaved(t, dir)...)...)
	window := startInTerminal(t, cmd)
	awaitSteps(t, dir)
	tooltest.Check(t, window.Close())
	_ = cmd.Process.Signal(syscall.SIGHUP) // a shell passes it on, and the run may have ended by now
	expectInterrupted(t, cmd, dir)
}

func TestNohupKeepsARunGoing(t *testing.T) {
	t.Parallel()
	tooltest.Need(t, "nohup")
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "nohup", append([]string{"trainhost"}, rarelySaved(t, dir)...)...)
	_, err := bufio.NewReader(startPiped(t, cmd)).ReadString('\n')
	tooltest.Check(t, err)
	awaitSteps(t, dir)
	tooltest.Check(t, cmd.Process.Signal(syscall.SIGHUP))
	awaitSteps(t, dir)
	awaitSteps(t, dir) // a run that stops writes its metrics only once more
	tooltest.Check(t, cmd.Process.Signal(os.Interrupt))
	expectInterrupted(t, cmd, dir)
}

func TestHangupOfOneRankSavesACheckpoint(t *testing.T) {
	t.Parallel()
	tooltest.EachMPI(t, func(t *testing.T, launcher tooltest.Launcher) {
		dir := t.TempDir()
		l := pair{launcher: launcher, inner: "env --default-signal=HUP"}.start(t, rarelySaved(t, dir)...)
		awaitSteps(t, dir)
		tooltest.Check(t, l.signal(t, 1, syscall.SIGHUP))
		expectInterrupted(t, l.Cmd, dir)
	})
}
