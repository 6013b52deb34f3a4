package oci

// The cache has one file for each artifact: a line with the manifest's length, the manifest, and the module. So a reference's
// digest vouches for the whole file, which is checked at every use. Files are renamed into place, and processes need no lock.

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/sandbox"
)

const (
	cacheFolder  = "oci"
	maxCacheSize = 512 << 20
)

// entryPattern also matches what a process that was killed has left half written.
var entryPattern = regexp.MustCompile(`^([0-9a-f]{64}|\.\w+\.tmp)$`)

// entryName covers the registry and the name, so that a reference never gets what came from elsewhere, perhaps with a login.
func entryName(ref Reference) string {
	ref.Tag = ""
	return fmt.Sprintf("%x", sha256.Sum256([]byte(ref.String())))
}

// readCache returns nil for a tag, and for a module that is missing, damaged or larger than maxSize.
func readCache(ref Reference, maxSize int64) *Module {
	root, err := files.CacheDir()
	if err != nil || ref.Digest == "" {
		return nil
	}
	path := filepath.Join(root, cacheFolder, entryName(ref))
	info, err := files.StatRegular(path)
	if err != nil || info.Size()-maxManifestBytes > maxSize {
		return nil
	}
	entry, _ := files.ReadBounded(path, info.Size())
	line, entry, _ := bytes.Cut(entry, []byte{'\n'})
	length, err := strconv.Atoi(string(line))
	if err != nil || length < 0 || length > len(entry) || digest.FromBytes(entry[:length]) != ref.Digest {
		return nil
	}
	wasm := entry[length:]
	layer, err := moduleLayer(entry[:length])
	if err != nil || layer.Size > maxSize || digest.FromBytes(wasm) != layer.Digest {
		return nil
	}
	now := time.Now()
	_ = os.Chtimes(path, now, now) // A read-only cache is still of use.
	return &Module{Pinned: ref.String(), Wasm: wasm}
}

// Keep puts the module in the cache. Call it once the module has loaded, so that the cache holds nothing that failed.
// The error is worth a warning, and no more.
func (m *Module) Keep() error {
	if err := m.keepWithin(maxCacheSize); err != nil {
		return fmt.Errorf("%s is not cached, so each use downloads it: %w; set TRAINHOST_CACHE to a folder of your own", m.Pinned, err)
	}
	return nil
}

func (m *Module) keepWithin(limit int64) error {
	if m.manifest == nil {
		return nil
	}
	dir, err := sandbox.PrivateCacheDir("", cacheFolder)
	if err != nil {
		return err
	}
	folder, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = files.ReplaceIn(folder, m.entry, func(w io.Writer) error {
		if _, err := fmt.Fprintf(w, "%d\n%s", len(m.manifest), m.manifest); err != nil {
			return err
		}
		_, err := w.Write(m.Wasm)
		return err
	})
	if err != nil {
		return err
	}
	m.manifest = nil
	sandbox.TrimCache(dir, entryPattern, filepath.Join(dir, m.entry), limit)
	return nil
}
