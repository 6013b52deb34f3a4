package source

import (
	"context"
	"fmt"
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
	fence, err := files.OpenFence(r.Root)
	if err != nil {
		return nil, err
	}
	defer fence.Close()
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
		paths[row], err = fence.Admit(paths[row])
		if err != nil {
			return nil, atRow(row, err)
		}
	}
	return decoder.decode(ctx, fmt.Sprintf("%s, column %.60q", tablePath, w.Name), paths)
}
