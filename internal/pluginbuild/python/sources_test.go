package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func open(t *testing.T, path string) *sources {
	t.Helper()
	s, err := openSources(path)
	tooltest.Check(t, err)
	t.Cleanup(s.close)
	return s
}

func TestOnlyPythonFilesInTheFolderCanBeImported(t *testing.T) {
	parent := t.TempDir()
	write(t, parent, map[string]string{
		"outside.py": "", "own/plugin.py": "", "own/größe.py": "", "own/parts/a.py": "",
		"own/key.txt": "", "own/.hidden.py": "", "own/.venv/a.py": "", "own/folder.py/a": "",
	})
	s := open(t, filepath.Join(parent, "own", "plugin.py"))
	for path, want := range map[string]bool{
		"größe.py": true, "parts/a.py": true, "parts/": true,
		"key.txt": false, ".hidden.py": false, ".venv/a.py": false, "folder.py": false, "absent/": false, "absent.py": false,
		"../outside.py": false, filepath.Join(parent, "outside.py"): false, strings.Repeat("a", 300) + ".py": false,
	} {
		if _, found, err := s.read(path); found != want || err != nil {
			t.Errorf("%.40s: found is %v (%v)", path, found, err)
		}
	}
	if err := os.Symlink("../outside.py", filepath.Join(parent, "own", "link.py")); err != nil {
		t.Skip(err)
	}
	_, _, err := s.read("link.py")
	wantError(t, err, "cannot import link.py", "copy that file into the plugin's folder")
}

func TestSourceIsLimited(t *testing.T) {
	half := strings.Repeat("#", maxSourceSize/2+1)
	_, _, err := open(t, write(t, t.TempDir(), map[string]string{"plugin.py": half, "more.py": half})).read("more.py")
	wantError(t, err, "more than 4.0 MiB")
}

func TestAModuleKnowsItsSources(t *testing.T) {
	for changed, wantMatch := range map[string]bool{"plugin.py": false, "used.py": false, "tried.py": false, "other.py": true} {
		dir := t.TempDir()
		path := write(t, dir, map[string]string{"plugin.py": "a", "used.py": "b"})
		s := open(t, path)
		for _, imported := range []string{"used.py", "tried.py"} {
			_, _, err := s.read(imported)
			tooltest.Check(t, err)
		}
		wasm, err := s.stamp([]byte("\x00asm\x01\x00\x00\x00"))
		tooltest.Check(t, err)
		write(t, dir, map[string]string{changed: ""})
		if IsBuiltFrom(wasm, path) != wantMatch || IsBuiltFrom(wasm[:8], path) || IsBuiltFrom(wasm[:20], path) {
			t.Errorf("after a change to %s, a match is not %v", changed, wantMatch)
		}
	}
}
