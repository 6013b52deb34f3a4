// Package pluginbuild compiles a plugin's source to a WebAssembly module, with the author's own toolchain.
package pluginbuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A language knows its plugins by their files, and compiles them.
type language struct {
	name string
	// marker is a pattern that some file in a plugin's folder matches.
	marker  string
	compile func(ctx context.Context, job job) error
}

// languages are tried in this order.
var languages = []language{
	{name: "Go", marker: "*.go", compile: compileGo},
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
func Build(ctx context.Context, dir, output string) error {
	lang, err := detect(dir)
	if err != nil {
		return err
	}
	return build(ctx, dir, output, lang.compile)
}

func detect(dir string) (language, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return language{}, fmt.Errorf("%s: no such folder", dir)
	case err != nil:
		return language{}, err
	case !info.IsDir():
		return language{}, fmt.Errorf("%s is a file; give the folder that holds the plugin's source", dir)
	}
	var wanted []string
	for _, lang := range languages {
		if matches, _ := fs.Glob(os.DirFS(dir), lang.marker); len(matches) > 0 {
			return lang, nil
		}
		wanted = append(wanted, fmt.Sprintf("%s (%s)", lang.marker, lang.name))
	}
	return language{}, fmt.Errorf("%s holds no plugin source; looked for %s", dir, strings.Join(wanted, ", "))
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

// A tool is a program of a language's toolchain.
type tool struct {
	name string
	// install completes the sentence "install ...".
	install string
	env     []string
}

// run returns what the tool wrote to stdout. Its error shows what it wrote to stderr.
func (t tool) run(ctx context.Context, dir string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, t.name, args...)
	command.Dir = dir
	command.Env = append(command.Environ(), t.env...)
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	switch {
	case err == nil:
		return stdout, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("the %s command is not on the PATH; install %s", t.name, t.install)
	case stderr.Len() == 0:
		return nil, fmt.Errorf("%s: %w", t.name, err)
	}
	return nil, fmt.Errorf("%s failed:\n%s", t.name, bytes.TrimSpace(stderr.Bytes()))
}
