// Command stockgen rebuilds the embedded stock module from the plugins' source, and writes the reference page of its
// components. It also rebuilds the module that renders chat templates. Its argument is the repository's root.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/trainhost/trainhost/internal/pluginbuild"
)

// The generated files, relative to the repository's root.
const (
	moduleFile = "host/internal/stock/stock.wasm.zst"
	// hashFile lets a test tell that the module is stale, without building it. Go's versions compile it to different bytes.
	hashFile = "host/internal/stock/sources.sha256"
	pageFile = "docs/components.md"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: stockgen ROOT")
		os.Exit(2)
	}
	ctx, root := context.Background(), os.Args[1]
	if err := errors.Join(generate(ctx, root), generateChat(ctx, root)); err != nil {
		fmt.Fprintln(os.Stderr, "stockgen:", err)
		os.Exit(1)
	}
}

func generate(ctx context.Context, root string) error {
	hash, err := hashSources(ctx, stockPlugins)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "trainhost-stock-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	module := filepath.Join(scratch, "stock.wasm")
	if err := pluginbuild.BundleGo(ctx, root, stockPlugins, module); err != nil {
		return err
	}
	page, err := componentsPage(ctx, module)
	if err != nil {
		return err
	}
	if err := compress(module, filepath.Join(root, moduleFile)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(root, pageFile), []byte(page), 0o666); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, hashFile), []byte(hash+"\n"), 0o666)
}

func compress(source, destination string) error {
	wasm, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	defer encoder.Close()
	return os.WriteFile(destination, encoder.EncodeAll(wasm, nil), 0o666)
}
