package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
)

// NamesImage reports whether a table's cell is the path of an image file, also of one that cannot be decoded.
func NamesImage(cell string) bool {
	return hasImageEnding(cell) || slices.Contains(otherImageEndings, strings.ToLower(filepath.Ext(cell)))
}

// ReadImages decodes the files that a column of the table at tablePath names. An empty cell gives a black image.
// Errors about a file go through atRow.
func ReadImages(ctx context.Context, tablePath string, cells []string, atRow table.AtRow, w Wanted, r Request) (*Array, error) {
	decoder := imageDecoder{Request: r, wanted: w, blame: atRow}
	paths := make([]string, len(cells))
	for row, cell := range cells {
		paths[row] = filepath.Clean(strings.ReplaceAll(cell, `\`, "/")) // the table may come from Windows
		switch {
		case cell == "":
			paths[row] = ""
		case !filepath.IsAbs(paths[row]):
			paths[row] = filepath.Join(filepath.Dir(tablePath), paths[row])
		}
	}
	if r.Root != "" {
		if err := confine(paths, r.Root, atRow); err != nil {
			return nil, err
		}
	}
	return decoder.decode(ctx, fmt.Sprintf("%s, column %.60q", tablePath, w.Name), paths)
}

// confine refuses a clean path that leaves the folder, also through a link. What does not exist is left for its reader to report.
func confine(paths []string, folder string, atRow table.AtRow) error {
	base, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return fmt.Errorf("cannot open the root %s: %w", folder, files.Cause(err))
	}
	defer root.Close()
	for row, path := range paths {
		if path == "" {
			continue
		}
		paths[row], err = filepath.Abs(path) // what is opened later must be what was checked
		if err != nil {
			return err
		}
		name, err := filepath.Rel(base, paths[row])
		if err != nil || !filepath.IsLocal(name) {
			return atRow(row, fmt.Errorf("%.200s is outside %s, the folder that this job may read", path, base))
		}
		if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return atRow(row, fmt.Errorf("%.200s: %w; this job may read only what is in %s, and follow only relative links that stay there",
				path, files.Cause(err), base))
		}
	}
	return nil
}
