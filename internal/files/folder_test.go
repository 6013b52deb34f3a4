package files_test

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

var bundle = files.FolderKind{Name: "a bundle", Main: "main", Others: []string{"a", "b"}, Matches: func(path string) bool {
	content, _ := os.ReadFile(path)
	return strings.HasPrefix(string(content), "ours")
}}

func contentsOf(texts map[string]string) files.Contents {
	contents := files.Contents{}
	for name, text := range texts {
		contents[name] = func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return err
		}
	}
	return contents
}

func expectFolder(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	tooltest.Check(t, err)
	got := map[string]string{}
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		got[entry.Name()] = string(content)
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func TestAFolderIsReplacedWholeOrNotAtAll(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "new")
	dir := filepath.Join(parent, "out") + string(filepath.Separator)
	first, second := map[string]string{"main": "ours 1", "a": "1"}, map[string]string{"main": "ours 2", "b": "2"}
	failing, full := contentsOf(second), errors.New("the disk is full")
	failing["main"] = func(io.Writer) error { return full }

	if err := files.ReplaceFolder(dir, bundle, failing); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	expectFolder(t, parent, nil)
	tooltest.Check(t, files.ReplaceFolder(dir, bundle, contentsOf(first)))
	if err := files.ReplaceFolder(dir, bundle, failing); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	expectFolder(t, dir, first)

	t.Chdir(dir)
	killed := "." + strings.Repeat("A", 26) + ".tmp"
	tooltest.Check(t, os.MkdirAll(filepath.Join(killed, "main"), 0o777))
	tooltest.Check(t, files.CheckOutputFolder(".", bundle))
	tooltest.Check(t, files.ReplaceFolder(".", bundle, contentsOf(second)))
	expectFolder(t, ".", second)
}

func TestOnlyAnEarlierOutputFolderMayBeReplaced(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs symbolic links")
	}
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"ours/main": "ours", "ours/a": "", "theirs/main": "theirs", "partial/a": "", "added/main": "ours", "added/notes": "",
		"nested/main": "ours", "nested/a/x": "", "file": "", "run/run.lock": "", "run/checkpoints/1": "", "empty/.DS_Store": "",
	} {
		tooltest.Check(t, os.MkdirAll(filepath.Dir(name), 0o777))
		tooltest.Check(t, os.WriteFile(name, []byte(text), 0o666))
	}
	tooltest.Check(t, os.Symlink("run/checkpoints", "link"))
	tooltest.Check(t, os.Symlink("run/plugins", "dangling"))
	for path, want := range map[string]string{
		"ours": "", "empty": "", "new/deeper": "", "run/export": "",
		"theirs": "is not a bundle", "partial": "is not a bundle", "added": `holds "notes"`, "nested": `holds "a"`, "file": "not a folder",
		"run": "is a run directory", "run/plugins": "files of the run", "link/a/b": "files of the run", "dangling/": "files of the run",
		"link/..": "run", "missing/../theirs": "is not a bundle",
	} {
		err := files.CheckOutputFolder(path, bundle)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if err := files.CheckOutputFolder("ours", bundle, "ours/a"); !errors.Is(err, files.ErrRefused) {
		t.Errorf("an input may be replaced: %v", err)
	}
	if !files.Contains("run", "link/new/file") || files.Contains("run", "link/../../file") {
		t.Error("Contains does not follow links as the system does")
	}
}
