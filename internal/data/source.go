package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/picture"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// arrays is a split as its source holds it. Nothing changes one that a reader has returned.
type arrays struct {
	// y is nil if the source has no labels.
	x, y *tensor.Tensor
	// pixels says that x is bytes, of which 255 stands for 1.
	pixels bool
	// classes is set if the labels are names, and y then holds indices into it.
	classes []string
	// meanings is set if the labels are numbers from 0 whose names are known.
	meanings []string
	// files is set if each row is a file.
	files []string
	// blank lists in order the rows that have no values, whose x is zeros. Only a source to predict on has any.
	blank []int
	// xFile and yFile are set for arrays that stay on disk. The tensor then has no Data.
	xFile, yFile *safetensors.Rows
	// spans is set if some elements of a row of x are the numbers of categories. See column.
	spans []int
	// reading is stored in the encoding that is fitted to these rows.
	reading Reading
	// A table or a text stands in for all the above, since only an encoding can turn it into numbers.
	table *table.Table
	text  string
}

// contents is what a source holds. A source that is not divided has the same arrays for both uses.
type contents struct {
	train, test *arrays
	// validation is set if the source has such a split. It stands in for a test split that the source lacks.
	validation *arrays
}

// each returns the different splits that the source has, the training split first.
func (c contents) each() (splits []*arrays) {
	for _, a := range []*arrays{c.train, c.validation, c.test} {
		if a != nil && !slices.Contains(splits, a) {
			splits = append(splits, a)
		}
	}
	return splits
}

// request is what a reader may need besides the path.
type request struct {
	Options
	config job.Data
	// trained is the encoding that the rows must fit. It is nil while a new one's training source is read.
	trained *Encoding
	// own says that the source is the training or test data of the run that trained belongs to.
	own bool
	// newRows says that the source was given to a finished run, and usual is then how that run's tables are written.
	newRows bool
	usual   job.Table
	// predicts says that each row of the source gets a row of output, and that labels are not needed.
	predicts bool
}

// fileReaders holds the reader for each ending of a file's name.
var fileReaders = map[string]func(ctx context.Context, path string, r request) (contents, error){
	".npz":    openNPZ,
	".npy":    openNPY,
	".csv":    openTable,
	".tsv":    openTable,
	".csv.gz": openTable,
	".tsv.gz": openTable,
	".txt":    openText,
	".txt.gz": openText,
}

func open(ctx context.Context, source job.Source, r request) (contents, error) {
	found, err := read(ctx, source, r)
	if err == nil {
		err = r.admit(source.String(), found.bytes())
	}
	if err != nil {
		return contents{}, err
	}
	isNoise := strings.HasPrefix(source.Name, randomPrefix) // for timing, so its values do not matter
	if r.readsAsVersion1(source.Path) || (isNoise && r.trained != nil) {
		return found, nil
	}
	if err := found.settle(r); err != nil {
		return contents{}, fmt.Errorf("%v: %w", source, err)
	}
	return found, nil
}

func read(ctx context.Context, source job.Source, r request) (contents, error) {
	switch {
	case source.Name == "shapes":
		return drawShapes(), nil
	case strings.HasPrefix(source.Name, randomPrefix):
		return drawNoise(source.Name, r.Options)
	case strings.HasPrefix(source.Name, job.SuppliedPrefix):
		return openSupplied(ctx, strings.TrimPrefix(source.Name, job.SuppliedPrefix), r)
	case source.Name != "":
		return openPublished(ctx, source.Name, r)
	}
	info, err := os.Stat(source.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Ext(source.Path) == "":
		return contents{}, fmt.Errorf("%s is neither a path that exists nor a named source%s",
			source.Path, suggest.Hint(filepath.Base(source.Path), append([]string{randomExample}, job.SourceNames...)))
	case err != nil:
		return contents{}, fmt.Errorf("%s: %w", source.Path, files.Cause(err))
	case info.IsDir():
		return openDirectory(ctx, source.Path, r)
	case picture.IsNamed(source.Path):
		return openImageFile(ctx, source.Path, r)
	case strings.EqualFold(filepath.Ext(source.Path), ".safetensors"): // of any size
		return openSafetensors(source.Path, r)
	}
	for ending, read := range fileReaders {
		if strings.HasSuffix(strings.ToLower(source.Path), ending) {
			return read(ctx, source.Path, r)
		}
	}
	if !info.Mode().IsRegular() {
		return contents{}, unsupported(source.Path)
	}
	return openByContent(source.Path, r)
}

func unsupported(path string) error {
	return fmt.Errorf("%s: this kind of file is not supported; "+
		"use a table, a .txt, .npz or .safetensors file, an image or a directory", path)
}

// openDirectory also looks where torchvision keeps IDX files.
func openDirectory(ctx context.Context, dir string, r request) (contents, error) {
	for _, place := range []string{dir, filepath.Join(dir, "raw")} {
		switch paths, err := findIDX(place); {
		case err != nil:
			return contents{}, err
		case paths != idxPaths{}:
			return openIDX(paths, r.tally())
		}
	}
	return openImageFolder(ctx, dir, r)
}
