package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"unsafe"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/jsonl"
	"github.com/trainhost/trainhost/internal/format/parquet"
)

func readParquetRecords(ctx context.Context, path string, s *Records, r Request) error {
	r.informOfUnusedKeys(path, "Parquet", "separator", "header", "encoding", "sheet")
	return s.addParquet(ctx, parquetPart{path: path})
}

func readParquetFolder(ctx context.Context, dir string, s *Records, r Request) error {
	parts, err := findParquetParts(dir)
	if err != nil || len(parts) == 0 {
		return cmp.Or(err, errNoRecords)
	}
	r.informOfUnusedKeys(dir, "Parquet", "separator", "header", "encoding", "sheet")
	for _, part := range parts {
		name, _ := filepath.Rel(dir, part.path) // it was joined to dir
		s.parts = append(s.parts, recordPart{path: name, first: len(s.Rows)})
		if err := s.addParquet(ctx, part); err != nil {
			return fmt.Errorf("%s: %w", name, files.Cause(err))
		}
	}
	return nil
}

func (s *Records) addParquet(ctx context.Context, part parquetPart) error {
	return part.read(s.admitReader, func(file *parquet.File) error { return s.addParquetColumns(ctx, part, file) })
}

func (s *Records) addParquetColumns(ctx context.Context, part parquetPart, file *parquet.File) error {
	if err := s.Admit(min(file.Rows, math.MaxInt32) * int64(unsafe.Sizeof(Record{}))); err != nil {
		return fmt.Errorf("with the %d rows that its footer claims, %w", file.Rows, err)
	}
	first := len(s.Rows)
	seen := map[string]bool{}
	for i, name := range part.columnNames(file) {
		if seen[name] {
			return fmt.Errorf("it has two columns called %.60q; rename one", name)
		}
		seen[name] = true
		field, err := s.addField(name)
		if err != nil {
			return err
		}
		cells := &recordCells{records: s, field: field, row: first}
		if i < len(file.Columns) {
			err = cells.read(ctx, file, file.Columns[i])
		} else {
			err = cells.fill(part.keys[name])
		}
		if why, ok := errors.AsType[*parquet.UnreadableError](err); ok {
			cells.field.Unreadable = why
		} else if err != nil {
			return err
		}
	}
	return nil
}

// recordCells is the parquet.Cells of one field. The first column of a file adds its rows.
type recordCells struct {
	records *Records
	field   *Field
	row     int
	err     error
}

func (c *recordCells) read(ctx context.Context, file *parquet.File, column *parquet.Column) error {
	if !column.IsNested() {
		return file.Read(ctx, column, c)
	}
	return file.ReadNested(ctx, column, func(row []byte) error {
		if string(row) == "null" {
			c.Gap()
		} else {
			c.add(Value{Text: unsafe.String(unsafe.SliceData(row), len(row)), Kind: jsonl.Nested})
		}
		return cmp.Or(c.err, ctx.Err())
	})
}

// fill gives the rest of the rows one text, or none if it is empty.
func (c *recordCells) fill(text string) error {
	for text != "" && c.row < len(c.records.Rows) && c.err == nil {
		c.Text(text)
	}
	return c.err
}

func (c *recordCells) add(value Value) {
	if c.err == nil && c.row == len(c.records.Rows) {
		c.err = c.records.addRow(0)
	}
	if c.err == nil {
		c.err = c.records.set(c.row, c.field, value)
	}
	c.row++
}

func (c *recordCells) addFloats(values []float64, bits int) {
	for _, value := range values {
		c.add(Value{Text: strconv.FormatFloat(value, 'g', -1, bits), Kind: jsonl.Number})
	}
}

func (c *recordCells) Text(cell string)          { c.add(Value{Text: cell, Kind: jsonl.String}) }
func (c *recordCells) Number(value float64)      { c.addFloats([]float64{value}, 64) }
func (c *recordCells) Numbers(values []float64)  { c.addFloats(values, 64) }
func (c *recordCells) Float32s(values []float64) { c.addFloats(values, 32) }
func (c *recordCells) Gap()                      { c.add(Value{}) }
func (c *recordCells) Dictionary(int)            {}
func (c *recordCells) Err() error                { return c.err }

func (c *recordCells) Integer(value int64) {
	c.add(Value{Text: strconv.FormatInt(value, 10), Kind: jsonl.Number})
}

func (c *recordCells) Indexed(indices []int32, add func(index int) error) error {
	for _, index := range indices {
		if index < 0 {
			c.Gap()
		} else if err := add(int(index)); err != nil {
			return err
		}
	}
	return c.err
}
