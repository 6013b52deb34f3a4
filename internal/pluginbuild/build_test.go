package pluginbuild

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

const exportingSource = "\n\n//go:wasmexport the_answer\nfunc answer() int32 { return 42 }\n"

// goModule writes a Go module with the given files, as pairs of name and text.
func goModule(t *testing.T, files ...string) string {
	t.Helper()
	tree := fstest.MapFS{"go.mod": {Data: []byte("module example.test/plugin\n\ngo 1.24\n")}}
	for i := 0; i < len(files); i += 2 {
		tree[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	dir := filepath.Join(t.TempDir(), "my [plugin]")
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func built(t *testing.T, dir string) []byte {
	t.Helper()
	output := filepath.Join(t.TempDir(), "new", "plugin.wasm")
	if err := Build(t.Context(), dir, output); err != nil {
		t.Fatal(err)
	}
	return readModule(t, output, "the_answer")
}

func readModule(t *testing.T, path string, exports ...string) []byte {
	t.Helper()
	wasm, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, export := range append(exports, "_initialize") {
		const functionKind = "\x00"
		if !bytes.Contains(wasm, append([]byte{byte(len(export))}, export+functionKind...)) {
			t.Errorf("the module does not export %s", export)
		}
	}
	return wasm
}

func TestLibraryBuildsTheSameAnywhereAndLeavesNothing(t *testing.T) {
	first, second := goModule(t, "a.go", "package a"+exportingSource), goModule(t, "a.go", "package a"+exportingSource)
	t.Chdir(second)
	if !bytes.Equal(built(t, first), built(t, ".")) {
		t.Error("the same source in two folders gave different modules")
	}
	if entries, _ := os.ReadDir(first); len(entries) != 2 {
		t.Errorf("the source folder now holds %v", entries)
	}
}

func TestPackageMain(t *testing.T) {
	built(t, goModule(t, "a.go", "package main"+exportingSource+"func main() {}\n"))
}

func TestBundleGo(t *testing.T) {
	dir := goModule(t, "a/a.go", "package a"+exportingSource, "internal/b/b.go", "package b\n\n//go:wasmexport another\nfunc another() {}\n")
	output := filepath.Join(t.TempDir(), "bundle.wasm")
	if err := BundleGo(t.Context(), dir, []string{"example.test/plugin/a", "example.test/plugin/internal/b"}, output); err != nil {
		t.Fatal(err)
	}
	readModule(t, output, "the_answer", "another")
}

func TestFailuresKeepTheOutput(t *testing.T) {
	t.Chdir(goModule(t, "bad/a.go", "package a\n\nvar x int = y\n", "empty/notes.txt", "notes", "old.wasm", "old"))
	check := func(dir, output, want string) {
		t.Helper()
		before, _ := os.ReadFile(output)
		if err := Build(t.Context(), dir, output); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Build(%s, %s) = %v, want %q", dir, output, err, want)
		}
		if after, _ := os.ReadFile(output); !bytes.Equal(before, after) {
			t.Errorf("Build(%s, %s) changed the output", dir, output)
		}
	}
	check("bad", "old.wasm", "a.go:3:13: undefined: y")
	check("missing", "old.wasm", "missing: no such folder")
	check("empty", "old.wasm", "empty holds no plugin source; looked for ")
	check("empty", "old.wasm", "*.go (Go)")
	check("go.mod", "old.wasm", "go.mod is a file; give the folder that holds the plugin's source")
	check("bad", "go.mod", "go.mod exists and is not a WebAssembly module; choose another name or remove it")
	check("bad", "empty", "empty is not a regular file; choose another name, such as out.wasm")
	t.Setenv("PATH", t.TempDir())
	check("bad", "old.wasm", "building bad: the go command is not on the PATH; install Go from https://go.dev/dl")
}
