package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// errBinary is wrapped by the error for a file with a zero byte.
var errBinary = errors.New("this is not text")

// cleaner is a transformer of UTF-8. It refuses what is not text, ends every line in \n alone, and removes the marks at
// both ends of a file.
type cleaner struct {
	transform.NopResetter
	// invalid ends the error for a line that is not UTF-8.
	invalid string
	// isDecoded says that the text comes from a decoder, which writes U+FFFD for bytes that mean nothing.
	isDecoded bool
	hasBegun  bool
	lines     int
}

func clean(text io.Reader, c *cleaner) io.Reader { return transform.NewReader(text, c) }

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	text := src
	if len(text) > len(dst) {
		text = text[:len(dst)]
		err = transform.ErrShortDst
	} else if !atEOF {
		err = transform.ErrShortSrc
	}
	if err != nil {
		const lookahead = len("\r\n")
		text = text[:characterStart(text, len(text)-lookahead)]
	}
	read = len(text)
	if err == nil {
		text = bytes.TrimSuffix(text, []byte("\x1a")) // DOS marks the end of a file
	}
	start := 0
	if !c.hasBegun {
		start = len(text) - len(bytes.TrimLeft(text, "\ufeff"))
		c.hasBegun = start < len(text)
	}
	written = unifyLineEnds(dst, src[start:], len(text)-start)
	if problem := c.check(dst[:written]); problem != nil {
		return 0, 0, problem
	}
	c.lines += bytes.Count(dst[:written], []byte("\n"))
	return written, read, err
}

// characterStart returns the offset at which the character starts that has the byte at an offset, or 0 if that is negative.
func characterStart(text []byte, at int) int {
	for start := at; start >= 0 && start > at-utf8.UTFMax; start-- {
		if utf8.RuneStart(text[start]) {
			return start
		}
	}
	return max(at, 0)
}

// unifyLineEnds copies the first bytes of src, and returns how many it wrote. It looks at two more.
func unifyLineEnds(dst, src []byte, count int) (written int) {
	for read := 0; ; read++ {
		length := bytes.IndexByte(src[read:count], '\r')
		if length < 0 {
			return written + copy(dst[written:], src[read:count])
		}
		written += copy(dst[written:], src[read:read+length])
		read += length
		// Python's csv module writes \r\r\n on Windows.
		rest := src[read+1:]
		if !bytes.HasPrefix(rest, []byte("\n")) && !bytes.HasPrefix(rest, []byte("\r\n")) {
			dst[written] = '\n'
			written++
		}
	}
}

func (c *cleaner) check(text []byte) error {
	lineAt := func(at int) int { return 1 + c.lines + bytes.Count(text[:at], []byte("\n")) }
	zero := bytes.IndexByte(text, 0)
	if zero >= 0 {
		return fmt.Errorf("%w: line %d has a zero byte; "+
			"if it is UTF-16 without a byte-order mark, set data.encoding to utf-16le or utf-16be",
			errBinary, lineAt(zero))
	}
	invalid := -1
	if c.isDecoded {
		invalid = bytes.Index(text, []byte(string(utf8.RuneError)))
	} else if !utf8.Valid(text) {
		invalid = firstInvalid(text)
	}
	if invalid >= 0 {
		return fmt.Errorf("line %d %s", lineAt(invalid), c.invalid)
	}
	return nil
}

// firstInvalid returns the offset of the first byte that is not UTF-8.
func firstInvalid(content []byte) (at int) {
	for at < len(content) {
		r, size := utf8.DecodeRune(content[at:])
		if size == 1 && r == utf8.RuneError {
			break
		}
		at += size
	}
	return at
}
