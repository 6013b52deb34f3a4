package table

import (
	"bytes"
	"errors"
	"io"
)

// windowBytes is how much of a text is read at a time.
const windowBytes = 256 << 10

// input is a window on a text that is read once. The window grows while the first records are looked at, and for a long
// record. Offsets count from the start of the whole text.
type input struct {
	reader io.Reader
	// admit is asked about the memory of the window, and of the record that is being cut.
	admit func(bytes int64) error
	// window starts at the offset start. What is before needed may be overwritten.
	window        []byte
	start, needed int
	// err is what ended the reading, which is io.EOF if all is well.
	err error
}

// newInput reads the first window.
func newInput(reader io.Reader, admit func(bytes int64) error) (*input, error) {
	in := &input{reader: reader, admit: admit}
	for in.err == nil && len(in.window) < windowBytes {
		if err := in.readMore(); err != nil {
			return nil, err
		}
	}
	return in, in.failure()
}

// failure returns the error of the reader, if it has had one.
func (in *input) failure() error {
	if errors.Is(in.err, io.EOF) {
		return nil
	}
	return in.err
}

// end returns how much has been read.
func (in *input) end() int { return in.start + len(in.window) }

func (in *input) between(from, to int) []byte { return in.window[from-in.start : to-in.start] }

// line returns the one that starts at an offset, with its \n if it has one, or io.EOF.
func (in *input) line(at int) ([]byte, error) {
	for searched := at; ; {
		length := bytes.IndexByte(in.between(searched, in.end()), '\n')
		switch {
		case length >= 0:
			return in.between(at, searched+length+1), nil
		case in.err != nil && (at == in.end() || in.failure() != nil):
			return nil, in.err
		case in.err != nil:
			return in.between(at, in.end()), nil
		}
		searched = in.end()
		if err := in.readMore(); err != nil {
			return nil, err
		}
	}
}

// readMore fails only for the memory limit.
func (in *input) readMore() error {
	const firstBytes = 4 << 10
	kept := in.between(in.needed, in.end())
	room := in.window[:cap(in.window)]
	if 2*len(kept) >= len(room) {
		size := max(2*len(room), firstBytes)
		if err := in.admit(int64(len(room) + size)); err != nil {
			return err
		}
		room = make([]byte, size)
	}
	filled := copy(room, kept)
	for filled < len(room) && in.err == nil {
		var count int
		count, in.err = in.reader.Read(room[filled:])
		filled += count
	}
	in.window = room[:filled]
	in.start = in.needed
	return nil
}
