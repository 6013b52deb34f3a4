package data

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Supplier is rows that an embedding program provides. host.Dataset documents it.
type Supplier interface {
	Shape() (rows int, x, y []int)
	ReadRow(ctx context.Context, row int, x, y []float32) error
}

func openSupplied(ctx context.Context, name string, r request) (contents, error) {
	supplier := r.Supplied[name]
	switch {
	case len(r.Supplied) == 0:
		return contents{}, fmt.Errorf("only a Go program can supply the data set %q, in host.Options.Data; name a file instead", name)
	case supplier == nil:
		return contents{}, fmt.Errorf("no data set %q was supplied%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(r.Supplied))))
	}
	rows, xShape, yShape := supplier.Shape()
	shapes, bytes := [2]tensor.Shape{slices.Concat([]int{rows}, xShape), slices.Concat([]int{rows}, yShape)}, int64(0)
	for _, shape := range shapes {
		if err := shape.Check(); err != nil {
			return contents{}, fmt.Errorf("data set %q: %w", name, err)
		}
		bytes += int64(shape.Size()) * int64(tensor.Float32.Size())
	}
	if err := r.admit(name, bytes); err != nil {
		return contents{}, err
	}
	a := &arrays{x: tensor.New(tensor.Float32, shapes[0]), y: tensor.New(tensor.Float32, shapes[1])}
	valuesOf := func(t *tensor.Tensor, row int) []float32 {
		width := t.Shape[1:].Size()
		return slices.Clip(tensor.View[float32](t.Data)[row*width:][:width])
	}
	for row := range rows {
		if err := ctx.Err(); err != nil {
			return contents{}, err
		}
		if err := supplier.ReadRow(ctx, row, valuesOf(a.x, row), valuesOf(a.y, row)); err != nil {
			return contents{}, fmt.Errorf("data set %q, row %d: %w", name, row, err)
		}
	}
	return contents{train: a, test: a}, nil
}
