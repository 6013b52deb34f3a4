package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Fence keeps paths within a folder, also through symbolic links. A nil Fence admits any.
type Fence struct {
	root *os.Root
	// linked lists the folders that were reached by a link, since links can form a cycle.
	linked []fs.FileInfo
}

// OpenFence returns nil for an empty folder name.
func OpenFence(folder string) (*Fence, error) {
	if folder == "" {
		return nil, nil
	}
	base, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, fmt.Errorf("cannot open the root %s: %w", folder, Cause(err))
	}
	return &Fence{root: root}, nil
}

// Close releases the folder.
func (f *Fence) Close() {
	if f != nil {
		_ = f.root.Close()
	}
}

// Admit checks a path and all that lies below it, and returns the path to open. An empty one stays so.
// What does not exist is left for its reader to report.
func (f *Fence) Admit(path string) (string, error) {
	if f == nil || path == "" {
		return path, nil
	}
	// The system would follow a link before the ".." after it, so what is opened later must be the cleaned path.
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	name, err := filepath.Rel(f.root.Name(), absolute)
	if err != nil || !filepath.IsLocal(name) {
		return "", fmt.Errorf("%.400s is outside %s, the folder that this job may read", path, f.root.Name())
	}
	if err := f.walk(filepath.ToSlash(name)); err != nil {
		return "", fmt.Errorf("%w; this job may read only what is in %s, and follow only relative links that stay there", err, f.root.Name())
	}
	return absolute, nil
}

// walk has the root resolve name and every link below it.
func (f *Fence) walk(name string) error {
	return fs.WalkDir(f.root.FS(), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 { // the latter is a Windows junction
			var target fs.FileInfo
			target, err = f.root.Stat(name)
			isTarget := func(seen fs.FileInfo) bool { return os.SameFile(seen, target) }
			if err == nil && target.IsDir() && !slices.ContainsFunc(f.linked, isTarget) {
				f.linked = append(f.linked, target)
				return f.walk(name)
			}
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return fmt.Errorf("%.400s: %w", name, Cause(err))
	})
}
