package python

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/sandbox"
)

const (
	entrySuffix = ".module"
	// maxEntries is how many modules of each stage the cache keeps. One has about 20 MB.
	maxEntries = 8
)

// linkerSource is part of every key, so that no module outlives the linker that made it.
//
//go:embed link/*.go
var linkerSource embed.FS

// cache keeps the modules of all stages, each in one file: a line with a checksum, and then the module.
// It only saves time, so any trouble with it is a reason to do without.
type cache struct {
	// dir is empty if there is no folder to trust.
	dir    string
	logger *zap.Logger
}

func openCache(logger *zap.Logger) cache {
	dir, err := sandbox.PrivateCacheDir("", "python")
	if err != nil {
		logger.Warn("Python plugins cannot be cached, so each build is slow; set TRAINHOST_CACHE to a folder of your own", zap.Error(err))
		dir = ""
	}
	return cache{dir, logger}
}

func cacheKey(stage string, inputs ...fileSet) string {
	hash := sha256.New()
	for _, set := range append(inputs, embedded(linkerSource, "", "link/*.go")) {
		for _, path := range set.paths() {
			fmt.Fprintf(hash, "%q %d %s", path, len(set[path]), set[path])
		}
	}
	return fmt.Sprintf("%s-%x", stage, hash.Sum(nil)[:16])
}

// get returns nil for a module that is missing or damaged.
func (c cache) get(key string) []byte {
	path := filepath.Join(c.dir, key+entrySuffix)
	if _, err := files.StatRegular(path); c.dir == "" || err != nil {
		return nil
	}
	content, _ := os.ReadFile(path)
	line, wasm, _ := bytes.Cut(content, []byte{'\n'})
	if len(wasm) == 0 || string(line) != checksum(wasm) {
		return nil
	}
	now := time.Now()
	_ = os.Chtimes(path, now, now) // A read-only cache is still of use.
	return wasm
}

func checksum(wasm []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(wasm)) }

func (c cache) put(key string, wasm []byte) {
	if c.dir == "" {
		return
	}
	err := files.Replace(filepath.Join(c.dir, key+entrySuffix), func(w io.Writer) error {
		if _, err := fmt.Fprintln(w, checksum(wasm)); err != nil {
			return err
		}
		_, err := w.Write(wasm)
		return err
	})
	if err != nil {
		c.logger.Debug("the Python module was not cached", zap.Error(err))
	}
	c.trim(stageOf(key))
}

func stageOf(key string) string {
	stage, _, _ := strings.Cut(key, "-")
	return stage
}

// once returns a module from the cache, or makes and adds it. Other processes wait for it, so that a job's ranks get the same bytes.
func (c cache) once(ctx context.Context, key string, create func() ([]byte, error)) ([]byte, error) {
	if wasm := c.get(key); wasm != nil {
		return wasm, nil
	}
	if c.dir != "" {
		lock := flock.New(filepath.Join(c.dir, stageOf(key)+".lock"))
		defer lock.Close()
		if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil && ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if wasm := c.get(key); wasm != nil {
			return wasm, nil
		}
	}
	wasm, err := create()
	if err == nil {
		c.put(key, wasm)
	}
	return wasm, err
}

// trim removes the modules of a stage that were used longest ago.
func (c cache) trim(stage string) {
	var entries []fs.FileInfo
	listing, _ := os.ReadDir(c.dir)
	for _, entry := range listing {
		if info, err := entry.Info(); err == nil && stageOf(entry.Name()) == stage && strings.HasSuffix(entry.Name(), entrySuffix) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range entries[min(len(entries), maxEntries):] {
		_ = os.Remove(filepath.Join(c.dir, info.Name()))
	}
}
