package xlsx

import (
	"bytes"
	"context"
	"encoding/xml"
)

// textSize measures a cell's text, which may be made of runs in different fonts.
type textSize struct {
	bytes, escapes int
}

func (s *textSize) add(token xml.Token) error {
	switch token := token.(type) {
	case xml.StartElement:
		s.bytes += len("<r></r>")
	case xml.CharData:
		s.bytes += len(token)
		s.escapes += bytes.Count(token, []byte("_x"))
	}
	if s.bytes > mostTokenBytes {
		return damaged("a cell is longer than 1 MiB")
	}
	return nil
}

// work is the bytes that the library copies to give the text: all of it, and again for each escape such as _x000D_.
func (s textSize) work() int { return s.bytes * (1 + s.escapes) }

// loadSharedTexts gives the library the texts that cells refer to by number, and returns their sizes.
func (w *Workbook) loadSharedTexts(ctx context.Context) (sizes []textSize, err error) {
	content, err := w.archive.loadStructure(stringsPart)
	if err != nil || content == nil {
		return nil, err
	}
	w.library.Pkg.Store(stringsPart, content)
	isInText := false
	err = w.archive.walk(ctx, stringsPart, func(token xml.Token, depth int) error {
		start, starts := token.(xml.StartElement)
		switch {
		case starts && depth == 2:
			isInText = start.Name.Local == "si"
			if isInText {
				sizes = append(sizes, textSize{})
			}
		case isInText && depth >= 2:
			return sizes[len(sizes)-1].add(token)
		}
		return nil
	})
	return sizes, err
}
