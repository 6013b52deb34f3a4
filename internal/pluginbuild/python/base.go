package python

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/pluginbuild/python/link"
)

const (
	toolName = "componentize-py"
	// toolRelease is the one that the linker and the runtime are written for.
	toolRelease = "0.25.1"
	toolInstall = "pip install " + toolName + "==" + toolRelease

	exportBuild = "trainhost_build"
)

type missingToolError struct{}

func (missingToolError) Error() string {
	return "the " + toolName + " command is not on the PATH; install it with `" + toolInstall + "`"
}

func (missingToolError) Unwrap() error { return exec.ErrNotFound }

// baseFiles returns all that componentize-py is given.
func baseFiles() fileSet {
	runtime := embedded(runtimeFiles, "runtime/", "*")
	return fileSet{
		"plugin.wit":            runtime["plugin.wit"],
		"app/trainhost_base.py": runtime["trainhost_base.py"],
		// componentize-py passes on no environment, so each base would hash strings with another seed, and a loop over a set
		// would trace another graph on each machine. It does link native extensions, which are loaded before Python starts.
		"app/hash_seed.cpython-314-wasm32-wasi.so": link.SetenvLibrary("PYTHONHASHSEED", "0"),
		// It would otherwise show the user's site-packages to the interpreter, and link what they hold.
		"venv/lib/site-packages/empty": nil,
	}
}

func toolVersion(ctx context.Context) (string, error) {
	output, err := runTool(ctx, "", "--version")
	return strings.TrimPrefix(output, toolName+" "), err
}

// buildBase returns the module of the first stage.
func buildBase(ctx context.Context, version string) ([]byte, error) {
	wasm, err := componentizeAndLink(ctx)
	if err != nil && ctx.Err() == nil && version != toolRelease {
		return nil, fmt.Errorf("%w\nthis is %s %s; install the release that trainhost is made for with `%s`", err, toolName, version, toolInstall)
	}
	return wasm, err
}

func componentizeAndLink(ctx context.Context) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "trainhost-python-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if scratch, err = filepath.Abs(scratch); err != nil {
		return nil, err
	}
	for path, content := range baseFiles() {
		path = filepath.Join(scratch, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return nil, err
		}
	}
	const output = "component.wasm"
	_, err = runTool(ctx, scratch, "--wit-path", "plugin.wit", "--world", "plugin",
		"componentize", "--stub-wasi", "--python-path", "app", "--output", output, "trainhost_base")
	if err != nil {
		return nil, err
	}
	component, err := os.ReadFile(filepath.Join(scratch, output))
	if err != nil {
		return nil, err
	}
	wasm, err := link.Link(component, []string{abi.ExportDescribe, abi.ExportCall, abi.ExportBacktrace, exportBuild})
	if err != nil {
		return nil, fmt.Errorf("cannot link what %s made: %w", toolName, err)
	}
	return wasm, nil
}

// runTool returns what componentize-py printed. It runs in scratch, and keeps its temporary files there, unless that is empty.
func runTool(ctx context.Context, scratch string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, toolName, args...)
	command.WaitDelay = time.Second // A launcher's child may keep the pipes open after Ctrl-C.
	if scratch != "" {
		command.Dir = scratch
		command.Env = append(command.Environ(), "VIRTUAL_ENV="+filepath.Join(scratch, "venv"), "TMPDIR="+scratch, "RUST_BACKTRACE=0")
	}
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	switch {
	case err == nil:
		return string(bytes.TrimSpace(stdout)), nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return "", missingToolError{}
	}
	return "", fmt.Errorf("%s failed: %w\n%s", toolName, err, bytes.TrimSpace(stderr.Bytes()))
}
