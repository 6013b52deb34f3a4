// Generate rebuilds the embedded stock module. It runs in the folder of package stock.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/trainhost/trainhost/host/internal/stock/recipe"
	"github.com/trainhost/trainhost/internal/pluginbuild"
)

func main() {
	if err := generate(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func generate(ctx context.Context) error {
	hash, err := recipe.HashSources(ctx, recipe.Plugins())
	if err != nil {
		return err
	}
	wasm, err := bundle(ctx)
	if err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	defer encoder.Close()
	if err := os.WriteFile(recipe.ModuleFile, encoder.EncodeAll(wasm, nil), 0o666); err != nil {
		return err
	}
	return os.WriteFile(recipe.HashFile, []byte(hash+"\n"), 0o666)
}

func bundle(ctx context.Context) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "trainhost-stock-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	module := filepath.Join(scratch, "stock.wasm")
	if err := pluginbuild.BundleGo(ctx, ".", recipe.Plugins(), module); err != nil {
		return nil, err
	}
	return os.ReadFile(module)
}
