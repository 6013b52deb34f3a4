// Package stock embeds the module that holds the stock layers, losses and optimizers.
package stock

import (
	_ "embed"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// The module holds the Go SDK, so the SDK's generated parts come first.
//go:generate go run ../../../internal/cmd/bindgen ../../..
//go:generate go run ../../../internal/cmd/stockgen ../../..

//go:embed stock.wasm.zst
var compressed []byte

// Wasm returns the stock module. Callers share the bytes and must not change them.
func Wasm() ([]byte, error) { return module() }

var module = sync.OnceValues(func() ([]byte, error) {
	wasm, err := decompress()
	if err != nil {
		return nil, fmt.Errorf("the embedded stock plugins are damaged (%w); run `go generate ./host/internal/stock` and rebuild trainhost", err)
	}
	return wasm, nil
})

func decompress() ([]byte, error) {
	if len(compressed) == 0 {
		return nil, errors.New("the file is empty")
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(compressed, nil)
}
