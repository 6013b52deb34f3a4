package pluginbuild_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
)

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	tooltest.Check(t, os.Mkdir("taken", 0o777))
	for plugin, want := range map[pluginbuild.Scaffold]string{
		{Name: "taken", Language: "go", Kind: "layer"}:                  "taken already exists; choose another name or remove it",
		{Name: "", Language: "go", Kind: "layer"}:                       `"" cannot name a plugin`,
		{Name: "../up", Language: "go", Kind: "layer"}:                  `"../up" cannot name a plugin: use 1 to 128 letters, digits, _ and -`,
		{Name: "-x", Language: "go", Kind: "layer"}:                     "with no - in front",
		{Name: "x\n", Language: "go", Kind: "layer"}:                    `"x\n" cannot name a plugin`,
		{Name: strings.Repeat("x", 129), Language: "go", Kind: "layer"}: "cannot name a plugin",
		{Name: "softmax_cross_entropy", Language: "go", Kind: "layer"}:  "would replace the loss",
		{Name: "x", Language: "asemblyscript", Kind: "layer"}:           `unknown language "asemblyscript"; the choices are assemblyscript, `,
		{Name: "x", Language: "zig", Kind: "loss"}:                      "there is no template of a loss in zig; use --lang python",
		{Name: "x", Language: "common", Kind: "layer"}:                  `unknown language "common"`,
		{Name: "x", Language: "go", Kind: "common"}:                     `unknown kind "common"; the choices are layer, optimizer, method, architecture`,
	} {
		if err := plugin.Write("."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", plugin, err, want)
		}
	}
	if entries, _ := filepath.Glob("*"); len(entries) != 1 {
		t.Errorf("the refusals left %v", entries)
	}
}

func TestMissingToolchainSaysWhatToInstall(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Chdir(t.TempDir())
	for _, language := range pluginbuild.ScaffoldLanguages() {
		tooltest.Check(t, pluginbuild.Scaffold{Name: language, Language: language, Kind: "layer"}.Write("."))
		if err := pluginbuild.Build(t.Context(), language, "x.wasm"); err == nil || !strings.Contains(err.Error(), "is not on the PATH; install ") {
			t.Errorf("%s: got %v", language, err)
		}
	}
}

// The job has to train when the plugin replaces a stock component, or has a name that YAML gives a meaning.
func TestJobWithAnyName(t *testing.T) {
	names := []string{"dense", "conv2d", "flatten", "relu", "gelu", "adam", "global_avg_pool2d", "input", "logits", "2d", "12", "null", "True"}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			tooltest.Check(t, pluginbuild.Scaffold{Name: name, Language: "go", Kind: "layer"}.Write(dir))
			module := filepath.Join(dir, "identity.wasm")
			tooltest.Check(t, os.WriteFile(module, wattest.Assemble(t, identityLayer(name)), 0o644))
			job, err := host.LoadJob(filepath.Join(dir, name, "job.yaml"), host.AddPlugin(module),
				host.Set("train={steps: 1}"), host.Set(`data.train="random:28x28x1:10"`))
			tooltest.Check(t, err)
			_, err = host.Train(t.Context(), job, host.Options{Dir: t.TempDir()})
			tooltest.Check(t, err)
		})
	}
}

func identityLayer(name string) string {
	description := `{"components": [{"name": "` + name + `", "kind": "layer"}]}`
	return fmt.Sprintf(`
		(import "trainhost_v1" "describe" (func $describe (param i32 i32)))
		(import "trainhost_v1" "get_handle" (func $get (param i32 i32 i32 i32) (result i32)))
		(import "trainhost_v1" "put_handle" (func $put (param i32 i32 i32 i32)))
		(memory (export "memory") 1)
		(data (i32.const 0) "inputs" "outputs" %q)
		(func (export "trainhost_describe") (call $describe (i32.const 13) (i32.const %d)))
		(func (export "trainhost_call") (param $call i32)
			(call $put (local.get $call) (i32.const 6) (i32.const 7) (call $get (local.get $call) (i32.const 0) (i32.const 6) (i32.const 0))))`,
		description, len(description))
}

// The command's tests build, check and train what Write writes.
func TestTheManualShowsTheArchitectureThatIsWritten(t *testing.T) {
	dir := t.TempDir()
	tooltest.Check(t, pluginbuild.Scaffold{Name: "tiny", Language: "go", Kind: "architecture"}.Write(dir))
	source, err := os.ReadFile(filepath.Join(dir, "tiny", "plugin.go"))
	tooltest.Check(t, err)
	page, err := os.ReadFile("../../docs/architectures.md")
	tooltest.Check(t, err)
	_, code, _ := strings.Cut(string(source), "func init")
	if want := "```go\nfunc init" + code + "```"; !strings.Contains(string(page), want) {
		t.Errorf("docs/architectures.md lacks\n%s", want)
	}
}
