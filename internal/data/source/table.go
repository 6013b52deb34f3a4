package source

import (
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
)

func openTable(_ context.Context, path string, r Request) (Contents, error) {
	text, err := r.readText(path)
	if err == nil {
		err = files.Diagnose(text[:min(len(text), 64)])
	}
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return parseTable(path, text, r)
}

// tableOptions returns those for the table at path, whatever its format.
func (r Request) tableOptions(path string) table.Options {
	options := table.Options{
		Table: r.Config.Table, Usual: r.Usual, MatchCase: r.Config.MatchCase, KeepsBlankRows: r.Predicts,
		Version1: r.Version1, Admit: r.admitUnpacked, Inform: r.About(path),
	}
	// A run reads its training table as it did at first, when there was no schema to go by.
	if r.Trained != nil && !r.Trained.IsSame {
		options.Known = r.Trained.Table
	}
	return options
}

func parseTable(path string, text []byte, r Request) (Contents, error) {
	t, err := table.Parse(text, r.tableOptions(path))
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return undivided(&Part{Table: t}), nil
}
