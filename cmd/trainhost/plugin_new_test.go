package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// runIn runs a command line that has no quotes, and requires success.
func runIn(t *testing.T, dir, line string) {
	t.Helper()
	words := strings.Fields(line)
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOPROXY=off", "CARGO_NET_OFFLINE=true")
	output, err := cmd.CombinedOutput()
	if err != nil && bytes.Contains(output, []byte("; install ")) {
		tooltest.Missing(t, string(output))
	}
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
}

func TestNewPluginBuildsConformsAndTrains(t *testing.T) {
	t.Parallel()
	// None can be an identifier everywhere.
	names := map[string]string{"layer": "2d-layer", "optimizer": "type", "method": "for", "architecture": "7b", "loss": "if", "metric": "3-best"}
	for _, language := range pluginbuild.ScaffoldLanguages() {
		for _, kind := range pluginbuild.ScaffoldKinds() {
			if !(pluginbuild.Scaffold{Language: language, Kind: kind}).HasTemplate() {
				continue
			}
			t.Run(language+"/"+kind, func(t *testing.T) {
				if language != "go" || (kind != "layer" && kind != "optimizer") {
					tooltest.NeedThorough(t)
				}
				t.Parallel()
				dir, name := t.TempDir(), names[kind]
				runIn(t, dir, "trainhost plugin new "+name+" --lang "+language+" --kind "+kind)
				sources := unignoredFiles(t, filepath.Join(dir, name))
				runIn(t, dir, "trainhost plugin build "+name)
				if after := unignoredFiles(t, filepath.Join(dir, name)); !slices.Equal(after, sources) {
					t.Errorf("the build changed the files from %v to %v", sources, after)
				}
				runIn(t, dir, "trainhost plugin test "+name+".wasm")
				runIn(t, dir, "trainhost run "+name+"/job.yaml --steps 3 --out run --plugin "+name+".wasm")
				if kind == "architecture" {
					checkExports(t, dir)
				}
			})
		}
	}
}

// checkExports takes the run of an architecture without the hook gguf.
func checkExports(t *testing.T, dir string) {
	t.Helper()
	runIn(t, dir, "trainhost export run --format hf --dtype bfloat16 -o exported")
	config, err := os.ReadFile(filepath.Join(dir, "exported", "config.json"))
	if !bytes.Contains(config, []byte(`"TinyForCausalLM"`)) || !bytes.Contains(config, []byte(`"bfloat16"`)) {
		t.Errorf("the exported config.json is %s (%v)", config, err)
	}
	refused := exec.CommandContext(t.Context(), "trainhost", "export", filepath.Join(dir, "run"), "-o", filepath.Join(dir, "m.gguf"))
	if output, _ := refused.CombinedOutput(); refused.ProcessState.ExitCode() != 2 || !bytes.Contains(output, []byte("has no hook gguf")) {
		t.Errorf("GGUF gave status %d and %s", refused.ProcessState.ExitCode(), output)
	}
}

// unignoredFiles lists what the plugin's .gitignore does not name.
func unignoredFiles(t *testing.T, dir string) (names []string) {
	t.Helper()
	ignore, err := os.ReadFile(filepath.Join(dir, ".gitignore"))
	tooltest.Check(t, err)
	ignored := strings.Fields(strings.ReplaceAll(string(ignore), "/", ""))
	tooltest.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !slices.Contains(ignored, name):
			names = append(names, name)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	}))
	return names
}

func TestTutorial(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	followPage(t, "../../docs/plugins.md", t.TempDir())
}

func TestReadmePlugin(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	dir := t.TempDir()
	runIn(t, dir, "trainhost plugin new signum --lang python --kind optimizer")
	followPage(t, "../../README.md", dir)

	// An editor finds the SDK's types the same way.
	tooltest.Need(t, "mypy")
	runIn(t, filepath.Join(dir, "signum"), "mypy plugin.py")
}

func TestPythonPage(t *testing.T) {
	tooltest.NeedThorough(t)
	t.Parallel()
	followPage(t, "../../docs/python.md", t.TempDir())
}

// followPage goes through a page in order. It runs each sh block, and saves each block that starts with a file's name.
func followPage(t *testing.T, path, dir string) {
	page, err := os.ReadFile(path)
	tooltest.Check(t, err)
	blocks := regexp.MustCompile("(?s)```(sh|go|python|yaml)\r?\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no blocks")
	}
	for _, block := range blocks {
		if language, text := block[1], block[2]; language != "sh" {
			tooltest.Check(t, os.WriteFile(filepath.Join(dir, strings.Fields(text)[1]), []byte(text), 0o644))
			continue
		}
		for line := range strings.Lines(block[2]) {
			runIn(t, dir, line)
		}
	}
}
