package source

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Supplier is rows of x and y that an embedding program provides. host.Dataset documents it.
type Supplier interface {
	Shape() (rows int, x, y []int)
	ReadRow(ctx context.Context, row int, x, y []float32) error
}

// ColumnSupplier is what a Supplier implements to have columns of other names too.
type ColumnSupplier interface {
	// Columns returns the shape of a row of each. It may list x and y, which then do not come from ReadRow.
	Columns() map[string][]int
	ReadColumn(ctx context.Context, name string, row int, values []float32) error
}

func openSupplied(ctx context.Context, name string, r Request) (Contents, error) {
	supplier := r.Supplied[name]
	switch {
	case len(r.Supplied) == 0:
		return Contents{}, fmt.Errorf("only a Go program can supply the data set %q, in host.Options.Data; name a file instead", name)
	case supplier == nil:
		return Contents{}, fmt.Errorf("no data set %q was supplied%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(r.Supplied))))
	}
	part, err := newSuppliedPart(supplier, r)
	if err != nil {
		return Contents{}, fmt.Errorf("data set %q: %w", name, err)
	}
	rows, _, _ := supplier.Shape()
	for row := range rows {
		if err := ctx.Err(); err != nil {
			return Contents{}, err
		}
		if err := part.readRow(ctx, row); err != nil {
			return Contents{}, fmt.Errorf("data set %q, row %d: %w", name, row, err)
		}
	}
	return undivided(part.Part), nil
}

// suppliedPart is the arrays that a supplier fills.
type suppliedPart struct {
	*Part
	supplier Supplier
	// named lists the wanted columns that come from ReadColumn, and divided those of which a rank keeps only a share.
	named, divided []string
	// pair has the x and the y of ReadRow, or is nil if it gives no wanted column. One that is not wanted has a single row.
	pair []*tensor.Tensor
	// rooms has what the supplier fills for each wanted column: its array, or a single row on the way to a divided one.
	rooms map[string]*tensor.Tensor
}

// newSuppliedPart makes room for the wanted columns.
func newSuppliedPart(supplier Supplier, r Request) (*suppliedPart, error) {
	rows, xShape, yShape := supplier.Shape()
	paired := map[string][]int{job.DefaultInput: xShape, job.DefaultTarget: yShape}
	var named map[string][]int
	if columns, ok := supplier.(ColumnSupplier); ok {
		named = columns.Columns()
	}
	shapes := maps.Clone(paired)
	maps.Copy(shapes, named)

	var bytes int64
	reserve := func(rows int, row []int) (tensor.Type, error) {
		t := tensor.Type{DType: tensor.Float32, Shape: slices.Concat(tensor.Shape{rows}, row)}
		if err := t.Shape.Check(); err != nil {
			return t, err
		}
		bytes += r.Ranks.ShareOf(t)
		return t, r.admit("it", bytes)
	}
	p := &suppliedPart{Part: &Part{Arrays: map[string]*Array{}}, supplier: supplier, rooms: map[string]*tensor.Tensor{}}
	for _, w := range r.Columns {
		shape, exists := shapes[w.Name]
		if !exists {
			return nil, Lacks(w.Name, "", slices.Collect(maps.Keys(shapes)))
		}
		t, err := reserve(rows, shape)
		if err != nil {
			return nil, err
		}
		a := r.newArray(t)
		p.Arrays[w.Name] = a
		p.rooms[w.Name] = a.Values
		if a.Divided != nil {
			p.rooms[w.Name] = tensor.New(t.DType, t.Shape.With(0, 1))
			p.divided = append(p.divided, w.Name)
		}
		if _, isNamed := named[w.Name]; isNamed {
			p.named = append(p.named, w.Name)
		}
	}
	if len(p.named) == len(r.Columns) {
		return p, nil
	}
	for _, name := range []string{job.DefaultInput, job.DefaultTarget} {
		if r.wants(name) && !slices.Contains(p.named, name) {
			p.pair = append(p.pair, p.rooms[name])
			continue
		}
		unused, err := reserve(1, paired[name])
		if err != nil {
			return nil, err
		}
		p.pair = append(p.pair, tensor.New(unused.DType, unused.Shape))
	}
	return p, nil
}

func (p *suppliedPart) readRow(ctx context.Context, row int) error {
	valuesOf := func(t *tensor.Tensor) []float32 {
		width := t.Shape[1:].Size()
		return slices.Clip(tensor.View[float32](t.Data)[row%t.Shape[0]*width:][:width])
	}
	if p.pair != nil {
		if err := p.supplier.ReadRow(ctx, row, valuesOf(p.pair[0]), valuesOf(p.pair[1])); err != nil {
			return err
		}
	}
	for _, name := range p.named {
		if err := p.supplier.(ColumnSupplier).ReadColumn(ctx, name, row, valuesOf(p.rooms[name])); err != nil {
			return fmt.Errorf("column %.80q: %w", name, err)
		}
	}
	return p.keepShares()
}

// keepShares passes the row that has been read on to the divided arrays.
func (p *suppliedPart) keepShares() error {
	for _, name := range p.divided {
		room := p.rooms[name].Data
		if _, err := p.Arrays[name].Divided.Write(room); err != nil {
			return err
		}
		clear(room) // a supplier may leave out zeros
	}
	return nil
}
