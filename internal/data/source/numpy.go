package source

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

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

func openNPZ(_ context.Context, path string, r Request) (Contents, error) {
	members, err := readSized(path, func(file *os.File, size int64) (map[string]npy.Array, error) {
		return npy.ReadArchive(file, size, r.wantsArray, r.numpyOptions())
	})
	if err != nil {
		return Contents{}, err
	}
	arrays := map[string]*Array{}
	for name, member := range members {
		arrays[name] = r.fromNumpy(member)
	}
	return pickArrays(path, arrays, r)
}

// openNPY takes the file's one array for the model's input.
func openNPY(_ context.Context, path string, r Request) (Contents, error) {
	return readSized(path, func(file *os.File, size int64) (Contents, error) {
		array, err := npy.Read(bufio.NewReader(file), size, r.numpyOptions())
		if err != nil {
			return Contents{}, err
		}
		var names, arguments []string
		inputs := 0
		for _, w := range r.Columns {
			names = append(names, w.Name)
			arguments = append(arguments, w.Name+"="+w.Name)
			if w.Input {
				inputs++
			}
		}
		if inputs > 1 || (r.Training && len(r.Columns) > 1) {
			return Contents{}, fmt.Errorf("a .npy file holds one array, and this needs %s; save them together with numpy.savez(FILE, %.200s)",
				Preview(names), strings.Join(arguments, ", "))
		}
		return undivided(&Part{Arrays: map[string]*Array{names[0]: r.fromNumpy(array)}}), nil
	})
}

func (r Request) numpyOptions() npy.Options {
	keep := func(whole tensor.Type) (first, step int) {
		if !r.Ranks.Divides(whole) {
			return 0, 1
		}
		return r.Ranks.Rank(), r.Ranks.Size()
	}
	return npy.Options{Admit: r.tally(), Keep: keep}
}

func (r Request) fromNumpy(a npy.Array) *Array {
	if a.Whole == nil {
		return &Array{Values: a.Tensor, Texts: a.Texts}
	}
	return &Array{Values: withoutData(*a.Whole), Divided: r.Ranks.ArrayOf(*a.Whole, a.Data, a.Checksum)}
}
