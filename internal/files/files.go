// Package files holds what the readers and writers of every file format share.
package files

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

// ReadBounded returns a file's content. Of one with more than limit bytes it returns limit+1,
// which shows the excess, so that a huge or endless file does no harm.
func ReadBounded(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, min(limit, math.MaxInt64-1)+1))
}

// StatRegular is os.Stat for a file that is about to be read. It refuses pipes and devices, which could block that for ever.
func StatRegular(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return info, err
}

// OpenRegular is os.Open after StatRegular.
func OpenRegular(path string) (*os.File, error) {
	if _, err := StatRegular(path); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// CacheDir returns the directory for what can be made or fetched again. It may not exist yet.
func CacheDir() (string, error) {
	if dir := os.Getenv("TRAINHOST_CACHE"); dir != "" {
		return dir, nil
	}
	base, err := os.UserCacheDir()
	return filepath.Join(base, "trainhost"), err
}

// Cause strips the operation and path from a file error, for a message that names the file itself.
func Cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Diagnose says what a file that starts with head is, if it is something
// that commonly ends up under a data file's name. Otherwise it returns nil.
func Diagnose(head []byte) error {
	text := bytes.ToLower(bytes.TrimLeft(head, "\ufeff \t\r\n"))
	starts := func(prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }
	switch {
	case len(head) == 0:
		return errors.New("the file is empty")
	case starts("<!doctype"), starts("<html"), starts("<head"), starts("<?xml"):
		return errors.New("this is a web page, probably saved by a failed download; download the file again")
	case starts("version https://git-lfs"):
		return errors.New("this is a Git LFS pointer; run `git lfs pull` to get the file")
	case starts("pk\x03\x04"):
		return errors.New("this is a zip archive, such as a .npz file or a PyTorch checkpoint")
	}
	return nil
}

// IsPortableName reports whether a path with slashes, which came from a file or a server, stays below the folder that
// it is joined to on every system, and is safe to show.
func IsPortableName(name string) bool {
	const longest = 1024
	isOdd := func(r rune) bool { return r == '\\' || r == ':' || !unicode.IsGraphic(r) }
	return len(name) <= longest && name != "." && fs.ValidPath(name) && filepath.IsLocal(name) && !strings.ContainsFunc(name, isOdd)
}
