package plugin

import (
	"bytes"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/files"
)

// ReadModule returns the module at path.
func ReadModule(path string, maxSize int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a module; build one with `trainhost plugin build %[1]s`", path)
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
