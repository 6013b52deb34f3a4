package python

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/internal/sandbox"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const identityLayer = `
import trainhost as th

@th.layer
class identity:
    def forward(self, x: th.Tensor) -> th.Tensor:
        return x
`

// write adds files to a folder, and returns the path of its plugin.py.
func write(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		tooltest.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)))
	}
	return filepath.Join(dir, "plugin.py")
}

// needInterpreter ends a test that would wait for the first stage.
func needInterpreter(t *testing.T) {
	t.Helper()
	tooltest.NeedThorough(t)
	tooltest.Need(t, toolName)
}

// printing calls Build or Module, and also returns what the top level printed.
func printing(t *testing.T, build func(context.Context, string, Options) ([]byte, error), path string) (wasm []byte, printed string) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	wasm, err := build(t.Context(), path, Options{Logger: zap.New(core), Limits: sandbox.Limits{Time: time.Minute}})
	tooltest.Check(t, err)
	for _, entry := range logs.FilterFieldKey("plugin").All() {
		printed += entry.Message + "\n"
	}
	return wasm, printed
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error lacks %q: %v", part, err)
		}
	}
}

func TestMissingToolGivesPipsCommand(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("TRAINHOST_CACHE", t.TempDir())
	_, err := Build(t.Context(), write(t, t.TempDir(), map[string]string{"plugin.py": identityLayer}), Options{})
	wantError(t, err, "`pip install componentize-py==")
	if !errors.Is(err, exec.ErrNotFound) {
		t.Error("it does not count as a missing tool")
	}
}

func TestPythonTopLevelSeesNothingOfItsAuthor(t *testing.T) {
	needInterpreter(t)
	const secret = "hunter2-5f1c9a"
	t.Setenv("API_TOKEN", secret)
	dir := t.TempDir()
	path := write(t, dir, map[string]string{
		"settings.py": "KEY = '" + secret + "'", "notes.txt": secret, ".env": secret,
		"plugin.py": identityLayer + `
import os, socket, sys
print(dict(os.environ), sys.path, __file__, hash("a"))
for attempt in [lambda: open("notes.txt"), lambda: open(__file__), lambda: os.listdir("/0"), input, socket.socket]:
    try:
        print(attempt())
    except Exception as error:
        print(type(error).__name__)
if __name__ == "__main__":
    import settings
`})
	wasm, printed := printing(t, Build, path)
	want := "{} [] plugin.py -468864544\n" + strings.Repeat("FileNotFoundError\n", 3) + "EOFError\nPermissionError\n"
	if printed != want {
		t.Errorf("it printed\n%swant\n%s", printed, want)
	}
	tool, _ := exec.LookPath(toolName)
	for _, private := range []string{secret, dir, "trainhost-python-", filepath.Dir(filepath.Dir(tool)) + "/lib/python"} {
		if bytes.Contains(wasm, []byte(private)) {
			t.Errorf("the module holds %q", private)
		}
	}
}

func TestPythonImportsTheStandardLibrary(t *testing.T) {
	needInterpreter(t)
	path := write(t, t.TempDir(), map[string]string{"plugin.py": identityLayer + `
import decimal, hashlib, logging, subprocess, time
start = time.monotonic()
time.sleep(1000)
logging.warning("%s %s %d", decimal.Decimal(1) / 8, "é".encode("cp1252"), time.monotonic() - start)
`})
	if _, printed := printing(t, Build, path); printed != `WARNING:root:0.125 b'\xe9' 1000`+"\n" {
		t.Errorf("it printed %q", printed)
	}
}

func TestPythonIsBuiltAgainOnlyAfterAChange(t *testing.T) {
	needInterpreter(t)
	files := map[string]string{
		"plugin.py":         identityLayer + "import eager\nprint(eager.VALUE)\ndef later():\n    import parts.lazy\n",
		"eager.py":          "VALUE = 1\ntry:\n    from optional import VALUE\nexcept ImportError:\n    pass\n",
		"parts/lazy.py":     "from . import deeper",
		"parts/deeper.py":   "print('never')",
		"parts/unneeded.py": "",
	}
	dir := t.TempDir()
	path := write(t, dir, files)
	first, _ := printing(t, Build, path)
	if again, _ := printing(t, Build, write(t, t.TempDir(), files)); !bytes.Equal(again, first) {
		t.Error("the same files in another folder give another module")
	}
	for _, step := range []struct{ file, text, printed string }{
		{"parts/unneeded.py", "x = 1", ""},
		{"eager.py", strings.Replace(files["eager.py"], "1", "2", 1), "2\n"},
		{"parts/deeper.py", "", "2\n"},
		{"optional.py", "VALUE = 3", "3\n"},
	} {
		write(t, dir, map[string]string{step.file: step.text})
		if _, printed := printing(t, Module, path); printed != step.printed {
			t.Errorf("after a change to %s it printed %q, want %q", step.file, printed, step.printed)
		}
	}
	t.Setenv("PATH", "")
	if last, _ := printing(t, Module, path); !IsBuiltFrom(last, path) || IsBuiltFrom(first, path) {
		t.Error("the modules do not know their sources")
	}
}

func TestPythonMistakesAtTheTopLevel(t *testing.T) {
	needInterpreter(t)
	const place = `File "plugin.py", line 8`
	for name, test := range map[string]struct {
		code   string
		limits sandbox.Limits
		want   []string
	}{
		"syntax":    {code: "def f(:", want: []string{place, "SyntaxError"}},
		"helper":    {code: "import broken", want: []string{place, `File "broken.py", line 1`, "ZeroDivisionError"}},
		"numpy":     {code: "import numpy as np", want: []string{place, "use `import trainhost as th`"}},
		"relative":  {code: "from . import broken", want: []string{place, "without the dot"}},
		"shadowing": {code: "import numbers", want: []string{"rename numbers.py"}},
		"host":      {code: "th.raw.new_record()", want: []string{"only while a hook such as forward runs", place}},
		"loop": {
			code: "while True: pass", limits: sandbox.Limits{Time: time.Second},
			want: []string{"ran for more than 1s", place},
		},
		"recursion": {
			code: "def a(): b()\ndef b(): a()\na()",
			want: []string{place, "more frames]", "RecursionError"},
		},
		"recursion in C": {
			code: "import sys\nsys.setrecursionlimit(10**9)\nclass A:\n    def __repr__(self): return repr(self)\nrepr(A())",
			want: []string{"RecursionError"},
		},
		"allocation": {code: "bytearray(10**9)", want: []string{"needs more than 512 MiB", place, "MemoryError"}},
		"growth": {
			code: "kept = []\nwhile True: kept.append(str(len(kept)) * 100)", limits: sandbox.Limits{Memory: 32 << 20},
			want: []string{"needs more than 32 MiB", `File "plugin.py", line 9`, "MemoryError"},
		},
		"large data": {code: "table = b'x' * 30_000_000", want: []string{"raise --max-module-size"}},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"plugin.py": identityLayer + test.code, "broken.py": "1 / 0", "numbers.py": ""}
			_, err := Build(t.Context(), write(t, t.TempDir(), files), Options{Limits: test.limits})
			wantError(t, err, test.want...)
			if text := err.Error(); strings.Count(text, "\n") >= 100 || strings.Contains(text, `File "/`) {
				t.Errorf("the error is too long, or has frames that are not the author's:\n%s", text)
			}
		})
	}
}
