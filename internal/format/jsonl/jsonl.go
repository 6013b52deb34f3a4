// Package jsonl reads JSON Lines: a JSON object on each line.
//
// It takes an object apart itself, since encoding/json loses the order of keys, hides one that occurs twice, and refuses
// the NaN that Python writes. A nested value is handed on as its JSON text, for the caller to decode or to leave.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unsafe"
)

// Kind is the type of a value.
type Kind uint8

// The kinds of values. NaN, Infinity and -Infinity are numbers.
const (
	Null Kind = iota
	Bool
	Number
	String
	Nested
)

// Field is a key of an object, with its value. Value is a string's content, and the JSON text of anything else.
type Field struct {
	Key, Value string
	Kind       Kind
}

const (
	// mostLineBytes is the length of the longest line.
	mostLineBytes = 256 << 20
	// bytesPerField is its size in a list that grows.
	bytesPerField = 3 * int64(unsafe.Sizeof(Field{}))
	bufferBytes   = 64 << 10
)

// Reader reads the objects of a text in UTF-8.
type Reader struct {
	input *bufio.Reader
	admit func(bytes int64) error
	line  int
	// long holds a line that does not fit the input's buffer.
	long   []byte
	fields []Field
}

// NewReader takes a function that is asked before an allocation, about all the memory that the reader then takes.
func NewReader(text io.Reader, admit func(bytes int64) error) *Reader {
	return &Reader{input: bufio.NewReaderSize(text, bufferBytes), admit: admit}
}

// Line returns the number of the line that Next has read, from 1.
func (r *Reader) Line() int { return r.line }

// Next returns the fields of the next line that is not blank, or io.EOF. They and their strings are valid until the next call.
func (r *Reader) Next() ([]Field, error) {
	for {
		line, err := r.readLine()
		if err != nil {
			return nil, err
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		p := parser{text: unsafe.String(unsafe.SliceData(line), len(line))}
		r.fields, err = p.object(r.fields[:0])
		if err != nil {
			return nil, r.explain(line, err)
		}
		return r.fields, nil
	}
}

func (r *Reader) readLine() ([]byte, error) {
	r.line++
	line, err := r.input.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line, err = r.readLongLine(line)
	}
	if errors.Is(err, io.EOF) && len(line) > 0 {
		return line, nil
	}
	return line, err
}

func (r *Reader) readLongLine(start []byte) ([]byte, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) && len(bytes.TrimSpace(start)) > 0 {
		return start, nil // enough to say what it is instead
	}
	r.long = r.long[:0]
	var colons int64
	for piece, err := start, bufio.ErrBufferFull; ; piece, err = r.input.ReadSlice('\n') {
		length := len(r.long) + len(piece)
		if length > mostLineBytes {
			return nil, fmt.Errorf("line %d is longer than 256 MiB; write one object on each line", r.line)
		}
		// The line is there twice while it grows, and once more in the strings that have escapes.
		colons += int64(bytes.Count(piece, []byte(":")))
		if err := r.admit(4*int64(length) + bytesPerField*colons); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		r.long = append(r.long, piece...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return r.long, err
		}
	}
}

// explain words the error of a line, by what such a file usually is.
func (r *Reader) explain(line []byte, err error) error {
	const wayOut = `write one object on each line, as pandas does with to_json(orient="records", lines=True)`
	trimmed := bytes.TrimSpace(line)
	switch {
	case trimmed[0] == '[':
		return fmt.Errorf("line %d is a JSON array, and not an object; %s", r.line, wayOut)
	case trimmed[0] != '{':
		return fmt.Errorf("line %d is no JSON object, but starts with %.20q; %s", r.line, trimmed, wayOut)
	case errors.Is(err, errUnfinished) && line[len(line)-1] != '\n':
		return fmt.Errorf("the file is cut short in line %d; copy or download it again, or remove that line", r.line)
	case errors.Is(err, errUnfinished):
		return fmt.Errorf("the object on line %d does not end there; %s", r.line, wayOut)
	}
	return fmt.Errorf("line %d is not valid JSON: %w; correct it", r.line, err)
}
