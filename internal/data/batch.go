package data

import (
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

// BatchColumn is one column of a batch. The first axis of its tensors counts the rows.
type BatchColumn struct {
	Name   string
	Values *tensor.Tensor
	// Mask is nil, or a bool for each value: false where there is none, as in padding. Values may hold anything there.
	Mask *tensor.Tensor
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

// Signatures returns those of an epoch's batches, the one with the most rows first.
func (s *Split) Signatures(plan Plan) []Signature {
	columns := []ColumnType{{Name: "x", Row: s.X()}}
	if s.y != nil {
		columns = append(columns, ColumnType{Name: "y", Row: s.Y(), Masked: s.masksLabels(plan)})
	}
	var signatures []Signature
	for _, rows := range plan.Sizes(s.Rows()) {
		signatures = append(signatures, Signature{Rows: rows, Columns: columns})
	}
	return signatures
}
