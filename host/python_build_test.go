package host_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// pythonLayer writes a plugin whose layer "custom" has that body from line 6 on, and returns its path.
func pythonLayer(t *testing.T, body ...string) string {
	t.Helper()
	tooltest.NeedThorough(t)
	tooltest.Need(t, "componentize-py")
	const head = "import trainhost as th\n\n@th.layer\nclass custom:\n    def forward(self, x: th.Tensor) -> th.Tensor:"
	const indent = "\n        "
	path := filepath.Join(t.TempDir(), "custom.py")
	must(t, os.WriteFile(path, []byte(head+indent+strings.Join(body, indent)), 0o666))
	return path
}

func pythonLayerJob(t *testing.T, path string, sets ...string) *host.Job {
	own := []string{"plugins=[{path: " + strconv.Quote(path) + "}]", "model=[{type: dense, units: 3}, custom]"}
	return tinyJob(t, append(own, sets...)...)
}

func TestPythonRunKeepsItsModule(t *testing.T) {
	path := pythonLayer(t, "import helper, statistics", "print('tracing', x.shape[1])", "return x * statistics.mean(helper.FACTORS)")
	helper := filepath.Join(filepath.Dir(path), "helper.py")
	must(t, os.WriteFile(helper, []byte("FACTORS = [1, 2]"), 0o666))
	unbroken := finish(t, t.TempDir(), pythonLayerJob(t, path, "train.steps=4"))
	dir := t.TempDir()
	_, log, err := resume(t, dir, pythonLayerJob(t, path, "train.steps=2"), 0)
	if err != nil || !strings.Contains(log, "tracing 3\n") {
		t.Fatalf("got %v, and the log\n%s", err, log)
	}

	t.Setenv("PATH", "")
	t.Setenv("TRAINHOST_CACHE", cacheWithoutPython(t))
	finish(t, dir, pythonLayerJob(t, path, "train.steps=4"))
	if string(readFile(t, dir, modelFile)) != string(readFile(t, unbroken.Dir, modelFile)) {
		t.Error("the model differs from that of an unbroken run")
	}
	must(t, os.WriteFile(helper, []byte("FACTORS = [3]"), 0o666))
	_, _, err = resume(t, dir, pythonLayerJob(t, path, "train.steps=6"), 0)
	expectError(t, err, "custom.py, or a file that it imports, is not what the run's modules were built from")

	must(t, os.RemoveAll(filepath.Dir(path)))
	model, err := host.Open(t.Context(), dir, host.OpenOptions{})
	must(t, err)
	defer model.Close()
	_, err = model.Evaluate(t.Context(), "")
	must(t, err)
}

// cacheWithoutPython returns a copy of the user's cache that has only the compiled code, which takes seconds to make.
func cacheWithoutPython(t *testing.T) string {
	usual, err := files.CacheDir()
	must(t, err)
	copied := t.TempDir()
	must(t, fs.WalkDir(os.DirFS(usual), "compiled", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			return os.Mkdir(filepath.Join(copied, name), 0o700)
		}
		_ = os.Link(filepath.Join(usual, name), filepath.Join(copied, name)) // What is missing is compiled again.
		return nil
	}))
	return copied
}

// Ranks compare their modules and their programs. Each traces for two shard sizes, in one instance.
func TestPythonTracesTheSameOnEveryReplica(t *testing.T) {
	path := pythonLayer(t,
		"import os, random, time",
		"noise = random.random() + random.Random().random() + os.urandom(1)[0] / 256 + time.time() % 1",
		"for word in {'one', 'three', 'eleven', 'a'}: noise = noise / 2 + len(word)",
		"print('noise', noise)",
		"return x * noise")
	_, log, err := resume(t, t.TempDir(), pythonLayerJob(t, path, "strategy.replicas=3"), 0)
	must(t, err)
	drawn := regexp.MustCompile(`noise \S+`).FindAllString(log, -1)
	if len(drawn) < 3 || len(slices.Compact(slices.Clone(drawn))) != 1 {
		t.Errorf("the traces drew %v", drawn)
	}
	finishOnRanks(t, 2, t.TempDir(), pythonLayerJob(t, path, "strategy={type: multi_worker}"))
}

func TestPythonMistakesInARun(t *testing.T) {
	const place = "\n  Traceback (most recent call last):\n    File \"custom.py\", line 6, in forward\n"
	for name, test := range map[string]struct {
		code, want string
		isJobError bool
	}{
		"exception":    {"{}['key']", "KeyError: 'key'", false},
		"refusal":      {"raise ValueError('no\\x1b[2J\\nway')", "ValueError: no\\x1b[2J\n  way", true},
		"host refuses": {"th.raw.op('no_such_op', [], 0)", `no op "no_such_op"`, false},
		"overflow":     {"th.zeros((2**70,))", "OverflowError", false},
		"loop":         {"while True: pass", "ran for more than 1s", false},
		"recursion":    {"self.forward(x)", "RecursionError", false},
		"allocation":   {"bytearray(10**9)", "needs more than 512 MiB of memory", false},
		"beyond 4 GiB": {"[0] * 10**12", "Keep large arrays in tensors", false},
	} {
		t.Run(name, func(t *testing.T) {
			path := pythonLayer(t, test.code)
			options := host.Options{Dir: t.TempDir()}
			if name == "loop" {
				options.Limits.PluginTime = time.Second
			}
			_, err := host.Train(t.Context(), pythonLayerJob(t, path), options)
			expectError(t, err, place)
			expectError(t, err, test.want)
			if _, isJobError := errors.AsType[*host.JobError](err); isJobError != test.isJobError {
				t.Errorf("being a JobError is %v", isJobError)
			}
		})
	}
}
