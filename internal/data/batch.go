package data

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Batch is the columns of some rows.
type Batch struct {
	// Columns are in the order of the split's signature.
	Columns []BatchColumn
	// Rows holds each row's index in its source.
	Rows []int
	// First is the place among those of the columns' first row. The columns have only this process's Share.
	First int
}

// ownRows returns those that the columns have.
func (b *Batch) ownRows() []int { return b.Rows[b.First:][:b.Columns[0].Values.Shape[0]] }

// BatchColumn is one column of a batch. The first axis of its tensors counts the rows.
type BatchColumn struct {
	Name   string
	Values *tensor.Tensor
	// Mask is nil, or a bool for each value: false where there is none, as in padding. Values may hold anything there.
	Mask *tensor.Tensor

	isInput, isTarget bool
}

// Column returns the batch's column of that name, or nil.
func (b *Batch) Column(name string) *BatchColumn {
	for i := range b.Columns {
		if b.Columns[i].Name == name {
			return &b.Columns[i]
		}
	}
	return nil
}

// Find returns the source's index of a row that has value in one of the batch's integer targets, or else inputs.
func (b *Batch) Find(value int64, inLabels bool) (row int, found bool) {
	for _, c := range b.Columns {
		isSearched := (inLabels && c.isTarget) || (!inLabels && c.isInput)
		if !isSearched || c.Values.DType != tensor.Int32 {
			continue
		}
		for i, v := range tensor.View[int32](c.Values.Data) {
			if int64(v) == value && (c.Mask == nil || c.Mask.Data[i] != 0) {
				return b.Rows[b.First+i/c.Values.Shape[1:].Size()], true
			}
		}
	}
	return 0, false
}

// shrink returns a batch of fewer rows, in the same memory.
func (b *Batch) shrink(rows int, own Share) *Batch {
	begin, end := own.of(own.Rank, rows)
	part := &Batch{Rows: b.Rows[:rows], First: begin}
	for _, c := range b.Columns {
		c.Values = c.Values.Rows(0, end-begin)
		if c.Mask != nil {
			c.Mask = c.Mask.Rows(0, end-begin)
		}
		part.Columns = append(part.Columns, c)
	}
	return part
}

// Signature is all that a program must know of its batches.
type Signature struct {
	Rows    int
	Columns []ColumnType
}

// ColumnType is a column of a batch without its values.
type ColumnType struct {
	Name string
	// Row has no batch axis.
	Row    tensor.Type
	Masked bool
}

func (c BatchColumn) columnType() ColumnType {
	row := tensor.Type{DType: c.Values.DType, Shape: c.Values.Shape[1:]}
	return ColumnType{Name: c.Name, Row: row, Masked: c.Mask != nil}
}

// Equal reports whether two columns have the same name and type.
func (c ColumnType) Equal(other ColumnType) bool {
	return c.Name == other.Name && c.Row.Equal(other.Row) && c.Masked == other.Masked
}

// Signature returns that of the batch.
func (b *Batch) Signature() Signature {
	s := Signature{Rows: len(b.Rows)}
	for _, c := range b.Columns {
		s.Columns = append(s.Columns, c.columnType())
	}
	return s
}

// Fits reports, without allocating, whether a batch has this signature.
func (s Signature) Fits(b *Batch) bool {
	isSame := func(want ColumnType, c BatchColumn) bool { return want.Equal(c.columnType()) }
	return s.Rows == len(b.Rows) && slices.EqualFunc(s.Columns, b.Columns, isSame)
}

// columnTypes returns those of the split's batches under a plan.
func (s *Split) columnTypes(plan Plan) (types []ColumnType) {
	moves := s.moves(plan)
	for i, c := range s.columns {
		types = append(types, ColumnType{Name: c.entry.Name, Row: c.row, Masked: c.isMasked(plan, moves[i])})
	}
	return types
}

// Signatures returns those of an epoch's batches, the one with the most rows first, and among those the longest.
func (s *Split) Signatures(plan Plan) []Signature {
	if s.tokens != nil {
		return s.tokens.signatures(plan)
	}
	columns := s.columnTypes(plan)
	var signatures []Signature
	for _, rows := range plan.Sizes(s.Rows()) {
		signatures = append(signatures, Signature{Rows: rows, Columns: columns})
	}
	return signatures
}

// newBatch returns room for this process's share of that many rows.
func (s *Split) newBatch(plan Plan, rows int) Batch {
	begin, end := plan.Share.of(plan.Share.Rank, rows)
	b := Batch{Rows: make([]int, rows), First: begin}
	for i, typ := range s.columnTypes(plan) {
		c := s.columns[i]
		room := BatchColumn{Name: typ.Name, Values: c.batch(end - begin), isInput: c.entry.Input, isTarget: c.entry.Target}
		if typ.Masked {
			room.Mask = tensor.New(tensor.Bool, room.Values.Shape)
		}
		b.Columns = append(b.Columns, room)
	}
	return b
}
