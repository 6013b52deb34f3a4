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
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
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
	// file is the main file in dir, if the user named one.
	file    string
	options Options
}

// Options are the limits and the log of the code that a build runs in the sandbox, which is a Python plugin's top level.
type Options = python.Options

// Build compiles the plugin at path, which is a folder or a Python file, to the file output. If it fails, output stays as it was.
// When the cause is a missing toolchain, the error matches exec.ErrNotFound.
func Build(ctx context.Context, path, output string) error {
	return BuildWith(ctx, path, output, Options{})
}

// BuildWith is Build with other options than the defaults.
func BuildWith(ctx context.Context, path, output string, options Options) error {
	if info, err := os.Stat(path); python.IsSource(path) && (err != nil || !info.IsDir()) {
		return build(ctx, path, output, func(ctx context.Context, j job) error {
			j.dir, j.file = filepath.Split(j.dir)
			j.options = options
			return compilePython(ctx, j)
		})
	}
	lang, err := detect(path)
	if err != nil {
		return err
	}
	return build(ctx, path, output, func(ctx context.Context, j job) error {
		j.options = options
		return lang.compile(ctx, j)
	})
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
