// Package stock embeds the module that holds the stock layers, losses and optimizers, and the one that renders chat templates.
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

// The renderer is a module of its own because every run compiles the stock module and keeps a copy, and only chats need this.
//
//go:embed chat.wasm.zst
var compressedChat []byte

// Wasm returns the stock module. Callers share the bytes and must not change them.
func Wasm() ([]byte, error) { return module() }

// ChatWasm is Wasm for the module that renders chat templates.
func ChatWasm() ([]byte, error) { return chatModule() }

var (
	module     = sync.OnceValues(func() ([]byte, error) { return unpack(compressed) })
	chatModule = sync.OnceValues(func() ([]byte, error) { return unpack(compressedChat) })
)

func unpack(compressed []byte) ([]byte, error) {
	wasm, err := decompress(compressed)
	if err != nil {
		return nil, fmt.Errorf("an embedded module is damaged (%w); run `go generate ./host/internal/stock` and rebuild trainhost", err)
	}
	return wasm, nil
}

func decompress(compressed []byte) ([]byte, error) {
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
