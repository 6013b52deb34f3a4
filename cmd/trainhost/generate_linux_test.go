package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestGenerateWritesOnlyTheTextToStdout(t *testing.T) {
	t.Parallel()
	model := tinymodel.Reciter('a', '\x1b', 'b', '\n', 'c', tokenizertest.EndOfText).Write(t)
	for _, c := range []struct {
		flags, stdin, stdout, stderr string
		status                       int
	}{
		{flags: "--prompt z --seed 7 --top-k 3", stdout: "a\x1bb\nc", stderr: "--top-k 3 --top-p 0.9 --seed 7\n"},
		{flags: "--prompt z --chat --system y", stdout: "c"}, // the template ends with a newline
		{flags: "--temperature 0 --max-tokens 2", stdin: "\uFEFFza\r\n", stdout: "\x1bb", stderr: "cut short after 2 tokens; --max-tokens"},
		{stdin: strings.Repeat("z", tinymodel.Positions), stdout: "a", stderr: "after 1 token, at the model's last position"},
		{flags: "--prompt z --system y", stderr: "add --chat", status: exitUsage},
		{flags: "--prompt z --temperature -1", stderr: "--temperature must be", status: exitUsage},
	} {
		var stdout, stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), "trainhost", append([]string{"generate", model}, strings.Fields(c.flags)...)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &stdout, &stderr
		err := cmd.Run()
		if cmd.ProcessState.ExitCode() != c.status || stdout.String() != c.stdout || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("%q gave %v, with %q on stdout and %q on stderr", c.flags, err, &stdout, &stderr)
		}
	}

	cmd := exec.CommandContext(t.Context(), "trainhost", "generate", model, "--prompt", "z", "--temperature", "0")
	shown, _ := io.ReadAll(startInTerminal(t, cmd)) // a terminal that closes gives an error
	if err := cmd.Wait(); err != nil || string(shown) != `a\x1bb`+"\r\nc\r\n" {
		t.Errorf("a terminal shows %q, and the command ended with %v", shown, err)
	}
}

func TestAnEndlessTextEndsWithItsReaderOrCtrlC(t *testing.T) {
	t.Parallel()
	tiny := tinymodel.Reciter('a', 'b')
	tiny.Config["max_position_embeddings"] = 1 << 30
	model := tiny.Write(t)
	for _, status := range []int{0, exitInterrupted} {
		cmd := exec.CommandContext(t.Context(), "trainhost", "generate", model, "--prompt=z", "--temperature=0", "--max-tokens=1000000000")
		reader := startPiped(t, cmd)
		start := make([]byte, 3)
		_, err := io.ReadFull(reader, start)
		tooltest.Check(t, err)
		if status == 0 {
			tooltest.Check(t, reader.Close())
		} else {
			tooltest.Check(t, cmd.Process.Signal(os.Interrupt))
		}
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != status || string(start) != "aba" {
			t.Errorf("the text starts with %q, and the command ended with %v", start, cmd.ProcessState)
		}
	}
}
