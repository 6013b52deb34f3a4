// Package data opens data sources and cuts them into batches.
package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Format says what a model takes: int32 where a field is set, and float32 otherwise.
type Format struct {
	IntegerInputs, IntegerLabels bool
}

// arrays is a split as its source holds it.
type arrays struct {
	x, y *tensor.Tensor
	// pixels says that x is bytes, of which 255 stands for 1.
	pixels bool
}

// contents is what a source holds. A source that is not divided has the same arrays for both uses.
type contents struct {
	train, test *arrays
}

// Load returns a job's training split, and its test split or nil. Its errors are at the source's position in the job.
func Load(config job.Data, format Format) (train, test *Split, err error) {
	source, hasOwnTest := config.Train, config.Test.String() != ""
	found, err := open(source, format)
	if err == nil && found.train == nil {
		err = fmt.Errorf("%v has only a test split", source)
	}
	if err == nil {
		train, err = newSplit(source.String(), found.train, format, config.Scale)
	}
	if err != nil {
		return nil, nil, source.Pos.Errorf("training data: %w", err)
	}
	if !hasOwnTest && (found.test == nil || found.test == found.train) {
		return train, nil, nil
	}
	if hasOwnTest {
		if source = config.Test; source.Name != config.Train.Name || source.Path != config.Train.Path {
			found, err = open(source, format)
		}
	}
	if err == nil && found.test == nil {
		err = fmt.Errorf("%v has only a training split", source)
	}
	if err == nil {
		test, err = newSplit(source.String(), found.test, format, config.Scale)
	}
	if err == nil && (!test.X().Equal(train.X()) || !test.Y().Equal(train.Y())) {
		err = fmt.Errorf("a row of %v has x %v and y %v, but a training row has x %v and y %v",
			source, test.X().Shape, test.Y().Shape, train.X().Shape, train.Y().Shape)
	}
	if err != nil {
		return nil, nil, source.Pos.Errorf("test data: %w", err)
	}
	return train, test, nil
}

func open(source job.Source, format Format) (contents, error) {
	switch {
	case source.Name == "shapes":
		return drawShapes(), nil
	case strings.HasPrefix(source.Name, randomPrefix):
		return drawNoise(source.Name, format)
	case source.Name != "":
		return openInstalled(source.Name)
	}
	info, err := os.Stat(source.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && filepath.Ext(source.Path) == "":
		return contents{}, fmt.Errorf("%s is neither a path that exists nor a named source%s",
			source.Path, suggest.Hint(filepath.Base(source.Path), append([]string{randomExample}, job.SourceNames...)))
	case err != nil:
		return contents{}, fmt.Errorf("%s: %w", source.Path, files.Cause(err))
	case info.IsDir():
		return openIDX(source.Path)
	case strings.EqualFold(filepath.Ext(source.Path), ".safetensors"):
		return openSafetensors(source.Path)
	}
	return contents{}, fmt.Errorf("%s: this kind of file is not supported; use a .safetensors file or a directory of IDX files", source.Path)
}
