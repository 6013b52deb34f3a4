//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// project is a folder with two finished runs, run and other, and all that they were made from.
type project struct {
	*testing.T
	dir string
}

func newProject(t *testing.T) project {
	p := project{t, t.TempDir()}
	table := "u,v,label\n" + strings.Repeat("0.1,0.9,yes\n0.8,0.3,no\n", 4)
	for name, text := range map[string]string{
		"train.csv": table, "test.csv": table, "others.csv": table, "photos/labels.csv": table, "new.csv": "u,v\n0.5,0.5\n0.2,0.7\n",
		"job.yaml": "model: [{type: dense, units: 2}]\nloss: softmax_cross_entropy\noptimizer: sgd\n" +
			"data: {train: train.csv, test: test.csv}\n",
		"source/plugin.wat": "(module\n)\n",
	} {
		p.write(name, text, 0o644)
	}
	p.expect(0, "run", "@job.yaml", "--data", "@others.csv", "--out", "@other")
	p.write("init.safetensors", p.read("other/model.safetensors"), 0o644)
	p.expect(0, "run", "@job.yaml", "--init", "@init.safetensors", "--out", "@run")
	return p
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

func (p project) write(name, text string, mode fs.FileMode) {
	tooltest.Check(p, os.MkdirAll(filepath.Dir(p.path(name)), 0o777))
	tooltest.Check(p, os.WriteFile(p.path(name), []byte(text), mode))
	tooltest.Check(p, os.Chmod(p.path(name), mode))
}

func (p project) read(name string) string {
	text, err := os.ReadFile(p.path(name))
	tooltest.Check(p, err)
	return string(text)
}

// expect runs a command in which @ stands for the folder, and requires that status.
func (p project) expect(want int, args ...string) {
	p.Helper()
	var output bytes.Buffer
	root := newRootCommand()
	root.SetOut(&output)
	root.SetErr(&output)
	args = slices.Clone(args)
	for i := range args {
		args[i] = strings.Replace(args[i], "@", p.dir+"/", 1)
	}
	root.SetArgs(args)
	if got := execute(p.Context(), root); got != want {
		p.Fatalf("%q: got status %d, want %d\n%s", args, got, want, &output)
	}
}

func (p project) contents() map[string]string {
	contents := map[string]string{}
	tooltest.Check(p, fs.WalkDir(os.DirFS(p.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(name, "links/") {
			contents[name] = p.read(name)
		}
		return err
	}))
	return contents
}

// writers holds the command that writes each ending, but for the name of its output.
var writers = map[string][]string{
	".csv":         {"predict", "@run", "--data", "@new.csv", "-o"},
	".npy":         {"predict", "@run", "--data", "@new.csv", "-o"},
	".safetensors": {"predict", "@run", "--data", "@new.csv", "-o"},
	".onnx":        {"export", "@run", "-o"},
	".wasm":        {"plugin", "build", "@source", "-o"},
}

// Every file is named as an output twice: as it is, and in a random disguise.
func TestNoCommandChangesAnInputFile(t *testing.T) {
	t.Parallel()
	p, random := newProject(t), rand.New(rand.NewPCG(15, 0))
	before, endings := p.contents(), slices.Sorted(maps.Keys(writers))
	tooltest.Check(t, os.Mkdir(p.path("links"), 0o777))
	for i, name := range slices.Sorted(maps.Keys(before)) {
		command, ok := writers[filepath.Ext(name)]
		if !ok {
			command = writers[[]string{".onnx", ".wasm"}[random.IntN(2)]]
		}
		p.expect(exitUsage, append(command, "@"+name)...)

		ending := endings[random.IntN(len(endings))]
		link := fmt.Sprint("links/", i, ending)
		switch way := random.IntN(4); {
		case way == 0:
			tooltest.Check(t, os.Symlink(p.path(name), p.path(link)))
		case way == 1 && before[name] != "" && filepath.Ext(name) != ".wasm": // any other is a file that may be replaced
			tooltest.Check(t, os.Link(p.path(name), p.path(link)))
		case way == 2:
			tooltest.Check(t, os.Symlink("../"+name, p.path(link+".next")))
			tooltest.Check(t, os.Symlink(filepath.Base(link)+".next", p.path(link)))
		default:
			tooltest.Check(t, os.Symlink("../run/plugins", p.path(link+".folder")))
			tooltest.Check(t, os.Symlink(filepath.Base(link)+".folder/../../"+name, p.path(link)))
		}
		p.expect(exitUsage, append(writers[ending], "@"+link)...)
	}
	p.expect(0, "eval", "@run")
	p.expect(0, "explain", "@job.yaml", "--out", "@run")
	p.expect(0, "plugin", "inspect", "@run/plugins/stock.wasm")
	p.expect(0, "run", "--resume", "--out", "@run")
	p.expect(exitUsage, "run", "@job.yaml", "--out", "@other")
	p.expect(exitUsage, "run", "@job.yaml", "--out", "@.")
	if !maps.Equal(p.contents(), before) {
		t.Error("the files have changed")
	}
}

func TestAnOutputCannotTakeTheNameOfARunsFile(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	tooltest.Check(t, os.Remove(p.path("other/model.safetensors")))
	p.expect(exitUsage, append(writers[".safetensors"], "@other/model.safetensors")...)
	p.expect(0, append(writers[".safetensors"], "@other/y.safetensors")...)
}

func TestAReplacedOutputKeepsItsModeAndItsLink(t *testing.T) {
	t.Parallel()
	tooltest.Need(t, "wat2wasm")
	p := newProject(t)
	for ending, command := range writers {
		link, target := "link"+ending, "kept/target"+ending
		p.write(target, "old\n", 0o600)
		tooltest.Check(t, os.Symlink(target, p.path(link)))
		// The second time it replaces its own output, whose mode the umask would narrow.
		for _, mode := range []fs.FileMode{0o600, 0o666} {
			tooltest.Check(t, os.Chmod(p.path(target), mode))
			p.expect(0, append(command, "@"+link)...)
			info, err := os.Lstat(p.path(target))
			tooltest.Check(t, err)
			if now, _ := os.Readlink(p.path(link)); now != target || info.Mode() != mode || p.read(target) == "old\n" {
				t.Errorf("%s leads to %q, and %s has mode %v and %d bytes", link, now, target, info.Mode(), info.Size())
			}
		}
	}
}

func TestPredictReplacesItsOwnFloat64Array(t *testing.T) {
	t.Parallel()
	p := project{t, t.TempDir()}
	p.write("new.csv", "u,time\n"+strings.Repeat("0.1,1700000001.5\n0.8,1700000060.25\n", 4), 0o644)
	const job = "model: [{type: dense, units: 1}]\nloss: mse\noptimizer: sgd\ndata: {train: new.csv, standardize_labels: true}\n"
	p.write("job.yaml", job, 0o644)
	p.expect(0, "run", "@job.yaml", "--out", "@run")
	for range 2 {
		p.expect(0, append(writers[".npy"], "@y.npy")...)
	}
	if !strings.Contains(p.read("y.npy"), "'<f8'") {
		t.Error("the predictions are not float64")
	}
}
