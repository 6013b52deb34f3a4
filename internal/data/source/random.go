package source

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	randomPrefix  = "random:"
	randomExample = "random:28x28x1:10"
	randomRows    = 2048
	mostRandomRow = 1 << 21
)

// IsNoise reports whether a source is random values, which serve for timing.
func IsNoise(from job.Source) bool { return strings.HasPrefix(from.Name, randomPrefix) }

// drawNoise makes the rows of "random:SHAPE:CLASSES": uniform pixels, or ids below CLASSES for a model that takes integers.
func drawNoise(name string, r Request) (Contents, error) {
	takesIDs := r.wanted(job.DefaultInput).Integer
	dims, count, _ := strings.Cut(strings.TrimPrefix(name, randomPrefix), ":")
	classes, err := strconv.ParseInt(count, 10, 32)
	valid, shape := err == nil && classes > 0, tensor.Shape{randomRows}
	for dim := range strings.SplitSeq(dims, "x") {
		length, err := strconv.Atoi(dim)
		valid, shape = valid && err == nil && length > 0, append(shape, length)
	}
	if !valid {
		return Contents{}, fmt.Errorf("%q must be random:SHAPE:CLASSES with positive numbers, such as %s", name, randomExample)
	}
	if shape.Check() != nil || shape[1:].Size() > mostRandomRow {
		return Contents{}, fmt.Errorf("%s: a row may have at most %d axes and %d values", name, tensor.MaxRank-1, mostRandomRow)
	}
	stored := tensor.Type{DType: tensor.Uint8, Shape: shape}
	if takesIDs {
		stored.DType = tensor.Int32
	}
	if err := r.admit(name, r.Ranks.ShareOf(stored)); err != nil {
		return Contents{}, err
	}
	source := rand.NewPCG(1, 1)
	random := rand.New(source)
	draw := func(t tensor.Type) (*Array, error) {
		a := r.newArray(t)
		a.Pixels = t.DType == tensor.Uint8
		return a, a.fill(func(data []byte, _ int) error {
			if a.Pixels {
				words := tensor.View[uint64](data) // the rows are a multiple of 8
				for i := range words {
					words[i] = source.Uint64()
				}
				return nil
			}
			ids := tensor.View[int32](data)
			for i := range ids {
				ids[i] = random.Int32N(int32(classes))
			}
			return nil
		})
	}
	labels, err := draw(tensor.Type{DType: tensor.Int32, Shape: shape[:1]})
	if err != nil {
		return Contents{}, err
	}
	inputs, err := draw(stored)
	return undivided(labelledImages(inputs, labels)), err
}
