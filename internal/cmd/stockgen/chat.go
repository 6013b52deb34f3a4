package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/pluginbuild"
)

const (
	chatModuleFile = "host/internal/stock/chat.wasm.zst"
	chatHashFile   = "host/internal/stock/chat.sha256"
)

var chatPackages = []string{"github.com/trainhost/trainhost/host/internal/chat/guest"}

// generateChat rebuilds the module that renders chat templates.
func generateChat(ctx context.Context, root string) error {
	hash, err := hashSources(ctx, chatPackages)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "trainhost-chat-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	module := filepath.Join(scratch, "chat.wasm")
	// Only what lies below host may import the package.
	if err := pluginbuild.BundleGo(ctx, filepath.Join(root, "host"), chatPackages, module); err != nil {
		return err
	}
	if err := compress(module, filepath.Join(root, chatModuleFile)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, chatHashFile), []byte(hash+"\n"), 0o666)
}
