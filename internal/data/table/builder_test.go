package table

import (
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/job"
)

func TestABuiltTableIsThatOfItsCSV(t *testing.T) {
	b := NewBuilder([]string{"share", "id"}, Options{Table: job.Table{Decimal: ","}, Admit: admitAll, Inform: quiet})
	b.Number(0, 1.234)
	b.Number(0, math.NaN())
	b.Float32(0, 0.1)
	b.Number(0, -3)
	b.Integer(1, math.MinInt64)
	b.Gap(1)
	b.Text(1, " 007 ")
	b.Unreadable(b.AddColumn("list"), errors.New("holds lists"))
	b.Reorder([]int{1, 0, 2})
	table, err := b.Table()
	if err != nil {
		t.Fatal(err)
	}
	expectCells(t, table, 0, []string{"-9223372036854775808", "007", ""})
	share, err := table.Written("share")
	values := make([]float64, 3)
	table.numbers(1, comma, 0, values)
	if err != nil || share.At(1) != "0.1" || !slices.Equal(values, []float64{1.234, 0.1, -3}) || table.place(1) != "row 2" {
		t.Errorf("got %v in %s, %v", values, table.place(1), err)
	}
	_, err = fitUsual(table, job.Table{Label: []string{"share"}})
	if err == nil || !strings.Contains(err.Error(), `column "list" holds lists, or list it in data.drop_columns`) {
		t.Errorf("got %v", err)
	}
}

func TestABuilderStopsAtTheLimit(t *testing.T) {
	const limit = 1 << 20
	full := errors.New("full")
	admit := func(bytes int64) error {
		if bytes > limit {
			return full
		}
		return nil
	}
	b := NewBuilder([]string{"a"}, Options{Admit: admit, Inform: quiet})
	for row := range int64(limit) {
		b.Integer(0, row)
	}
	if _, err := b.Table(); !errors.Is(err, full) || b.Len(0) > limit/bytesPerRow {
		t.Errorf("got %v after %d rows", err, b.Len(0))
	}
}

func TestASheetHasTheRulesOfAText(t *testing.T) {
	lines := strings.Split("Survey\n\nsize,colour,label\n1.500,red,yes\n\n2,blue\n3,red,no\nTotal,,\nSource: made up", "\n")
	line := 0
	next := func() (int, []string, error) {
		for line < len(lines) {
			line++
			if lines[line-1] != "" {
				return line, strings.Split(lines[line-1], ","), nil
			}
		}
		return 0, nil, io.EOF
	}
	table, err := ParseSheet(next, Options{KeepsBlankRows: true, Admit: admitAll, Inform: quiet})
	if err != nil {
		t.Fatal(err)
	}
	expectCells(t, table, 2, []string{"yes", "", "", "no"})
	if !slices.Equal(table.blank, []int{1}) || table.lineOf(3) != 7 || table.checkReadable(2) != nil {
		t.Errorf("the blank rows are %v, and the last is on line %d", table.blank, table.lineOf(3))
	}
}
