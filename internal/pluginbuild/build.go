// Package pluginbuild serves `plugin new` and `plugin build`. A Scaffold writes the folder of a new plugin, and Build
// compiles such a folder to a WebAssembly module, with the author's own toolchain. Each language has a file here, and a
// folder in templates.
package pluginbuild

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/files"
)

var wasmModule = files.Kind{
	Name: "a WebAssembly module", Extension: ".wasm",
	Matches: func(head []byte) bool { return bytes.HasPrefix(head, []byte("\x00asm")) },
}

// A job is one compilation. Its paths are absolute.
type job struct {
	// dir holds the source, and must stay as it is.
	dir string
	// scratch is an empty folder that is removed afterwards.
	scratch string
	// module is where the compiler writes, inside scratch.
	module string
}

// Build compiles the plugin in dir to the file output. If it fails, output stays as it was.
// When the cause is a missing toolchain, the error matches exec.ErrNotFound.
func Build(ctx context.Context, dir, output string) error {
	lang, err := detect(dir)
	if err != nil {
		return err
	}
	return build(ctx, dir, output, lang.compile)
}

func build(ctx context.Context, dir, output string, compile func(context.Context, job) error) error {
	if err := files.CheckOutput(output, wasmModule); err != nil {
		return fmt.Errorf("the output %s %w", output, err)
	}
	source, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "trainhost-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if scratch, err = filepath.Abs(scratch); err != nil {
		return err
	}
	j := job{dir: source, scratch: scratch, module: filepath.Join(scratch, "plugin.wasm")}
	if err := compile(ctx, j); err != nil {
		return fmt.Errorf("building %s: %w", dir, err)
	}
	if err := install(j.module, output); err != nil {
		return fmt.Errorf("writing %s: %w", output, files.Cause(err))
	}
	return nil
}

// install replaces output in one step, so that a run which starts meanwhile never sees half a module.
func install(module, output string) error {
	wasm, err := os.ReadFile(module)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o777); err != nil {
		return err
	}
	return files.Replace(output, func(w io.Writer) error {
		_, err := w.Write(wasm)
		return err
	})
}
