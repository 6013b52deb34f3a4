package table

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"testing"
)

func TestManyCellsAtATimeAreTheSameCells(t *testing.T) {
	// So many different texts become literals, and the second half of the rows repeats them.
	const rows, entries = 24_000, 12_000
	number := func(row int) float64 {
		return []float64{float64(row) / 8, math.NaN(), math.Inf(-1), 1e30, float64(float32(row) / 7)}[row%5]
	}
	indices := make([]int32, rows)
	for row := range indices {
		indices[row] = int32(row%entries - 1)
	}
	spell := []func(index int) string{
		func(index int) string { return fmt.Sprint("text ", index) },
		func(index int) string { return []string{"a", "-7", "0.50", ""}[index%4] },
	}
	options := Options{Admit: func(int64) error { return nil }, Inform: func(string, ...any) {}, KeepsBlankRows: true}
	names := []string{"many", "few", "float64", "float32"}
	single, bulk := NewBuilder(names, options), NewBuilder(names, options)
	for row, index := range indices {
		for column, text := range spell {
			if index < 0 {
				single.Gap(column)
			} else {
				single.Text(column, text(int(index)))
			}
		}
		single.Number(2, number(row))
		single.Float32(3, float32(number(row)))
	}
	errFill := bulk.FillColumns(rows, func(column int, cells *ColumnBuilder) error {
		if column < len(spell) {
			cells.Dictionary(entries)
			return cells.Indexed(indices, func(index int) error {
				cells.Text(spell[column](index))
				return nil
			})
		}
		numbers := make([]float64, rows)
		for row := range numbers {
			numbers[row] = number(row)
		}
		if names[column] == "float32" {
			for row, number := range numbers {
				numbers[row] = float64(float32(number))
			}
			cells.Float32s(numbers)
		} else {
			cells.Numbers(numbers)
		}
		return cells.Err()
	})
	want, errSingle := single.Table()
	got, errBulk := bulk.Table()
	if err := errors.Join(errFill, errSingle, errBulk); err != nil {
		t.Fatal(err)
	}
	for field, name := range names {
		for row := range rows {
			if got.cell(row, field) != want.cell(row, field) {
				t.Fatalf("%s, row %d: got %q, want %q", name, row, got.cell(row, field), want.cell(row, field))
			}
		}
	}
}

func TestColumnsThatAreFilledTogetherShareTheLimit(t *testing.T) {
	const rows = 1000
	errLimit := errors.New("over the limit")
	for limit, want := range map[int64]error{1 << 20: errLimit, 4 << 20: nil} {
		b := NewBuilder([]string{"a", "b", "c", "d"}, Options{Admit: func(bytes int64) error {
			if bytes > limit {
				return errLimit
			}
			return nil
		}})
		err := b.FillColumns(rows, func(_ int, cells *ColumnBuilder) error {
			for row := range rows {
				cells.Text(fmt.Sprintf("x%400s", strconv.Itoa(row)))
			}
			return cells.Err()
		})
		if !errors.Is(err, want) {
			t.Errorf("limit %d: got %v, want %v", limit, err, want)
		}
	}
}
