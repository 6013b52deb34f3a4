package data

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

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
}

// time returns the length of a row's x.
func (t *tokenRows) time(row int) int {
	if t.isCausal {
		return max(len(t.rows[row].ids)-1, 1)
	}
	return len(t.rows[row].ids)
}

func (t *tokenRows) longest(rows []int) (time int) {
	for _, row := range rows {
		time = max(time, t.time(row))
	}
	return time
}

// sortByLength spares an evaluation most of its padding. Its scores do not depend on the order.
func (t *tokenRows) sortByLength() {
	slices.SortStableFunc(t.rows, func(a, b tokenRow) int { return cmp.Compare(len(b.ids), len(a.ids)) })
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
func (t *tokenRows) fingerprint() string {
	var sum uint32
	var encoded []byte
	tokens := 0
	for _, row := range t.rows {
		encoded = row.appendTo(encoded[:0])
		sum = crc32.Update(sum, castagnoli, encoded)
		tokens += len(row.ids)
	}
	return fmt.Sprintf("%d rows of %d tokens with checksum %08x", len(t.rows), tokens, sum)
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
		bytes += buffers * shape.rows * (perRow + perToken*shape.time)
	}
	return bytes
}

func (t *tokenRows) newBatch(shape batchShape) Batch {
	b := Batch{Rows: make([]int, shape.rows)}
	for i, c := range t.signature(shape).Columns {
		values := tensor.New(c.Row.DType, append(tensor.Shape{shape.rows}, c.Row.Shape...))
		room := BatchColumn{Name: c.Name, Values: values, isInput: i == 0, isTarget: i == 1}
		if c.Masked {
			room.Mask = tensor.New(tensor.Bool, values.Shape)
		}
		b.Columns = append(b.Columns, room)
	}
	return b
}

// fillTokens is Stream.fill for tokens.
func (s *Stream) fillTokens(layout *tokenLayout, next int64) {
	defer close(s.stopped)
	t, plan := layout.split, layout.plan
	perEpoch := int64(plan.Batches(len(t.rows)))
	var batches [][]int
	for b := range s.free {
		if batches == nil || next%perEpoch == 0 {
			batches = layout.epoch(next / perEpoch)
		}
		rows := batches[next%perEpoch]
		shape := layout.shapeOf(rows)
		if b.byShape[shape] == nil {
			b.byShape[shape] = new(t.newBatch(shape))
		}
		b.filled = b.byShape[shape]
		begin, end := 0, len(rows)
		if plan.Share != nil {
			begin, end = plan.Share(len(rows))
		}
		for i, row := range rows {
			b.filled.Rows[i] = t.rows[row].record
			if i >= begin && i < end {
				t.fillRow(b.filled, i, row)
			}
		}
		s.ready <- b
		next++
	}
}

// fillRow writes one of the split's rows to row i of a batch.
func (t *tokenRows) fillRow(b *Batch, i, row int) {
	from := t.rows[row]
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
