package pluginbuild

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// buildCrate builds a crate of one file, and returns its folder.
func buildCrate(t *testing.T, source string) (string, error) {
	t.Helper()
	tooltest.Need(t, "cargo")
	dir := t.TempDir()
	manifest := "package = {name = 'a-crate', edition = '2021'}\nlib = {path = 'lib.rs'}\nworkspace = {}\n"
	for name, text := range map[string]string{"Cargo.toml": manifest, "lib.rs": source} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir, Build(t.Context(), dir, filepath.Join(dir, "out.wasm"))
}

func TestRustLeavesNoBuildCache(t *testing.T) {
	dir, err := buildCrate(t, "")
	tooltest.Check(t, err)
	if files, _ := fs.Glob(os.DirFS(dir), "*"); strings.Join(files, " ") != "Cargo.lock Cargo.toml lib.rs out.wasm" {
		t.Errorf("the folder holds %q", files)
	}
	if _, err := buildCrate(t, "\nfn broken("); err == nil || !strings.Contains(err.Error(), "lib.rs:2") {
		t.Errorf("got %v, want the compiler's error with its line", err)
	}
}

func TestRustWithoutTheTargetSaysWhatToInstall(t *testing.T) {
	t.Setenv("CARGO_ENCODED_RUSTFLAGS", "--sysroot="+t.TempDir())
	_, err := buildCrate(t, "")
	if err == nil || !strings.Contains(err.Error(), "install it with `rustup target add wasm32-unknown-unknown`") {
		t.Errorf("got %v, want the command that adds the target", err)
	}
}
