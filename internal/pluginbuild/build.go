// Package pluginbuild compiles a plugin's source to a WebAssembly module, with the author's own toolchain.
package pluginbuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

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
	if err := checkOutput(output); err != nil {
		return err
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
		return fmt.Errorf("writing %s: %w", output, err)
	}
	return nil
}

// checkOutput keeps a slip such as "-o plugin.go" from destroying a file.
func checkOutput(output string) error {
	info, err := os.Stat(output)
	switch {
	case err != nil:
		return nil // Writing it reports whatever matters.
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; give the module's file name, such as plugin.wasm", output)
	case info.Size() == 0 || filepath.Ext(output) == ".wasm":
		return nil
	}
	old, err := os.ReadFile(output)
	if err == nil && !bytes.HasPrefix(old, []byte("\x00asm")) {
		return fmt.Errorf("%s exists and is not a WebAssembly module; choose another name or remove it", output)
	}
	return err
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
	file, err := os.CreateTemp(filepath.Dir(output), ".trainhost-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(wasm)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), output)
}
