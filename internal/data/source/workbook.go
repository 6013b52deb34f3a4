package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/xlsx"
	"github.com/trainhost/trainhost/internal/suggest"
)

func openWorkbook(ctx context.Context, path string, r Request) (Contents, error) {
	r.informOfUnusedKeys(path, "a workbook", "separator", "encoding")
	options, limit := r.shareLimit(path)
	t, err := readWorkbook(ctx, path, options, limit.admitReader)
	return limit.finish(path, t, files.Cause(err))
}

func readWorkbook(ctx context.Context, path string, options table.Options, admit xlsx.Admit) (*table.Table, error) {
	if name, ok := strings.CutPrefix(filepath.Base(path), "~$"); ok {
		return nil, fmt.Errorf("this is the lock that Excel keeps while a workbook is open; give the workbook itself, %s", name)
	}
	info, err := files.StatRegular(path)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	book, err := xlsx.Open(file, info.Size(), admit)
	if err != nil {
		return nil, err
	}
	sheet, err := chooseSheet(ctx, book, options)
	if err != nil {
		return nil, err
	}
	t, err := readSheet(ctx, book, sheet, options)
	if err != nil {
		return nil, fmt.Errorf("sheet %.40q: %w", sheet.Name, err)
	}
	return t, nil
}

// chooseSheet takes the one that data.sheet names, or that the run's own data.sheet named, or else the only one with a table.
func chooseSheet(ctx context.Context, book *xlsx.Workbook, options table.Options) (xlsx.Sheet, error) {
	named := func(name string) int {
		return slices.IndexFunc(book.Sheets, func(sheet xlsx.Sheet) bool { return strings.EqualFold(sheet.Name, name) })
	}
	stated, usual := named(options.Sheet), named(options.Usual.Sheet)
	position, _ := strconv.Atoi(options.Sheet)
	switch {
	case stated >= 0:
		return book.Sheets[stated], nil
	case position >= 1 && position <= len(book.Sheets):
		return book.Sheets[position-1], nil
	case options.Sheet != "":
		return xlsx.Sheet{}, fmt.Errorf("data.sheet: the workbook has no sheet %.40q%s",
			options.Sheet, suggest.Choices(options.Sheet, sheetNames(book.Sheets)))
	case len(book.Sheets) == 1:
		return book.Sheets[0], nil
	case usual >= 0:
		options.Inform("this is the sheet %.40q, as in the run's own data; data.sheet chooses another", book.Sheets[usual].Name)
		return book.Sheets[usual], nil
	}
	return findTableSheet(ctx, book, options.Inform)
}

func findTableSheet(ctx context.Context, book *xlsx.Workbook, inform table.Inform) (xlsx.Sheet, error) {
	var tables, others, hidden []xlsx.Sheet
	for _, sheet := range book.Sheets {
		if sheet.IsHidden {
			hidden = append(hidden, sheet)
			continue
		}
		filling, err := book.Filling(ctx, sheet)
		switch {
		case err != nil:
			return xlsx.Sheet{}, fmt.Errorf("sheet %.40q: %w", sheet.Name, err)
		case filling == xlsx.Table:
			tables = append(tables, sheet)
		case filling == xlsx.FewValues:
			others = append(others, sheet)
		}
	}
	if len(tables) == 0 {
		tables, others = others, nil
	}
	switch {
	case len(tables) > 1:
		return xlsx.Sheet{}, fmt.Errorf("the workbook has several sheets with data, %s; choose one with data.sheet",
			Preview(sheetNames(tables)))
	case len(tables) == 0 && len(hidden) > 0:
		return xlsx.Sheet{}, fmt.Errorf("the workbook's visible sheets are empty; choose a hidden one with data.sheet: %s",
			Preview(sheetNames(hidden)))
	case len(tables) == 0:
		return xlsx.Sheet{}, errors.New("the workbook's sheets are empty")
	case len(others)+len(hidden) > 0:
		inform("this is the sheet %.40q, the only visible one with a table; data.sheet chooses another", tables[0].Name)
	}
	return tables[0], nil
}

func sheetNames(sheets []xlsx.Sheet) (names []string) {
	for _, sheet := range sheets {
		names = append(names, sheet.Name)
	}
	return names
}

func readSheet(ctx context.Context, book *xlsx.Workbook, sheet xlsx.Sheet, options table.Options) (*table.Table, error) {
	rows, err := book.Rows(ctx, sheet)
	if err != nil {
		return nil, err
	}
	t, err := table.ParseSheet(func() (int, []string, error) { return rows.Next(ctx) }, options)
	if err != nil {
		return nil, err
	}
	for field, hasFraction := range &rows.HasFraction {
		if hasFraction {
			t.KeepPoint(field)
		}
	}
	if rows.HasUncalculated {
		// That waits until the table has been found, since such formulas do no harm in the totals below it.
		t.MarkColumnsWith(xlsx.Uncalculated, "a formula without its result", "open and save the workbook in a spreadsheet program")
	}
	return t, nil
}
