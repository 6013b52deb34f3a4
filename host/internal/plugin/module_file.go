package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/oci"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
)

// referenceLike matches a URL, and a reference without its prefix. Either may hold a password, so errors leave it out.
var referenceLike = regexp.MustCompile(`\w\w:/|/[a-z0-9._-]+(:[\w.-]+|@sha256:\w+)$`)

// NameOf returns what messages call the module at path, which may be a reference.
func NameOf(path string) string {
	if ref, err := oci.ParseReference(path); err == nil {
		return ref.FileName()
	}
	return filepath.Base(path)
}

// ReadModule returns the module at path. It builds a Python file, unless that is done, under the registry's limits.
func (r *Registry) ReadModule(ctx context.Context, path string, maxSize int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a module; build one with `trainhost plugin build %[1]s`", path)
	}
	if python.IsSource(path) {
		wasm, err := python.Module(ctx, path, python.Options{Limits: r.config.Limits, Logger: r.config.Logger})
		if err != nil {
			return nil, fmt.Errorf("building %s: %w", path, err)
		}
		return wasm, CheckModuleSize(path, wasm, maxSize)
	}
	stockWasm, err := stock.Wasm()
	if err != nil {
		return nil, err
	}
	wasm, err := files.ReadBounded(path, max(maxSize, int64(len(stockWasm))))
	if errors.Is(err, fs.ErrNotExist) && referenceLike.MatchString(path) {
		return nil, errors.New("cannot read the plugin: there is no such file; a module in a registry is written oci://REGISTRY/NAME:TAG")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the plugin %s: %w", path, files.Cause(err))
	}
	return wasm, CheckModuleSize(path, wasm, maxSize)
}

// CheckModuleSize applies the limit to a module in memory.
func CheckModuleSize(name string, wasm []byte, maxSize int64) error {
	if int64(len(wasm)) > maxSize && !IsStock(wasm) {
		return fmt.Errorf("%s is larger than %s; if that is expected, raise --max-module-size", name, humanize.IBytes(uint64(maxSize)))
	}
	return nil
}

// IsStock reports whether wasm is this release's stock module.
func IsStock(wasm []byte) bool {
	stockWasm, err := stock.Wasm()
	return err == nil && bytes.Equal(wasm, stockWasm)
}
