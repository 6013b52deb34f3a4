package data

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/npy"
	"github.com/trainhost/trainhost/internal/tensor"
)

// readSized calls read with the file at path and its size, and names the file in any error.
func readSized[T any](path string, read func(file *os.File, size int64) (T, error)) (result T, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		var info os.FileInfo
		if info, err = file.Stat(); err == nil {
			result, err = read(file, info.Size())
		}
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, files.Cause(err))
	}
	return result, err
}

var (
	arrayName = regexp.MustCompile(`^(?i)[xy](_train|_test|_val|_valid|_validation|_dev)?$`)
	errTextX  = errors.New("x holds strings, and must be numbers; a .csv file can have columns of text")
)

func openNPZ(_ context.Context, path string, r request) (contents, error) {
	members, err := readSized(path, func(file *os.File, size int64) (map[string]npy.Array, error) {
		wanted := func(name string) bool { return arrayName.MatchString(name) && !r.ignoresArray(path, name) }
		return npy.ReadArchive(file, size, wanted, r.tally())
	})
	if err != nil {
		return contents{}, err
	}
	named, texts := map[string]*tensor.Tensor{}, map[*tensor.Tensor][]string{}
	for name, member := range members {
		named[name], texts[member.Tensor] = member.Tensor, member.Texts
	}
	found, err := pickArrays(path, named, r)
	for _, a := range found.each() {
		if a.classes = texts[a.y]; texts[a.x] != nil {
			return contents{}, fmt.Errorf("%s: %w", path, errTextX)
		}
	}
	return found, err
}

func openNPY(_ context.Context, path string, r request) (contents, error) {
	return readSized(path, func(file *os.File, size int64) (contents, error) {
		x, err := npy.Read(bufio.NewReader(file), size, r.tally())
		switch {
		case err != nil:
			return contents{}, err
		case x.Texts != nil:
			return contents{}, errTextX
		case r.training:
			return contents{}, errors.New("a .npy file holds x alone, which is enough only for predict; save x and y together with numpy.savez(FILE, x=x, y=y)")
		}
		whole := &arrays{x: x.Tensor}
		return contents{train: whole, test: whole}, nil
	})
}
