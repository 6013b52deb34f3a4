package data

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// array is a column's values in one source, and what they mean there.
type array struct {
	source.Array
	// spans is set if some elements of a row are more than plain numbers. See splitColumn.
	spans []table.Span
	// isTableInput says that the values are those of Schema.ReadInputs.
	isTableInput bool
	fileRows     table.FileRows
	// white, unless it is 0, is what the floats of image files are multiplied by, to be in the training rows' range.
	white float64
}

// rowSet is one split of a source, with its columns as numbers.
type rowSet struct {
	from   job.Source
	arrays map[string]*array
	// table is set if the source is one. The arrays are then read from it, as fields lists their columns in schema.
	table  *table.Table
	schema *table.Schema
	fields map[string][]table.Column
}

// apply makes a split of rows that the encoding was not fitted to.
func (e *Encoding) apply(ctx context.Context, from job.Source, part *source.Part, r request) (*Split, error) {
	if part.Text != nil {
		return e.applyText(from.String(), part.Text, r)
	}
	rows, err := e.readRows(ctx, from, part, r)
	if err != nil {
		return nil, err
	}
	return e.newSplit(rows, r)
}

// readRows returns the wanted columns of a part that is no text.
func (e *Encoding) readRows(ctx context.Context, from job.Source, part *source.Part, r request) (*rowSet, error) {
	rows, err := e.newRowSet(from, part, r.columns, r)
	if err != nil {
		return nil, err
	}
	if err := rows.read(ctx, part, r.columns, r); err != nil {
		return nil, err
	}
	if r.readsAsVersion1(from) || source.IsNoise(from) {
		return rows, nil
	}
	for _, c := range r.columns {
		if err := c.matchRange(rows.arrays[c.Name]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// read adds the arrays of those columns, and checks that they go together.
func (rows *rowSet) read(ctx context.Context, part *source.Part, columns []*Column, r request) error {
	for _, c := range columns {
		if rows.table != nil {
			if err := rows.readFromTable(ctx, c, r); err != nil {
				return err
			}
			continue
		}
		stored, err := part.Array(c.Name)
		if err != nil {
			return err
		}
		rows.arrays[c.Name] = &array{Array: *stored}
		if err := rows.check(c, columns[0]); err != nil {
			return err
		}
	}
	return nil
}

// check compares a column's array with that of the first, which may be itself.
func (rows *rowSet) check(c, first *Column) error {
	a := rows.arrays[c.Name]
	shape, firstShape := a.Values.Shape, rows.arrays[first.Name].Values.Shape
	switch {
	case len(shape) == 0:
		return fmt.Errorf("%s is a single value; its first axis must count the rows", c.shown())
	case shape[0] != firstShape[0]:
		return fmt.Errorf("%s has the shape %v and %s has %v; the first axis of both must count the rows",
			first.shown(), firstShape, c.shown(), shape)
	case shape.Size() == 0:
		return fmt.Errorf("it is empty: %s has the shape %v", c.shown(), shape)
	case a.Texts != nil && (c.Input || c.Weight):
		return fmt.Errorf("%s holds strings, and must be numbers; a .csv file can have columns of text", c.shown())
	}
	return nil
}

// count returns the number of rows.
func (rows *rowSet) count() int {
	if rows.table != nil {
		return rows.table.UsedRows()
	}
	for _, a := range rows.arrays {
		return a.Values.Shape[0]
	}
	return 0
}

// newSplit prepares the wanted columns as the training rows were prepared.
func (e *Encoding) newSplit(rows *rowSet, r request) (*Split, error) {
	s, err := rows.newBareSplit(r.columns)
	if err != nil {
		return nil, err
	}
	for _, c := range s.columns {
		if err := c.conform(); err != nil {
			return nil, err
		}
		c.standardize()
	}
	if r.predicts {
		return s, nil
	}
	return s, s.checkWeights()
}

// newBareSplit returns a split whose columns have the shapes of these rows, and are not standardized.
func (rows *rowSet) newBareSplit(columns []*Column) (*Split, error) {
	s := &Split{Name: rows.from.String()}
	if rows.table != nil {
		s.Blank = rows.table.Skipped()
	}
	for _, c := range columns {
		a := rows.arrays[c.Name]
		converted, err := c.convert(a)
		if err != nil {
			return nil, err
		}
		s.columns = append(s.columns, converted)
		if s.Files == nil && c.Input {
			s.Files = a.Paths
		}
	}
	return s, nil
}

// convert returns what brings an array's rows into batches.
func (c *Column) convert(a *array) (converted *splitColumn, err error) {
	if c.isLabels() {
		converted, err = c.convertLabels(a)
	} else {
		converted, err = c.convertValues(a)
	}
	if err != nil {
		return nil, err
	}
	converted.fileRows = a.fileRows
	// A table has refused the inputs that float32 cannot hold.
	isChecked := a.isTableInput && converted.scale == 1 && !c.isInteger() && !c.Weight
	if !isChecked {
		if err := converted.check(); err != nil {
			return nil, err
		}
	}
	return converted, converted.resizeTo(c.Resize)
}

// convertValues is for inputs, weights, and targets that are images.
func (c *Column) convertValues(a *array) (*splitColumn, error) {
	scale, pixels := 1.0, c.dividesBytes(a)
	if c.Input {
		scale = c.Scale
	}
	switch {
	case c.isInteger() && (pixels || a.Paths != nil):
		return nil, fmt.Errorf("%s holds images in [0, 1], but %s takes integers, such as token ids or class numbers", c.shown(), c.user())
	case c.isInteger() && scale != 1:
		return nil, fmt.Errorf("the model takes integers, which data.scale cannot multiply; remove it from %s", c.shown())
	case pixels:
		scale /= whiteByte
	case a.white != 0:
		scale *= a.white
	}
	converted := newSplitColumn(c, a.Array, scale)
	converted.spans = a.spans
	switch {
	case a.spans != nil:
		converted.row.Shape = tensor.Shape{table.SpannedWidth(a.spans)}
	case c.Input && len(converted.row.Shape) == 0:
		converted.row.Shape = tensor.Shape{1}
	}
	return converted, nil
}

// dividesBytes reports whether 255 stands for 1 in an array. Bytes mean what they meant in training, whichever file holds them.
func (c *Column) dividesBytes(a *array) bool {
	if c.ByteUnit != 0 && a.Values.DType == tensor.Uint8 {
		return c.ByteUnit == whiteByte
	}
	return a.Pixels
}

// conform gives a column the training rows' shape, from which its own may differ by axes of length 1.
func (c *splitColumn) conform() error {
	squeeze := func(s tensor.Shape) tensor.Shape {
		return slices.DeleteFunc(slices.Clone(s), func(dim int) bool { return dim == 1 })
	}
	trained := c.entry.Type().Shape
	if !squeeze(c.row.Shape).Equal(squeeze(trained)) {
		return fmt.Errorf("a row has %s %v, but a training row has %[1]s %[3]v", c.entry.shown(), c.row.Shape, trained)
	}
	c.row.Shape = trained
	return nil
}

// standardize has the column's batches standardized from now on, if its entry says so.
func (c *splitColumn) standardize() {
	if c.entry.Standardize != nil {
		c.standardizer = c.entry.Standardize.compile(c.row.Shape)
	}
	if !c.entry.Input { // an input's LabelScale only describes what is done to it anyway
		c.labelScale = c.entry.LabelScale
	}
}
