package jsonl

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"unsafe"
)

// ArrayReader reads the objects of a text that is one JSON array, on any number of lines. It holds one object at a time.
type ArrayReader struct {
	input *bufio.Reader
	admit func(bytes int64) error
	// line is that of the next byte, and start that on which the last object began.
	line, start int
	items       int
	object      []byte
	fields      []Field
}

// NewArrayReader takes what NewReader does.
func NewArrayReader(text io.Reader, admit func(bytes int64) error) *ArrayReader {
	return &ArrayReader{input: bufio.NewReaderSize(text, bufferBytes), admit: admit, line: 1}
}

// Line returns the number of the line on which the object that Next has read begins, from 1.
func (r *ArrayReader) Line() int { return r.start }

// Next is Reader.Next for the array's next item. It must not be called after an error.
func (r *ArrayReader) Next() ([]Field, error) {
	if err := r.findObject(); err != nil {
		return nil, err
	}
	r.items++
	r.start = r.line
	if err := r.readObject(); err != nil {
		return nil, err
	}
	var err error
	p := parser{text: unsafe.String(unsafe.SliceData(r.object), len(r.object))}
	r.fields, err = p.object(r.fields[:0])
	if err != nil {
		return nil, fmt.Errorf("item %d (line %d) is not valid JSON: %w; correct it", r.items, r.start, err)
	}
	return r.fields, nil
}

// findObject reads up to and with the brace that opens the next item. It returns io.EOF after the last.
func (r *ArrayReader) findObject() error {
	mark, err := r.nextMark()
	switch {
	case err != nil:
		return r.cutShort(err)
	case r.items > 0 && mark == ']':
		return r.end()
	case r.items > 0 && mark != ',':
		return fmt.Errorf("line %d is not valid JSON: a comma or a ] belongs after item %d; correct it", r.line, r.items)
	case r.items == 0 && mark != '[':
		return fmt.Errorf("line %d does not start a JSON array", r.line)
	}
	mark, err = r.nextMark()
	switch {
	case err != nil:
		return r.cutShort(err)
	case mark == ']':
		return r.end()
	case mark != '{':
		return fmt.Errorf(`item %d (line %d) is no JSON object; write each row as one, such as {"text": ...} or {"messages": [...]}`,
			r.items+1, r.line)
	}
	return nil
}

// end checks that nothing follows the array.
func (r *ArrayReader) end() error {
	if _, err := r.nextMark(); err != nil {
		return err
	}
	return fmt.Errorf(`line %d goes on after the end of the array; write one array of objects, or an object on each line, `+
		`such as {"messages": [...]}`, r.line)
}

// nextMark returns the next byte that is not blank.
func (r *ArrayReader) nextMark() (byte, error) {
	for {
		c, err := r.input.ReadByte()
		switch {
		case err != nil:
			return 0, err
		case c == '\n':
			r.line++
		case c != ' ' && c != '\t' && c != '\r':
			return c, nil
		}
	}
}

// readObject only counts the brackets.
func (r *ArrayReader) readObject() error {
	r.object = append(r.object[:0], '{')
	var isQuoted, isEscaped bool
	var colons int64
	for depth := 1; depth > 0; {
		c, err := r.input.ReadByte()
		if err != nil {
			return r.cutShort(err)
		}
		if len(r.object)%bufferBytes == 0 {
			if err := r.checkSize(colons); err != nil {
				return fmt.Errorf("item %d (line %d): %w", r.items, r.start, err)
			}
		}
		r.object = append(r.object, c)
		switch {
		case c == '\n':
			r.line++
		case isEscaped:
			isEscaped = false
		case c == '"':
			isQuoted = !isQuoted
		case isQuoted:
			isEscaped = c == '\\'
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		case c == ':':
			colons++
		}
	}
	return nil
}

func (r *ArrayReader) checkSize(colons int64) error {
	if len(r.object) >= mostLineBytes {
		return errors.New("it is longer than 256 MiB; split it")
	}
	return r.admit(4*int64(len(r.object)) + bytesPerField*colons)
}

func (r *ArrayReader) cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the file is cut short: it ends in line %d, before its array does; copy or download it again", r.line)
	}
	return err
}
