package pjrt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// LibraryVariable is the environment variable that names a library for jobs with `device: pjrt`.
const LibraryVariable = "TRAINHOST_PJRT"

func load(path string) (*capiLibrary, error) {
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
	return loadLibrary(path)
}

// locateLibtpu prints the package's folder without running its code. The working directory, which may be a
// stranger's job, is taken off the search path before anything is imported.
const locateLibtpu = `import sys
sys.path = [p for p in sys.path if p]
import importlib.util
print(importlib.util.find_spec("libtpu").submodule_search_locations[0])`

// FindTPU returns the path of libtpu, from TPU_LIBRARY_PATH or the installed Python package, or "" if there is none.
func FindTPU(ctx context.Context) string {
	if path := os.Getenv("TPU_LIBRARY_PATH"); path != "" {
		return path
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, python := range []string{"python3", "python"} {
		folder, err := exec.CommandContext(ctx, python, "-c", locateLibtpu).Output()
		if err != nil {
			continue
		}
		path := filepath.Join(strings.TrimSpace(string(folder)), "libtpu.so")
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}
