package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

// longLoop is a layer that prints its input, and then squares a large matrix in each of ten million turns, which would take days.
const longLoop = `
(import "trainhost_v1" "describe" (func $describe (param i32 i32)))
(import "trainhost_v1" "get_handle" (func $get (param i32 i32 i32 i32) (result i32)))
(import "trainhost_v1" "put_handle" (func $put (param i32 i32 i32 i32)))
(import "trainhost_v1" "op" (func $op (param i32 i32 i32 i32 i32) (result i32)))
(import "trainhost_v1" "debug_print" (func $print (param i32 i32 i32)))
(import "trainhost_v1" "scan_begin" (func $begin (param i32 i32 i32 i32 i64 i32) (result i32)))
(import "trainhost_v1" "scan_end" (func $end (param i32 i32 i32 i32)))
(memory (export "memory") 1)
(data (i32.const 16) "inputs  outputs matmul  started {\"components\":[{\"name\":\"long\",\"kind\":\"layer\"}]}")
(func (export "trainhost_describe") (call $describe (i32.const 48) (i32.const 47)))
(func (export "trainhost_call") (param $call i32)
  (i32.store (i32.const 0) (call $get (local.get $call) (i32.const 16) (i32.const 6) (i32.const 0)))
  (call $print (i32.const 40) (i32.const 7) (i32.load (i32.const 0)))
  (drop (call $begin (i32.const 0) (i32.const 1) (i32.const 0) (i32.const 0) (i64.const 10000000) (i32.const 0)))
  (i32.store (i32.const 4) (i32.load (i32.const 0)))
  (i32.store (i32.const 0) (call $op (i32.const 32) (i32.const 6) (i32.const 0) (i32.const 2) (i32.const 0)))
  (call $end (i32.const 0) (i32.const 1) (i32.const 0) (i32.const 0))
  (call $put (local.get $call) (i32.const 24) (i32.const 7) (i32.load (i32.const 0))))`

const longLoopJob = `
plugins: [long.wasm]
model: [long, {type: dense, units: 3}]
loss: softmax_cross_entropy
optimizer: sgd
data: {train: "random:256:3"}
train: {batch_size: 256, steps: 1}
`

func longLoopDir(t *testing.T) string {
	dir := t.TempDir()
	tooltest.Check(t, os.WriteFile(filepath.Join(dir, "long.wasm"), wattest.Assemble(t, longLoop), 0o666))
	tooltest.Check(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(longLoopJob), 0o666))
	return dir
}

func TestCtrlCEndsALongLoop(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	t.Parallel()
	for _, device := range []string{"cpu", "reference", "pjrt"} {
		t.Run(device, func(t *testing.T) {
			t.Parallel()
			if device == "pjrt" {
				device += ":" + tooltest.PJRT(t)
			}
			cmd := exec.CommandContext(t.Context(), "trainhost", "run", "job.yaml", "--threads", "1", "--device", device)
			cmd.Dir = longLoopDir(t)
			stderr, err := cmd.StderrPipe()
			tooltest.Check(t, errors.Join(err, cmd.Start()))
			lines := bufio.NewReader(stderr)
			var output, line string
			for err == nil && !strings.Contains(line, "started") {
				line, err = lines.ReadString('\n')
				output += line
			}
			tooltest.Check(t, cmd.Process.Signal(os.Interrupt))
			rest, _ := io.ReadAll(lines)
			_ = cmd.Wait()
			if cmd.ProcessState.ExitCode() != exitInterrupted {
				t.Errorf("%v\n%s%s", cmd.ProcessState, output, rest)
			}
		})
	}
}

func TestFlagsBoundLoops(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"run job.yaml --max-loop-nodes 2e7", "explain job.yaml --max-loop-arithmetic 1e14"} {
		args := strings.Fields(line)
		cmd := exec.CommandContext(t.Context(), "trainhost", args...)
		cmd.Dir = longLoopDir(t)
		output, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(string(output), "raise "+args[2]) {
			t.Errorf("%s: %v\n%s", line, err, output)
		}
	}
}

func TestTheGuideToLoops(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	followPage(t, "../../docs/loops.md", t.TempDir())
}
