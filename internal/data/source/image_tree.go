package source

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
	// skipsOtherFormats leaves out the images that cannot be decoded, in place of refusing them.
	skipsOtherFormats bool
	admit             func(bytes int64) error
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
	if !w.skipsOtherFormats {
		return f, f.checkFormats(entries)
	}
	return f, nil
}

// otherImageEndings are those of formats that are not decoded.
var otherImageEndings = []string{".tif", ".tiff", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".tga"}

// checkFormats refuses an image that would be left out for its format, unless a converted copy lies beside it.
func (f *folder) checkFormats(entries []fs.DirEntry) error {
	stem := func(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }
	decoded := map[string]bool{}
	for _, path := range f.images {
		decoded[stem(filepath.Base(path))] = true
	}
	for _, entry := range entries {
		name := entry.Name()
		isOther := slices.Contains(otherImageEndings, strings.ToLower(filepath.Ext(name)))
		if isOther && !entry.IsDir() && !strings.HasPrefix(name, ".") && !decoded[stem(name)] && !decoded[name] {
			return fmt.Errorf("%s: images of this format cannot be read; convert them to PNG or JPEG, or remove them",
				filepath.Join(f.path, name))
		}
	}
	return nil
}

func (w *treeWalk) add(ctx context.Context, f *folder, entry fs.DirEntry) error {
	path, kind := filepath.Join(f.path, entry.Name()), entry.Type()
	const perFile = 256 // its entry, its header, and its places in the lists of rows
	if err := w.admit(int64(perFile + len(path))); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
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
	case hasImageEnding(path):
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
