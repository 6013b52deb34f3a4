package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/unicode/norm"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/textfile"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

func (r request) readText(path string) ([]byte, error) {
	return textfile.Read(path, textfile.Options{Encoding: r.config.Encoding, Version1: r.readsAsVersion1(path), Admit: r.admitUnpacked})
}

// openText reads a .txt file as what the model or the job takes, and else as what it looks like.
func openText(_ context.Context, path string, r request) (contents, error) {
	text, err := r.readText(path)
	if err == nil && len(text) == 0 {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return contents{}, fmt.Errorf("%s: %w", path, err)
	}
	takesCharacters := r.config.Window+r.config.Stride > 0 || (r.Format.IntegerInputs && r.Format.IntegerLabels)
	switch {
	case r.trained != nil && !r.trained.Text:
		found, err := parseTable(path, text, r)
		if err != nil {
			err = fmt.Errorf("the model was not trained on text, so this must be a table: %w", err)
		}
		return found, err
	case r.trained != nil:
	case r.describesTable():
		return parseTable(path, text, r)
	case !takesCharacters && table.Resembles(text, r.admitUnpacked):
		r.inform("%s: this is read as a table; set data.window to train on its characters", path)
		return parseTable(path, text, r)
	}
	whole, err := composeText(text, r)
	if err != nil {
		return contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return contents{train: whole, test: whole}, nil
}

// openByContent reads a file whose name says nothing, such as birds.data, if it is a table.
func openByContent(path string, r request) (contents, error) {
	text, err := r.readText(path)
	switch {
	case errors.Is(err, textfile.ErrBinary):
	case err != nil:
		return contents{}, fmt.Errorf("%s: %w", path, err)
	case r.describesTable() || (r.trained != nil && r.trained.Table != nil) || table.Resembles(text, r.admitUnpacked):
		return parseTable(path, text, r)
	}
	return contents{}, unsupported(path)
}

func (r request) describesTable() bool {
	t := r.config.Table
	return len(t.Label)+len(t.DropColumns)+len(t.TextColumns) > 0 || t.Separator != "" || t.Decimal != "" || t.Header != nil
}

// composeText composes the accents, and checks that the characters' numbers and their windows will fit too.
func composeText(text []byte, r request) (*arrays, error) {
	if !norm.NFC.IsNormal(text) {
		size := len(text) + len(text)/8 // a few characters grow
		if err := r.admitUnpacked(int64(len(text) + size)); err != nil {
			return nil, err
		}
		heap.MakeRoom(size)
		text = norm.NFC.Append(make([]byte, 0, size), text...)
	}
	a := &arrays{text: unsafe.String(unsafe.SliceData(text), len(text))} // nothing else has the bytes
	characters, idBytes := int64(utf8.RuneCount(text)), int64(1)
	if len(alphabet(a.text)) > 256 || (r.trained != nil && len(r.trained.Classes) > 256) {
		idBytes = int64(tensor.Int32.Size())
	}
	stride := cmp.Or(r.config.Stride, r.config.Window, defaultWindow)
	return a, r.admitUnpacked(int64(len(text)) + characters*idBytes + characters/int64(stride)*bytesPerRow)
}
