package data

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	randomPrefix  = "random:"
	randomExample = "random:28x28x1:10"
	randomRows    = 2048
	mostRandomRow = 1 << 21
)

// drawNoise makes the rows of "random:SHAPE:CLASSES": uniform pixels, or ids below CLASSES for a model that takes integers.
func drawNoise(name string, options Options) (contents, error) {
	format := options.Format
	dims, count, _ := strings.Cut(strings.TrimPrefix(name, randomPrefix), ":")
	classes, err := strconv.ParseInt(count, 10, 32)
	valid, shape := err == nil && classes > 0, tensor.Shape{randomRows}
	for dim := range strings.SplitSeq(dims, "x") {
		length, err := strconv.Atoi(dim)
		valid, shape = valid && err == nil && length > 0, append(shape, length)
	}
	if !valid {
		return contents{}, fmt.Errorf("%q must be random:SHAPE:CLASSES with positive numbers, such as %s", name, randomExample)
	}
	if shape.Check() != nil || shape[1:].Size() > mostRandomRow {
		return contents{}, fmt.Errorf("%s: a row may have at most %d axes and %d values", name, tensor.MaxRank-1, mostRandomRow)
	}
	stored := tensor.Type{DType: tensor.Uint8, Shape: shape}
	if format.IntegerInputs {
		stored.DType = tensor.Int32
	}
	if err := options.admit(name, int64(stored.Bytes())); err != nil {
		return contents{}, err
	}
	source := rand.NewPCG(1, 1)
	random := rand.New(source)
	ids := func(shape tensor.Shape) *tensor.Tensor {
		t := tensor.New(tensor.Int32, shape)
		values := tensor.View[int32](t.Data)
		for i := range values {
			values[i] = random.Int32N(int32(classes))
		}
		return t
	}
	noise := &arrays{y: ids(shape[:1]), pixels: !format.IntegerInputs}
	if format.IntegerInputs {
		noise.x = ids(shape)
	} else {
		noise.x = tensor.New(tensor.Uint8, shape)
		words := tensor.View[uint64](noise.x.Data) // randomRows is a multiple of 8
		for i := range words {
			words[i] = source.Uint64()
		}
	}
	return contents{train: noise, test: noise}, nil
}
