package data

import (
	"cmp"
	"context"
	"hash/crc32"
	"math"
	"slices"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// rowContents reads a source's rows as words of 32 bits, which do not depend on how the source is written:
// a number is its float32, and a category a checksum of its name.
type rowContents struct {
	rows int
	// hashed are the columns that decide a row's side, and labels the targets whose classes training must not lack.
	hashed, labels []*columnWords
}

// columnWords reads one column as words.
type columnWords struct {
	entry       *Column
	rows, width int
	// Either cells or values is set.
	cells  *table.Words
	values *splitColumn
	// order is that in which the words are hashed, if it has their number.
	order []int
	// arePixels says that the values are bytes that stand for 0 to 1.
	arePixels bool
	// isOneClass says that a row's label is the number of its class.
	isOneClass bool
}

func (e *Encoding) newRowContents(rows *rowSet, h HeldOut) (*rowContents, error) {
	contents := &rowContents{rows: rows.count()}
	for _, name := range h.Columns {
		words, err := rows.words(e.Column(name))
		if err != nil {
			return nil, err
		}
		if name == job.DefaultInput {
			words.order = h.Order
		}
		contents.hashed = append(contents.hashed, words)
	}
	for _, c := range e.Columns {
		if !c.isLabels() {
			continue
		}
		words, err := rows.words(c)
		if err != nil {
			return nil, err
		}
		contents.labels = append(contents.labels, words)
	}
	return contents, nil
}

func (rows *rowSet) words(c *Column) (_ *columnWords, err error) {
	w := &columnWords{entry: c, rows: rows.count()}
	if rows.table != nil && c.Input && !c.isFromFiles() {
		w.width = len(c.Fields)
		w.cells, err = rows.schema.Words(rows.table, c.Fields)
		return w, err
	}
	a := rows.arrays[c.Name]
	if a.Texts != nil {
		a = mergeSpellings(a)
	}
	w.values = c.asFloats(a)
	w.width = w.values.width
	w.arePixels = c.dividesBytes(a)
	w.isOneClass = w.width == 1 && (a.Texts != nil || c.isInteger())
	return w, w.values.check()
}

// mergeSpellings gives one index to the texts that differ only in spaces and the like, so that none passes for a rare class.
func mergeSpellings(a *array) *array {
	names := vocabulary.Fit(a.Texts, true)
	index := vocabulary.NewIndex(names, true)
	numbers := make([]int, len(a.Texts))
	for i, text := range a.Texts {
		numbers[i], _ = index.Find(text)
	}
	merged := tensor.New(tensor.Int32, a.Values.Shape)
	labels := tensor.View[int32](merged.Data)
	for i := range labels {
		labels[i] = int32(numbers[int(a.Values.At(i))])
	}
	return &array{Array: source.Array{Values: merged, Texts: names}}
}

func (w *columnWords) allRows(yield func(int) bool) {
	for row := range w.rows {
		if !yield(row) {
			return
		}
	}
}

// eachRow visits the words of each row of values, which are valid for the call.
func (w *columnWords) eachRow(visit func(row int, words []uint32) error) error {
	values, row := tensor.New(tensor.Float32, tensor.Shape{w.width}), -1
	return w.values.eachStored(w.allRows, func(stored []byte) error {
		w.values.convertRow(values.Data, nil, stored, nil)
		if w.arePixels { // exactly as one who saves them as floats divides them
			floats := tensor.View[float32](values.Data)
			for i := range floats {
				floats[i] /= whiteByte
			}
		}
		row++
		return visit(row, tensor.View[uint32](values.Data))
	})
}

// digests returns a checksum of each row.
func (c *rowContents) digests(ctx context.Context) ([]uint32, error) {
	digests := make([]uint32, c.rows)
	for _, column := range c.hashed {
		if err := column.addToDigests(ctx, digests); err != nil {
			return nil, err
		}
	}
	return digests, nil
}

func (w *columnWords) addToDigests(ctx context.Context, digests []uint32) error {
	order := w.order
	if len(order) != w.width {
		order = nil
	}
	add := func(row int, words []uint32) {
		digests[row] = crc32.Update(digests[row], castagnoli, unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), 4*len(words)))
	}
	if w.cells != nil {
		return cmp.Or(w.cells.EachRow(order, add), ctx.Err())
	}
	ordered := make([]uint32, len(order))
	return w.eachRow(func(row int, words []uint32) error {
		if order != nil {
			for i, from := range order {
				ordered[i] = words[from]
			}
			words = ordered
		}
		add(row, words)
		return ctx.Err()
	})
}

// repeatsByChance reports whether the inputs take so few values, as categories do, that equal rows are to be expected.
// The entropies of their elements then add up to little more than it takes to number the rows.
func (c *rowContents) repeatsByChance() bool {
	const mostElements = 1024
	inputs := slices.DeleteFunc(slices.Clone(c.hashed), func(w *columnWords) bool { return !w.entry.Input })
	elements := 0
	for _, input := range inputs {
		elements += input.width
	}
	if elements > mostElements {
		return false
	}
	left := math.Log(10 * float64(c.rows))
	values := make([]uint32, c.rows)
	for _, input := range inputs {
		for element := 0; element < input.width && left >= 0; element++ {
			input.readElement(element, values)
			left -= entropy(values)
		}
	}
	return left >= 0
}

// readElement reads one word of every row. It has no errors to give, since digests has read the same values, and ranks keep theirs.
func (w *columnWords) readElement(element int, values []uint32) {
	switch {
	case w.cells != nil:
		_ = w.cells.Column(element, values)
	case w.values.divided != nil: // only that element travels
		one := tensor.Type{DType: w.values.stored.DType, Shape: tensor.Shape{1}}
		column, _ := w.values.divided.Map(one, func(_ int, to, from []byte) error {
			copy(to, from[element*len(to):])
			return nil
		})
		elements := share.ElementsOf(&tensor.Tensor{DType: one.DType}, column)
		for row := range values {
			values[row] = math.Float32bits(float32(elements.At(row)))
		}
	case w.values.file == nil:
		for row := range values {
			values[row] = math.Float32bits(float32(w.values.stored.At(row*w.width + element)))
		}
	default:
		_ = w.eachRow(func(row int, words []uint32) error {
			values[row] = words[element]
			return nil
		})
	}
}

// soleClass returns a row's class in the first target that has one class a row, or else 0.
func (c *rowContents) soleClass(row int) float64 {
	for _, labels := range c.labels {
		if labels.isOneClass {
			return labels.values.stored.At(row)
		}
	}
	return 0
}

// class is a value of one of a row's labels in one of the targets.
type class struct {
	target, label int
	value         uint32
}

// eachClass visits the classes of each row, in all targets.
func (c *rowContents) eachClass(visit func(row int, c class)) error {
	for target, labels := range c.labels {
		if labels.isOneClass && labels.values.file == nil { // the usual labels, without the work for each row of any shape
			for row := range c.rows {
				visit(row, class{target: target, value: math.Float32bits(float32(labels.values.stored.At(row)))})
			}
			continue
		}
		hasClasses, err := labels.hasClasses()
		if hasClasses {
			err = labels.eachRow(func(row int, words []uint32) error {
				for label, word := range words {
					visit(row, class{target: target, label: label, value: word})
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasClasses finds none among quantities, nor in labels with positions, such as masks and tokens.
func (w *columnWords) hasClasses() (bool, error) {
	if w.isOneClass || (len(w.values.row.Shape) > 1 && w.width > 1) {
		return w.isOneClass, nil
	}
	const mostValues = 3 // 0, 1 and a label that is ignored
	var values []uint32
	err := w.eachRow(func(_ int, words []uint32) error {
		for _, word := range words {
			if len(values) <= mostValues && !slices.Contains(values, word) {
				values = append(values, word)
			}
		}
		return nil
	})
	return err == nil && len(values) <= mostValues, err
}
