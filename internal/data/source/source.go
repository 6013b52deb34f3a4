// Package source reads data sources: files, folders, and the data sets that have a name.
//
// Open returns a source's splits as it stores them: named arrays, a table or a text. It is told which columns are
// wanted, and loads no others. Package data turns them into what a model takes.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/parquet"
	"github.com/trainhost/trainhost/internal/format/xlsx"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// fileReaders holds the reader for each ending of a file's name.
var fileReaders = map[string]func(ctx context.Context, path string, r Request) (Contents, error){
	".npz":         openNPZ,
	".npy":         openNPY,
	".safetensors": openSafetensors,
	".csv":         openTable,
	".tsv":         openTable,
	".csv.gz":      openTable,
	".tsv.gz":      openTable,
	".parquet":     openParquet,
	".jsonl":       openJSONLines,
	".ndjson":      openJSONLines,
	".json":        openJSONLines,
	".jsonl.gz":    openJSONLines,
	".ndjson.gz":   openJSONLines,
	".json.gz":     openJSONLines,
	".xlsx":        openWorkbook,
	".xlsm":        openWorkbook,
	".xlsb":        openWorkbook,
	".ods":         openWorkbook,
	".txt":         openText,
	".txt.gz":      openText,
}

// Open reads a source. A part of it may lack wanted columns, which is an error only once that part is used.
func Open(ctx context.Context, from job.Source, r Request) (Contents, error) {
	found, err := read(ctx, from, r)
	if err != nil {
		return Contents{}, err
	}
	return found, r.admit(from.String(), found.Bytes())
}

func read(ctx context.Context, from job.Source, r Request) (Contents, error) {
	switch {
	case from.Name == "shapes":
		return drawShapes(), nil
	case IsNoise(from):
		return drawNoise(from.Name, r)
	case strings.HasPrefix(from.Name, job.SuppliedPrefix):
		return openSupplied(ctx, strings.TrimPrefix(from.Name, job.SuppliedPrefix), r)
	case from.Name != "":
		return openPublished(ctx, from.Name, r)
	}
	info, err := os.Stat(from.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Ext(from.Path) == "":
		return Contents{}, fmt.Errorf("%s is neither a path that exists nor a named source%s",
			from.Path, suggest.Hint(filepath.Base(from.Path), append([]string{randomExample}, job.SourceNames...)))
	case err != nil:
		return Contents{}, fmt.Errorf("%s: %w", from.Path, files.Cause(err))
	case info.IsDir():
		return openDirectory(ctx, from.Path, r)
	case hasImageEnding(from.Path):
		return openImageFile(ctx, from.Path, r)
	}
	for ending, read := range fileReaders {
		if strings.HasSuffix(strings.ToLower(from.Path), ending) {
			return read(ctx, from.Path, r)
		}
	}
	if !info.Mode().IsRegular() {
		return Contents{}, unsupported(from.Path)
	}
	head, _ := files.ReadBounded(from.Path, 64) // the reader reports a file that cannot be read
	switch {
	case parquet.MayBeParquet(head):
		return openParquet(ctx, from.Path, r)
	case strings.EqualFold(filepath.Ext(from.Path), ".xls") && xlsx.MayBeWorkbook(head): // many programs call their TSV files that
		return openWorkbook(ctx, from.Path, r)
	}
	return openByContent(ctx, from.Path, r)
}

func unsupported(path string) error {
	return fmt.Errorf("%s: this kind of file is not supported; "+
		"use a table (.csv, .parquet, .jsonl or .xlsx), a .txt, .npz or .safetensors file, an image or a directory", path)
}

// openDirectory also looks where torchvision keeps IDX files.
func openDirectory(ctx context.Context, dir string, r Request) (Contents, error) {
	for _, place := range []string{dir, filepath.Join(dir, "raw")} {
		paths, err := findIDX(place, r.wants(job.DefaultTarget))
		if err != nil {
			return Contents{}, err
		}
		if paths != (idxPaths{}) {
			return openIDX(paths, r)
		}
	}
	parts, err := findParquetParts(dir)
	switch {
	case err != nil:
		return Contents{}, fmt.Errorf("%s: %w", dir, files.Cause(err))
	case len(parts) > 0:
		return openParquetParts(ctx, dir, parts, r)
	}
	return openImageFolder(ctx, dir, r)
}
