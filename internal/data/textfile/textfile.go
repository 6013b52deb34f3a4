// Package textfile reads text as editors and spreadsheets save it.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/trainhost/trainhost/internal/files"
)

// MaxBytes is the longest text, once unpacked and in UTF-8.
const MaxBytes = 1<<31 - 2

var (
	errTooLong  = errors.New("the text is longer than 2 GiB; split it, or save the data as .safetensors")
	errCutShort = errors.New("the file is cut short; copy or download it again")
)

// Read is Decode for the file at path. Its error does not name the file.
func Read(path string, admit func(bytes int64) error, inform func(format string, args ...any)) (string, error) {
	content, err := files.ReadBounded(path, MaxBytes)
	if err != nil {
		return "", files.Cause(err)
	}
	return Decode(content, admit, inform)
}

// Decode returns valid UTF-8 without a byte-order mark, in which every line ends in \n alone.
// It tells gzip, UTF-8, UTF-16, UTF-32 and Windows-1252 apart by the content, and asks admit before it unpacks.
func Decode(content []byte, admit func(bytes int64) error, inform func(format string, args ...any)) (string, error) {
	content, err := unpack(content, admit)
	if err != nil {
		return "", err
	}
	if len(content) > MaxBytes {
		return "", errTooLong
	}
	if err := diagnose(content[:min(len(content), 64)]); err != nil {
		return "", err
	}
	if content, err = toUTF8(content, inform); err != nil {
		return "", err
	}
	if len(content) > MaxBytes {
		return "", errTooLong
	}
	text := strings.TrimSuffix(strings.TrimLeft(string(content), "\ufeff"), "\x1a") // DOS marks the end of a file
	for _, ending := range []string{"\r\r\n", "\r\n", "\r"} {                       // Python's csv module writes the first on Windows
		text = strings.ReplaceAll(text, ending, "\n")
	}
	return text, nil
}

// unpack measures the text before it holds any, since the length in a gzip file is only a claim.
func unpack(content []byte, admit func(bytes int64) error) ([]byte, error) {
	if !bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		return content, nil
	}
	size, err := inflate(io.Discard, content)
	if err == nil {
		err = admit(size)
	}
	if err != nil {
		return nil, err
	}
	text := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = inflate(text, content)
	return text.Bytes(), err
}

func inflate(w io.Writer, packed []byte) (size int64, err error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		size, err = io.Copy(w, io.LimitReader(r, MaxBytes+1))
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return 0, errCutShort
	case size > MaxBytes:
		return 0, errTooLong
	}
	return size, err
}

func diagnose(head []byte) error {
	if bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")) {
		return errors.New("this is a workbook or a zip archive, not text; save the sheet as CSV, or unpack it")
	}
	return files.Diagnose(head)
}

func toUTF8(content []byte, inform func(format string, args ...any)) (_ []byte, err error) {
	if wide, unit := wideEncoding(content); wide != nil {
		if len(content)%unit != 0 {
			return nil, errCutShort
		}
		if content, err = wide.NewDecoder().Bytes(content); err != nil {
			return nil, err
		}
	}
	if at := bytes.IndexByte(content, 0); at >= 0 {
		return nil, fmt.Errorf("this is not text: line %d has a zero byte", lineAt(content, at))
	}
	if utf8.Valid(content) {
		return content, nil
	}
	accented, invalid, first := 0, 0, -1
	for at := 0; at < len(content); {
		r, size := utf8.DecodeRune(content[at:])
		if size > 1 {
			accented++
		} else if r == utf8.RuneError {
			if invalid++; first < 0 {
				first = at
			}
		}
		at += size
	}
	if accented >= invalid {
		return nil, fmt.Errorf("line %d is not UTF-8, unlike the rest of the file; save all of it as UTF-8", lineAt(content, first))
	}
	inform("line %d is not UTF-8, so the file is read as Windows-1252", lineAt(content, first))
	return charmap.Windows1252.NewDecoder().Bytes(content)
}

func lineAt(content []byte, at int) int { return 1 + bytes.Count(content[:at], []byte("\n")) }

// wideEncoding goes by the byte-order mark, or else by the zero byte that goes with each ASCII character.
func wideEncoding(content []byte) (_ encoding.Encoding, unit int) {
	head := content[:min(len(content), 256)]
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	starts := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	switch {
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case starts("\xff\xfe"), zeros[0] == 0 && zeros[1] > len(head)/4:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case starts("\xfe\xff"), zeros[1] == 0 && zeros[0] > len(head)/4:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return nil, 1
}
