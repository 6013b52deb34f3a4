package pjrt

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// LibraryVariable is the environment variable that names a library for jobs with `device: pjrt`.
const LibraryVariable = "TRAINHOST_PJRT"

// load loads the library at path. pythonPath is as in Config.
func load(path string, pythonPath []string) (*capiLibrary, error) {
	if native.Supported != nil {
		return nil, native.Supported
	}
	// The system's loader would look for a bare name in its own folders, and not in this one.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such file")
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a file; name the library itself, such as libtpu.so")
	}
	wheels := cudaWheelsOf(path, pythonPath)
	wheels.preload()
	library, err := loadLibrary(path)
	if err != nil {
		return nil, err
	}
	library.cudaToolkit = wheels.toolkit()
	return library, nil
}

// printPythonPath imports nothing from a file, since the working directory, which may be a stranger's job, is searched first.
const printPythonPath = `import sys; print("\n".join(sys.path))`

// pythonPaths yields the folders in which python3, and then python, looks for packages. The working directory is not among them.
func pythonPaths(ctx context.Context) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		ctx, cancel := native.WithTimeout(ctx, 10*time.Second, context.DeadlineExceeded)
		defer cancel()
		for _, name := range []string{"python3", "python"} {
			python := exec.CommandContext(ctx, name, "-c", printPythonPath)
			python.WaitDelay = time.Second // a wrapper's child may keep the output open
			output, err := python.Output()
			if err != nil {
				continue
			}
			isRelative := func(folder string) bool { return !filepath.IsAbs(folder) }
			if !yield(slices.DeleteFunc(strings.Split(string(output), "\n"), isRelative)) {
				return
			}
		}
	}
}

// findIn returns the path of a file in the first of the folders that has it, or "".
func findIn(folders []string, file string) string {
	for _, folder := range folders {
		path := filepath.Join(folder, file)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}
