package data

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/picture"
	"github.com/trainhost/trainhost/internal/files"
)

// folder is a directory with images in it or below it, sorted by name.
type folder struct {
	path    string
	images  []string
	folders []*folder
}

// treeWalk follows links, and remembers what it left out.
type treeWalk struct {
	ancestors []fs.FileInfo
	skipped   []string
}

func (w *treeWalk) read(ctx context.Context, dir string) (*folder, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	info, err := os.Stat(dir)
	var entries []fs.DirEntry
	if err == nil && !slices.ContainsFunc(w.ancestors, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		entries, err = os.ReadDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, files.Cause(err))
	}
	w.ancestors = append(w.ancestors, info)
	defer func() { w.ancestors = w.ancestors[:len(w.ancestors)-1] }()
	f := &folder{path: dir}
	for _, entry := range entries {
		if err := w.add(ctx, f, entry); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (w *treeWalk) add(ctx context.Context, f *folder, entry fs.DirEntry) error {
	path, kind := filepath.Join(f.path, entry.Name()), entry.Type()
	if kind&(fs.ModeSymlink|fs.ModeIrregular) != 0 {
		if target, err := os.Stat(path); err == nil {
			kind = target.Mode()
		}
	}
	switch {
	case strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX" || entry.Name() == "@eaDir": // the last holds a NAS's thumbnails
	case kind.IsDir():
		before := len(w.skipped)
		child, err := w.read(ctx, path)
		if err != nil {
			return err
		}
		if len(child.images)+len(child.folders) > 0 {
			f.folders = append(f.folders, child)
			return nil
		}
		w.skipped = w.skipped[:before]
	case picture.IsNamed(path):
		f.images = append(f.images, path)
		return nil
	}
	w.skipped = append(w.skipped, path)
	return nil
}

func (f *folder) allImages() []string {
	paths := slices.Clone(f.images)
	for _, child := range f.folders {
		paths = append(paths, child.allImages()...)
	}
	return paths
}

// The names of the folders of each split, the preferred one first.
var (
	trainFolders = []string{"train", "training"}
	testFolders  = []string{"test", "testing", "val", "valid", "validation"}
)

func (f *folder) isNamed(names ...string) bool {
	return slices.Contains(names, strings.ToLower(filepath.Base(f.path)))
}

// splits returns the folders of the two splits, or f for both. A class can be called train too, but it has no classes in it.
func (f *folder) splits() (train, test *folder) {
	find := func(names []string, labelled bool) *folder {
		for _, name := range names {
			for _, child := range f.folders {
				if child.isNamed(name) && (len(child.folders) > 0) == labelled {
					return child
				}
			}
		}
		return nil
	}
	if train, test = find(trainFolders, true), find(testFolders, true); train == nil {
		if slices.ContainsFunc(f.folders, func(child *folder) bool { return !child.isNamed(slices.Concat(trainFolders, testFolders)...) }) {
			return f, f
		}
		train = find(trainFolders, false)
	}
	if test == nil {
		test = find(testFolders, false)
	}
	if train == nil && test == nil {
		return f, f
	}
	return train, test
}
