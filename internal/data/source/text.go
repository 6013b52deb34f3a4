package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/unicode/norm"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// DefaultWindow is the characters in a row of text, unless data.window says otherwise.
const DefaultWindow = 64

// Alphabet returns the different characters of a text, in order.
func Alphabet(text string) []string {
	var ascii [utf8.RuneSelf]bool
	seen := map[rune]bool{}
	for _, r := range text {
		if r >= utf8.RuneSelf {
			seen[r] = true
		} else if !ascii[r] {
			ascii[r], seen[r] = true, true
		}
	}
	var characters []string
	for _, r := range slices.Sorted(maps.Keys(seen)) {
		characters = append(characters, string(r))
	}
	return characters
}

func (r Request) readText(path string) ([]byte, error) {
	return readTextFile(path, textOptions{Encoding: r.Config.Encoding, Version1: r.Version1, Admit: r.admitUnpacked})
}

// openText reads a .txt file as what the model or the job takes, and else as what it looks like.
func openText(_ context.Context, path string, r Request) (Contents, error) {
	text, err := r.readText(path)
	if err == nil && len(text) == 0 {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	takesCharacters := r.Config.Window+r.Config.Stride > 0 || r.wantsOnlyIDs()
	switch {
	case r.Trained != nil && !r.Trained.Text:
		found, err := parseTable(path, text, r)
		if err != nil {
			err = fmt.Errorf("the model was not trained on text, so this must be a table: %w", err)
		}
		return found, err
	case r.Trained != nil:
	case r.describesTable() || (r.namesColumns() && table.Resembles(text, r.admitUnpacked)):
		return parseTable(path, text, r)
	case !takesCharacters && table.Resembles(text, r.admitUnpacked):
		r.Inform("%s: this is read as a table; set data.window to train on its characters", path)
		return parseTable(path, text, r)
	}
	whole, err := composeText(text, r)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return undivided(whole), nil
}

// openByContent reads a file whose name says nothing, such as birds.data, if it is a table.
func openByContent(path string, r Request) (Contents, error) {
	text, err := r.readText(path)
	switch {
	case errors.Is(err, errBinary):
	case err != nil:
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	case r.describesTable() || (r.Trained != nil && r.Trained.Table != nil) || table.Resembles(text, r.admitUnpacked):
		return parseTable(path, text, r)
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
	return len(t.Label)+len(t.DropColumns)+len(t.TextColumns) > 0 || t.Separator != "" || t.Decimal != "" || t.Header != nil
}

// composeText composes the accents, and checks that the characters' numbers and their windows will fit too.
func composeText(text []byte, r Request) (*Part, error) {
	if !norm.NFC.IsNormal(text) {
		size := len(text) + len(text)/8 // a few characters grow
		if err := r.admitUnpacked(int64(len(text) + size)); err != nil {
			return nil, err
		}
		heap.MakeRoom(size)
		text = norm.NFC.Append(make([]byte, 0, size), text...)
	}
	a := &Part{Text: unsafe.String(unsafe.SliceData(text), len(text))} // nothing else has the bytes
	characters, idBytes := int64(utf8.RuneCount(text)), int64(1)
	if len(Alphabet(a.Text)) > 256 || (r.Trained != nil && len(r.Trained.Classes) > 256) {
		idBytes = int64(tensor.Int32.Size())
	}
	stride := cmp.Or(r.Config.Stride, r.Config.Window, DefaultWindow)
	return a, r.admitUnpacked(int64(len(text)) + characters*idBytes + characters/int64(stride)*bytesPerRow)
}
