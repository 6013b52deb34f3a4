package source

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// mostTextBytes is the longest text, once unpacked and in UTF-8.
const mostTextBytes = 1<<31 - 2

var (
	errTooLong  = errors.New("the text is longer than 2 GiB; split it, or save the data as .safetensors")
	errCutShort = errors.New("the file is cut short; copy or download it again")
)

// textOptions say how to read a file.
type textOptions struct {
	// Encoding names that of a file which has no byte-order mark and is not UTF-8.
	Encoding string
	// Version1 reads such a file as version 1 of the stored encoding did, which knew no names.
	Version1 bool
	// Admit is asked before an allocation, about all the memory that is then in use.
	Admit func(bytes int64) error
}

// readTextFile is decodeText for the file at path. Its error does not name the file.
func readTextFile(path string, options textOptions) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, files.Cause(err)
	}
	defer file.Close()
	content, err := readAll(file, options.Admit)
	if err != nil {
		return nil, files.Cause(err)
	}
	return decodeText(content, options)
}

// readAll allocates once for a regular file. Only a pipe's buffer grows.
func readAll(file *os.File, admit func(bytes int64) error) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var content []byte
	for size := info.Size(); size <= mostTextBytes; size = int64(len(content)) * 3 / 2 {
		if err := admit(int64(len(content)) + size); err != nil {
			return nil, err
		}
		content = append(allocate(size), content...)
		count, err := io.ReadFull(file, content[len(content):cap(content)])
		content = content[:len(content)+count]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return content, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errTooLong
}

// allocate leaves room for the read that finds the end.
func allocate(size int64) []byte {
	heap.MakeRoom(int(size))
	return make([]byte, 0, size+bytes.MinRead)
}

// decodeText unpacks content if it is gzipped, and returns valid UTF-8 without a byte-order mark, in which every line
// ends in \n alone. It may overwrite content.
func decodeText(content []byte, options textOptions) (_ []byte, err error) {
	if bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		unpack := func(packed io.Reader) (io.Reader, error) { return gzip.NewReader(packed) }
		if content, err = convert(content, unpack, options.Admit); err != nil {
			return nil, err
		}
	}
	switch {
	case len(content) == 0:
		return nil, errors.New("the file is empty")
	case bytes.HasPrefix(content, []byte("PK\x03\x04")), bytes.HasPrefix(content, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("this is a workbook or a zip archive, not text; save the sheet as CSV, or unpack it")
	case bytes.HasPrefix(content, []byte("version https://git-lfs")):
		return nil, files.Diagnose(content[:min(len(content), 64)])
	}
	if content, err = toUTF8(content, options); err != nil {
		return nil, err
	}
	content = bytes.TrimSuffix(bytes.TrimLeft(content, "\ufeff"), []byte("\x1a")) // DOS marks the end of a file
	return unifyLineEnds(content), nil
}

// convert passes content through a filter twice: first to measure the result, since the length in a gzip file is only a claim.
func convert(content []byte, filter func(io.Reader) (io.Reader, error), admit func(bytes int64) error) ([]byte, error) {
	pass := func(w io.Writer) (size int64, err error) {
		r, err := filter(bytes.NewReader(content))
		if err == nil {
			size, err = io.Copy(w, io.LimitReader(r, mostTextBytes+1))
		}
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
			return 0, errCutShort
		case size > mostTextBytes:
			return 0, errTooLong
		}
		return size, err
	}
	size, err := pass(io.Discard)
	if err == nil {
		err = admit(int64(len(content)) + size)
	}
	if err != nil {
		return nil, err
	}
	result := bytes.NewBuffer(allocate(size))
	_, err = pass(result)
	return result.Bytes(), err
}

// unifyLineEnds works in place.
func unifyLineEnds(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	unified := text[:0]
	for {
		line, rest, found := bytes.Cut(text, []byte("\r"))
		unified = append(unified, line...)
		if !found {
			return unified
		}
		// Python's csv module writes \r\r\n on Windows.
		if !bytes.HasPrefix(rest, []byte("\n")) && !bytes.HasPrefix(rest, []byte("\r\n")) {
			unified = append(unified, '\n')
		}
		text = rest
	}
}
