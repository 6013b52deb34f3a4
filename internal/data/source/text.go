package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"unsafe"

	"golang.org/x/text/unicode/norm"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// DefaultWindow is the characters in a row of text, unless data.window says otherwise.
const DefaultWindow = 64

// openText reads a .txt file as what the model or the job takes, and else as what it looks like.
func openText(ctx context.Context, path string, r Request) (Contents, error) {
	file, err := r.openTextFile(path)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close()
	if r.Trained != nil && !r.Trained.Text {
		found, err := parseTable(ctx, path, file, r)
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("the model was not trained on text, so this must be a table: %w", err)
		}
		return found, err
	}
	isTable, err := r.takesAsTable(path, file)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	if isTable {
		return parseTable(ctx, path, file, r)
	}
	whole, err := composeText(ctx, path, file, r)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return undivided(whole), nil
}

func (r Request) takesAsTable(path string, file *textFile) (bool, error) {
	takesCharacters := r.Config.Window+r.Config.Stride > 0 || r.wantsOnlyIDs()
	switch {
	case r.Trained != nil:
		return false, nil
	case r.describesTable():
		return true, nil
	case r.namesColumns():
		return file.resemblesTable()
	case takesCharacters:
		return false, nil
	}
	resembles, err := file.resemblesTable()
	if resembles && err == nil {
		r.Inform("%s: this is read as a table; set data.window to train on its characters", path)
	}
	return resembles, err
}

// openByContent reads a file whose name says nothing, such as birds.data, if it is a table.
func openByContent(ctx context.Context, path string, r Request) (Contents, error) {
	file, err := r.openTextFile(path)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close()
	resembles, err := file.resemblesTable()
	switch {
	case errors.Is(err, errBinary):
	case err != nil:
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	case resembles || r.describesTable() || (r.Trained != nil && r.Trained.Table != nil):
		return parseTable(ctx, path, file, r)
	}
	return Contents{}, unsupported(path)
}

// wantsOnlyIDs reports whether the job could be a model of characters.
func (r Request) wantsOnlyIDs() bool {
	return !slices.ContainsFunc(r.Columns, func(w Wanted) bool { return !w.Integer })
}

// namesColumns reports whether the job reads a column that a text does not have.
func (r Request) namesColumns() bool {
	return slices.ContainsFunc(r.Columns, func(w Wanted) bool { return w.Name != job.DefaultInput && w.Name != job.DefaultTarget })
}

func (r Request) describesTable() bool {
	t := r.Config.Table
	namesColumns := len(t.Label)+len(t.DropColumns)+len(t.TextColumns) > 0
	statesDialect := t.Separator != "" || t.Decimal != "" || t.Header != nil || t.DateOrder != ""
	return namesColumns || statesDialect || t.Missing != ""
}

// composeText composes the accents, and checks that the characters' numbers and their windows will fit too.
func composeText(ctx context.Context, path string, file *textFile, r Request) (*Part, error) {
	size, err := file.measure()
	if err != nil {
		return nil, err
	}
	text := &Text{}
	if r.Ranks.IsWorthDividing(size) && file.held == 0 { // a pipe cannot be opened again
		text.ctx = ctx
		text.open = func() (io.ReadCloser, error) { return r.streamText(path) }
	} else if text.whole, err = readComposed(file, size, r); err != nil {
		return nil, err
	}
	if err := text.count(); err != nil {
		return nil, err
	}
	characters, idBytes := int64(text.Length), int64(1)
	if len(text.Alphabet) > 256 || (r.Trained != nil && len(r.Trained.Classes) > 256) {
		idBytes = int64(tensor.Int32.Size())
	}
	ids := characters * idBytes
	if r.Ranks.IsWorthDividing(ids) {
		ids /= int64(r.Ranks.Size())
	}
	stride := cmp.Or(r.Config.Stride, r.Config.Window, DefaultWindow)
	return &Part{Text: text}, r.admitUnpacked(int64(len(text.whole)) + ids + characters/int64(stride)*bytesPerRow)
}

func readComposed(file *textFile, size int64, r Request) (string, error) {
	text, err := file.readMeasured(size)
	if err != nil {
		return "", err
	}
	if len(text) == 0 {
		return "", errEmpty
	}
	if !norm.NFC.IsNormal(text) {
		size := len(text) + len(text)/8 // a few characters grow
		if err := r.admitUnpacked(int64(len(text) + size)); err != nil {
			return "", err
		}
		heap.MakeRoom(size)
		text = norm.NFC.Append(make([]byte, 0, size), text...)
	}
	return unsafe.String(unsafe.SliceData(text), len(text)), nil // nothing else has the bytes
}
