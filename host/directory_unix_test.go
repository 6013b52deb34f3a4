//go:build unix

package host_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
)

func filesIn(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			contents[name] = string(readFile(t, dir, name))
		}
		return err
	}))
	return contents
}

// atStep calls do once, when a run has taken that step.
func atStep(step int64, do func()) func(host.Progress) {
	return func(p host.Progress) {
		if p.Step == step && p.Test == nil {
			do()
		}
	}
}

func TestARunNeverWritesToAnotherThatTookItsName(t *testing.T) {
	empty := func(dir string) error {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
		return err
	}
	rename := func(dir string) error { return os.Rename(dir, dir+"-old") }
	for name, free := range map[string]func(dir string) error{"renamed": rename, "deleted": os.RemoveAll, "emptied": empty} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "run")
			var newRun map[string]string
			takeOver := func() {
				must(t, free(dir))
				_, err := host.Train(t.Context(), tinyJob(t, "train.steps=2", "train.seed=1"), host.Options{Dir: dir})
				must(t, err)
				newRun = filesIn(t, dir)
			}
			job := tinyJob(t, "train.steps=9", "train.keep_checkpoints=1")
			result, err := host.Train(t.Context(), job, host.Options{Dir: dir, Progress: atStep(1, takeOver)})
			if !maps.Equal(filesIn(t, dir), newRun) {
				t.Error("the old run changed the new one's files")
			}
			if name != "renamed" {
				if err == nil || !strings.Contains(err.Error(), "were deleted") {
					t.Errorf("the error is %v", err)
				}
				return
			}
			must(t, err)
			if runtime.GOOS == "linux" && filepath.Base(result.Dir) != "run-old" {
				t.Errorf("the result names %s", result.Dir)
			}
			expectInReport(t, dir+"-old", "after step 9")
			expectLikeUnbroken(t, job, dir+"-old")
		})
	}
}

func expectLikeUnbroken(t *testing.T, job *host.Job, dir string) {
	t.Helper()
	unbroken := t.TempDir()
	_, err := host.Train(t.Context(), job, host.Options{Dir: unbroken})
	must(t, err)
	for _, name := range []string{"model.safetensors", "metrics.jsonl"} {
		if !bytes.Equal(readFile(t, dir, name), readFile(t, unbroken, name)) {
			t.Errorf("%s differs from that of an unbroken run", name)
		}
	}
}

func TestRemovingTheLockFileDoesNotEndARun(t *testing.T) {
	dir := t.TempDir()
	unlock := func() { must(t, os.Remove(filepath.Join(dir, "run.lock"))) }
	_, err := host.Train(t.Context(), tinyJob(t, "train.steps=2"), host.Options{Dir: dir, Progress: atStep(1, unlock)})
	must(t, err)
}

func TestResumingACopyOfLinksLeavesTheOriginal(t *testing.T) {
	original, linked, disk := t.TempDir(), t.TempDir(), t.TempDir()
	_, err := host.Train(t.Context(), tinyJob(t, "train.steps=2"), host.Options{Dir: original})
	must(t, err)
	before := filesIn(t, original)
	must(t, os.Mkdir(filepath.Join(linked, "plugins"), 0o777))
	must(t, os.Symlink(disk, filepath.Join(linked, "checkpoints")))
	for name := range before {
		must(t, os.Link(filepath.Join(original, name), filepath.Join(linked, name)))
	}
	longer := tinyJob(t, "train.steps=3")
	_, err = host.Train(t.Context(), longer, host.Options{Dir: linked, Resume: true})
	must(t, err)
	if !maps.Equal(filesIn(t, original), before) || len(filesIn(t, disk)) != 2 {
		t.Errorf("the original has changed, or the other disk has %d checkpoints and not 2", len(filesIn(t, disk)))
	}
	expectLikeUnbroken(t, longer, linked)
}

func TestARunResumesAfterItsOnlyCheckpointFailed(t *testing.T) {
	dir, job := t.TempDir(), tinyJob(t, "train.steps=2")
	obstacle := filepath.Join(dir, "checkpoints")
	block := func() { must(t, os.WriteFile(obstacle, nil, 0o666)) }
	if _, err := host.Train(t.Context(), job, host.Options{Dir: dir, Progress: atStep(1, block)}); !errors.Is(err, host.ErrCheckpoint) {
		t.Fatalf("the error is %v", err)
	}
	expectLikeUnbroken(t, job, dir) // the model is saved all the same
	must(t, os.Remove(obstacle))
	_, err := host.Train(t.Context(), job, host.Options{Dir: dir, Resume: true})
	must(t, err)
	expectLikeUnbroken(t, job, dir)

	must(t, os.RemoveAll(obstacle))
	if _, err := host.Train(t.Context(), job, host.Options{Dir: dir, Resume: true}); !errors.Is(err, host.ErrDirInUse) {
		t.Errorf("a finished run without its checkpoints gave %v", err)
	}
}

func TestAJobThatCouldNotBeReadBackIsRefused(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	huge := host.SetValue("test", "model.0.kernel_collections", strings.Repeat("a", 4<<20))
	job := loadJob(t, "", host.Set("model=[{type: dense, units: 3}]"), host.Set(`data={train: "random:4:3"}`), huge)
	_, err := host.Train(t.Context(), job, host.Options{Dir: dir})
	if _, refused := errors.AsType[*host.JobError](err); !refused || !strings.Contains(err.Error(), "at most 4 MiB") {
		t.Errorf("the error is %.200v", err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("the run left its directory")
	}
}
