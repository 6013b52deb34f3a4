package data

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tokenRows is the rows of a split of tokens.
type tokenRows struct {
	rows []tokenRow
	// isCausal says that x lacks a row's last id, and y its first. Otherwise y is its class.
	isCausal, hasTarget bool
	maxLength           int
	// keptBytes is the memory of the source, if Split.Kept holds on to it.
	keptBytes int
	// ranks is set if they divide the ids, and hasCounts if a row can have counts.
	ranks     *share.Group
	hasCounts bool
}

// time returns the length of a row's x.
func (t *tokenRows) time(row int) int {
	if t.isCausal {
		return max(t.rows[row].length()-1, 1)
	}
	return t.rows[row].length()
}

func (t *tokenRows) longest(rows []int) (time int) {
	for _, row := range rows {
		time = max(time, t.time(row))
	}
	return time
}

// sortByLength spares an evaluation most of its padding. Its scores do not depend on the order.
func (t *tokenRows) sortByLength() {
	slices.SortStableFunc(t.rows, func(a, b tokenRow) int { return cmp.Compare(b.length(), a.length()) })
}

// divide holds out a share of the rows, as Encoding.divide does.
func (t *tokenRows) divide(share float64) (kept, held *tokenRows, err error) {
	places := make([]float64, len(t.rows))
	last := map[int32]float64{}
	for i, row := range t.rows {
		places[i] = row.place
		last[row.class] = max(last[row.class], row.place)
	}
	d, err := divideByPlace(places, slices.Sorted(maps.Values(last)), share)
	if err != nil && t.isCausal {
		err = errors.New("validation_split: no row can be held out, as there are no two that differ; give more text, or set it to 0")
	}
	return t.choose(d.kept), t.choose(d.held), err
}

func (t *tokenRows) choose(rows []int) *tokenRows {
	chosen := *t
	chosen.rows = make([]tokenRow, len(rows))
	for i, row := range rows {
		chosen.rows[i] = t.rows[row]
	}
	return &chosen
}

// classes returns each row's.
func (t *tokenRows) classes() *tensor.Tensor {
	classes := tensor.New(tensor.Int32, tensor.Shape{len(t.rows)})
	for i, row := range t.rows {
		tensor.View[int32](classes.Data)[i] = row.class
	}
	return classes
}

func (t *tokenRows) bytes() int {
	bytes := t.keptBytes
	for _, row := range t.rows {
		bytes += row.bytes()
	}
	return bytes
}

// appendTo encodes the row for a checksum.
func (r tokenRow) appendTo(encoded []byte) []byte {
	encoded = binary.AppendVarint(encoded, int64(r.class))
	encoded = binary.AppendVarint(encoded, int64(len(r.ids)))
	for i, id := range r.ids {
		if r.counts != nil && !r.counts[i] {
			id = ^id
		}
		encoded = binary.AppendVarint(encoded, int64(id))
	}
	return encoded
}

// fingerprint covers all that the model is given, so another tokenizer or template changes it as another file does.
func (t *tokenRows) fingerprint() (string, error) {
	var sum uint32
	var encoded []byte
	tokens := 0
	err := t.eachRow(func(row tokenRow) {
		encoded = row.appendTo(encoded[:0])
		sum = crc32.Update(sum, castagnoli, encoded)
		tokens += len(row.ids)
	})
	return fmt.Sprintf("%d rows of %d tokens with checksum %08x", len(t.rows), tokens, sum), err
}

func (t *tokenRows) signature(shape batchShape) Signature {
	ids := tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{shape.time}}
	s := Signature{Rows: shape.rows, Columns: []ColumnType{{Name: job.DefaultInput, Row: ids, Masked: true}}}
	switch {
	case !t.hasTarget:
	case t.isCausal:
		s.Columns = append(s.Columns, ColumnType{Name: job.DefaultTarget, Row: ids, Masked: true})
	default:
		s.Columns = append(s.Columns, ColumnType{Name: job.DefaultTarget, Row: tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{}}})
	}
	return s
}

func (t *tokenRows) signatures(plan Plan) (signatures []Signature) {
	for _, shape := range t.layout(plan).shapes {
		signatures = append(signatures, t.signature(shape))
	}
	return signatures
}

// streamBytes counts a batch of each shape in each buffer. The order of the rows is part of their own bytes.
func (t *tokenRows) streamBytes(plan Plan) (bytes int) {
	const perToken, perRow = 2 * (4 + 1), 8 + 4
	for _, shape := range t.layout(plan).shapes {
		bytes += buffers * (shape.rows*perRow + plan.Share.most(shape.rows)*perToken*shape.time)
	}
	return bytes
}

func (t *tokenRows) newBatch(shape batchShape, own Share) *Batch {
	begin, end := own.of(own.Rank, shape.rows)
	b := &Batch{Rows: make([]int, shape.rows), First: begin}
	for i, c := range t.signature(shape).Columns {
		values := tensor.New(c.Row.DType, append(tensor.Shape{end - begin}, c.Row.Shape...))
		room := BatchColumn{Name: c.Name, Values: values, isInput: i == 0, isTarget: i == 1}
		if c.Masked {
			room.Mask = tensor.New(tensor.Bool, values.Shape)
		}
		b.Columns = append(b.Columns, room)
	}
	return b
}

// tokenBatcher is the batcher of a split of tokens.
type tokenBatcher struct {
	layout  *tokenLayout
	batches [][]int
	*tokenWindow
}

func newTokenBatcher(t *tokenRows, plan Plan, call caller) *tokenBatcher {
	return &tokenBatcher{layout: t.layout(plan), tokenWindow: newTokenWindow(t, call)}
}

func (t *tokenBatcher) newBuffer() *buffer     { return &buffer{byShape: map[batchShape]*Batch{}} }
func (t *tokenBatcher) arrange(epoch int64)    { t.batches = t.layout.epoch(epoch) }
func (t *tokenBatcher) rowsOf(batch int) []int { return t.batches[batch] }

func (t *tokenBatcher) fill(b *buffer, rows []int) (*Batch, error) {
	split, shape := t.layout.split, t.layout.shapeOf(rows)
	if b.byShape[shape] == nil {
		b.byShape[shape] = split.newBatch(shape, t.layout.plan.Share)
	}
	batch := b.byShape[shape]
	for i, row := range rows {
		batch.Rows[i] = int(split.rows[row].record)
	}
	for i := range batch.ownRows() {
		split.fillRow(batch, i, rows[batch.First+i], t.tokenWindow)
	}
	return batch, nil
}

// fillRow writes one of the split's rows to row i of a batch.
func (t *tokenRows) fillRow(b *Batch, i, row int, fetched *tokenWindow) {
	from := fetched.take(t.rows[row])
	b.Columns[0].setIDs(i, from.ids[:t.time(row)], nil)
	switch {
	case !t.hasTarget:
	case !t.isCausal:
		tensor.View[int32](b.Columns[1].Values.Data)[i] = from.class
	case from.counts == nil:
		b.Columns[1].setIDs(i, from.ids[1:], nil)
	default:
		b.Columns[1].setIDs(i, from.ids[1:], from.counts[1:])
	}
}

// setIDs writes 0 and masks it where there is no id, or none that counts. With nil, all count.
func (c BatchColumn) setIDs(row int, ids []int32, counts []bool) {
	time := c.Values.Shape[1]
	values, mask := tensor.View[int32](c.Values.Data)[row*time:][:time], c.Mask.Data[row*time:][:time]
	clear(values)
	clear(mask)
	for i, id := range ids {
		if counts == nil || counts[i] {
			values[i] = id
			mask[i] = 1
		}
	}
}
