package source

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
)

func openTable(ctx context.Context, path string, r Request) (Contents, error) {
	file, err := r.openTextFile(path)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close()
	return parseTable(ctx, path, file, r)
}

// tableOptions returns those for the table at path, whatever its format.
func (r Request) tableOptions(path string) table.Options {
	options := table.Options{
		Table: r.Config.Table, Usual: r.Usual, MatchCase: r.Config.MatchCase, KeepsBlankRows: r.Predicts,
		Version1: r.Version1, Admit: r.admitUnpacked, Ranks: r.Ranks, Inform: r.About(path),
	}
	// A run reads its training table as it did at first, when there was no schema to go by.
	if r.Trained != nil && !r.Trained.IsSame {
		options.Known = r.Trained.Table
	}
	return options
}

func parseTable(ctx context.Context, path string, file *textFile, r Request) (Contents, error) {
	r.informOfUnusedKeys(path, "a table of text", "sheet")
	t, err := file.parseTable(ctx, r.Besides(file.held).tableOptions(path))
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return undivided(&Part{Table: t}), nil
}

func (f *textFile) parseTable(ctx context.Context, options table.Options) (*table.Table, error) {
	stream, err := f.stream()
	if err != nil {
		return nil, err
	}
	text := bufio.NewReader(interruptible{ctx: ctx, reader: stream})
	head, err := peekHead(text)
	if err == nil {
		err = files.Diagnose(head)
	}
	if err != nil {
		return nil, err
	}
	return table.Parse(text, options)
}

func (f *textFile) resemblesTable() (bool, error) {
	text, err := f.stream()
	if err != nil {
		return false, err
	}
	return table.Resembles(text, f.options.Admit)
}

// interruptible fails once the context has ended.
type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.reader.Read(p)
}
