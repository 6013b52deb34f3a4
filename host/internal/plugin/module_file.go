package plugin

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
)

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
