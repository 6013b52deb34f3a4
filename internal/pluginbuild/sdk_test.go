package pluginbuild

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// buildFiles builds a folder of files, checks that it stays as it was, and returns the build's error.
func buildFiles(t *testing.T, files map[string]string) error {
	t.Helper()
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	dir := filepath.Join(t.TempDir(), "my [plugin]")
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadDir(dir)
	err := Build(t.Context(), dir, filepath.Join(t.TempDir(), "plugin.wasm"))
	if after, _ := os.ReadDir(dir); len(after) != len(before) {
		t.Errorf("the source folder now holds %v", after)
	}
	return err
}

func TestCAndZigMistakesAreNamed(t *testing.T) {
	const layer = `const th = @import("trainhost");
pub const components = .{L};
const L = struct {
    pub const info: th.Info = .{ .name = "l" };
    pub fn forward(_: L, x: th.Tensor) th.Tensor { return x; }
`
	for want, files := range map[string]map[string]string{
		"undefined symbol: th_components":  {"-a.c": `#include "trainhost.h"`},
		"the plugin's own copy":            {"a.c": `#include "trainhost.h"`, "sdk/trainhost.h": `#error "the plugin's own copy"`},
		"must list its components":         {"plugin.zig": "", "helper.c": ""},
		"option units has no default":      {"plugin.zig": layer + "units: i64 };"},
		"option units has .least":          {"plugin.zig": layer + "units: i64 = 1, pub const options = .{ .units = .{ .least = 1 } }; };"},
		"describes unit, which is not one": {"plugin.zig": layer + "units: i64 = 1, pub const options = .{ .unit = .{} }; };"},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			err := buildFiles(t, files)
			if errors.Is(err, exec.ErrNotFound) {
				tooltest.Check(t, err)
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

func TestClangWithoutWebAssembly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the stand-in for clang is a shell script")
	}
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	for _, complaint := range []string{`Executable "wasm-ld-14" doesn't exist!`, "No available targets are compatible with triple"} {
		t.Setenv("COMPLAINT", complaint)
		if err := os.WriteFile(filepath.Join(bin, "clang"), []byte("#!/bin/sh\necho \"$COMPLAINT\" >&2\nexit 1\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := buildFiles(t, map[string]string{"a.c": ""}); !errors.Is(err, exec.ErrNotFound) || !strings.Contains(err.Error(), "apt install clang lld") {
			t.Errorf("%s: the error is %v", complaint, err)
		}
	}
}
