package sandbox

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/files"
)

// The code cache is the directories in which wazero stores compiled code.
//
// wazero runs what it finds there after checking only a part of it, so each file
// gets a seal, a second file with its checksum. A file without a matching seal is
// removed before wazero looks. Seals catch damage; privacy keeps other users out.
//
// Processes need no lock. wazero renames whole files into place, and the worst
// that a race can do is to cost a compilation.

const (
	sealSuffix = ".seal"
	// unfinishedSuffix marks a file that wazero is still writing, and will never read.
	unfinishedSuffix = ".tmp"
	// maxCacheSize is what the cache is trimmed to. Each build of a Go plugin adds some 15 MB.
	maxCacheSize = 512 << 20
)

// cacheEntryName keeps TrimCache away from what this package did not make.
var cacheEntryName = regexp.MustCompile(`^[0-9a-f]{8}-\d+$`)

// useCodeCache calls compile with the directory for one module's code, and seals what compile adds to it.
// An empty root means $TRAINHOST_CACHE, or else trainhost in the user's cache directory.
// If no directory can be trusted, it returns the reason without calling compile.
func useCodeCache(root string, wasm []byte, compile func(dir string) error) error {
	parent, err := PrivateCacheDir(root, "compiled")
	if err != nil {
		return err
	}
	// Modules that collide here only share a directory, in which wazero names files by SHA-256.
	entry := filepath.Join(parent, fmt.Sprintf("%08x-%d", crc32.ChecksumIEEE(wasm), len(wasm)))
	if info, err := os.Lstat(entry); err == nil && !info.IsDir() {
		_ = os.Remove(entry) // If it stays, the next step fails.
	}
	if err := os.MkdirAll(entry, 0o700); err != nil {
		return err
	}
	sealed, err := verifySeals(entry)
	if err != nil {
		return err
	}
	if err := compile(entry); err != nil {
		return errors.Join(err, os.RemoveAll(entry))
	}
	now := time.Now()
	_ = os.Chtimes(entry, now, now) // A read-only cache is still of use.
	return eachCacheFile(entry, func(path string) error {
		if slices.Contains(sealed, path) {
			return nil
		}
		sum, err := checksum(path)
		if err != nil {
			return err
		}
		TrimCache(parent, cacheEntryName, entry, maxCacheSize)
		return os.WriteFile(path+sealSuffix, []byte(sum), 0o600)
	})
}

// PrivateCacheDir returns the folder of that name in the cache at root, if no other user can change what it holds.
func PrivateCacheDir(root, name string) (string, error) {
	if root == "" {
		var err error
		if root, err = files.CacheDir(); err != nil {
			return "", err
		}
	}
	dir := filepath.Join(root, name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, checkPrivate(dir)
}

// eachCacheFile visits the files of an entry that wazero may read.
func eachCacheFile(entry string, visit func(path string) error) error {
	return filepath.WalkDir(entry, func(path string, file fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // It was removed since the listing.
		}
		if err != nil || file.IsDir() || strings.HasSuffix(path, unfinishedSuffix) {
			return err
		}
		if !file.Type().IsRegular() {
			return os.Remove(path) // Opening a pipe would hang.
		}
		if strings.HasSuffix(path, sealSuffix) {
			return nil
		}
		return visit(path)
	})
}

// verifySeals returns the files that match their seals, and removes the others.
func verifySeals(entry string) (sealed []string, err error) {
	err = eachCacheFile(entry, func(path string) error {
		sum, err := checksum(path)
		if seal, _ := os.ReadFile(path + sealSuffix); err == nil && string(seal) == sum {
			sealed = append(sealed, path)
			return nil
		}
		return errors.Join(os.RemoveAll(path+sealSuffix), os.RemoveAll(path))
	})
	return sealed, err
}

// checksum covers the name too, which stands for the CPU that the code is for.
func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := crc32.NewIEEE()
	size, err := io.Copy(hash, file)
	return fmt.Sprintf("%s %d %08x\n", filepath.Base(path), size, hash.Sum32()), err
}

// TrimCache removes the entries of parent that were used longest ago, but never keep, until the rest fit in limit.
// Only what has one of the names is an entry. What it cannot read or remove is left for the next time.
func TrimCache(parent string, names *regexp.Regexp, keep string, limit int64) {
	var entries []fs.FileInfo
	listing, _ := os.ReadDir(parent)
	for _, entry := range listing {
		if info, err := entry.Info(); err == nil && names.MatchString(entry.Name()) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, info := range entries {
		entry := filepath.Join(parent, info.Name())
		if total += diskUsage(entry); total > limit && entry != keep {
			_ = os.RemoveAll(entry)
		}
	}
}

// diskUsage counts whole disk blocks, so that tiny entries cannot pile up either.
func diskUsage(entry string) (size int64) {
	const block = 4096
	_ = filepath.Walk(entry, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += (info.Size()/block + 1) * block
		}
		return nil
	})
	return size
}
