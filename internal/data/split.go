package data

import (
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Split is a set of rows, held in the types that its source has and converted batch by batch.
type Split struct {
	// Name is the source, for messages.
	Name string
	// Files holds the path of each of the source's rows, if an input is image files. Of several it is the first one's.
	Files []string
	// Blank lists in order the rows that have no values, so that they get no prediction. It is nil in any other split.
	Blank []int
	// Kept has the columns that Options.Keep names.
	Kept []table.Written
	// columns are in the order of a batch's. There is at least one, unless tokens has the rows.
	columns []*splitColumn
	tokens  *tokenRows
	// index lists the source's rows that belong to the split. Nil means all.
	index []int
	// These are kept once they are known, if ranks divide the rows.
	fingerprint string
	identity    *Identity
}

// ranks returns those that divide the rows, or nil if this process has all.
func (s *Split) ranks() *share.Group {
	if s.tokens != nil {
		return s.tokens.ranks
	}
	for _, c := range s.columns {
		if c.divided != nil {
			return c.divided.Group()
		}
	}
	return nil
}

// Rows returns the number of rows, which is at least 1.
func (s *Split) Rows() int {
	if s.tokens != nil {
		return len(s.tokens.rows)
	}
	if s.index != nil {
		return len(s.index)
	}
	return s.columns[0].stored.Shape[0]
}

func (s *Split) sourceRow(row int) int {
	if s.index != nil {
		return s.index[row]
	}
	return row
}

// FileRow returns for one of Batch.Rows the number that its file gives it, which counts the rows that a table left out.
func (s *Split) FileRow(row int) int {
	if s.tokens != nil {
		return row
	}
	return s.columns[0].fileRows.Of(row)
}

// sourceRows lists the source's index of each row.
func (s *Split) sourceRows(yield func(int) bool) {
	for row := range s.Rows() {
		if !yield(s.sourceRow(row)) {
			return
		}
	}
}

// Bytes returns the memory that the rows take in this process.
func (s *Split) Bytes() int {
	const indexBytes, fileRowBytes, stringHeader = 8, 4, 16
	bytes := indexBytes * (len(s.index) + len(s.Blank))
	if s.tokens != nil {
		return bytes + s.tokens.bytes()
	}
	bytes += fileRowBytes * len(s.columns[0].fileRows)
	for _, path := range s.Files {
		bytes += stringHeader + len(path)
	}
	for i, c := range s.columns {
		if i == 0 || !c.entry.Text { // the columns of a text share their memory
			bytes += len(c.stored.Data) + len(c.divided.Own())
		}
	}
	return bytes
}

// SharesRows reports whether both splits are the same memory.
func (s *Split) SharesRows(other *Split) bool {
	if s.tokens != nil || other.tokens != nil {
		return s.tokens == other.tokens
	}
	return s.columns[0].stored == other.columns[0].stored
}

// fill converts the batch's own rows. moves is what Split.moves returns for the plan, and fetched has the divided columns.
func (s *Split) fill(b *Batch, plan Plan, moves []bool, epoch int64, fetched *columnWindow) error {
	rows := b.ownRows()
	fetchedRows := fetched.take(len(rows))
	for i, c := range s.columns {
		places := rows
		if c.divided != nil {
			c, places = fetched.columns[i], fetchedRows
		}
		out := b.Columns[i]
		var mask []byte
		if out.Mask != nil {
			mask = out.Mask.Data
			fill(mask, 1)
		}
		// Narrowing would lose the small differences of large values. Images are first moved, so that their padding is black.
		if c.standardizer != nil && c.isWide() && !moves[i] {
			if err := c.standardizer.gather(out.Values, c, places); err != nil {
				return err
			}
			continue
		}
		if err := c.gather(out.Values, mask, places); err != nil {
			return err
		}
		c.overlap.hide(mask, rows)
		if moves[i] {
			plan.augment(out, rows, epoch)
		}
		if c.standardizer != nil {
			c.standardizer.apply(tensor.View[float32](out.Values.Data))
		}
	}
	return nil
}
