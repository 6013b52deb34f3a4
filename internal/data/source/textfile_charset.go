package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// errBinary is wrapped by the error for a file with a zero byte.
var errBinary = errors.New("this is not text")

// byteOrderMarks has those of UTF-32 first, since one starts with that of UTF-16.
var byteOrderMarks = []struct {
	mark     string
	unit     int
	encoding encoding.Encoding
}{
	{"\xff\xfe\x00\x00", 4, utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", 4, utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", 2, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", 2, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// lookUpCharset returns nil for UTF-8. It knows the names that browsers do, and IANA's, which add those of DOS.
func lookUpCharset(name string) (encoding.Encoding, error) {
	if name == "" {
		return nil, nil
	}
	found, err := htmlindex.Get(name)
	if err != nil {
		found, _ = ianaindex.IANA.Encoding(name)
	}
	switch found {
	case nil, encoding.Replacement:
		return nil, fmt.Errorf("data.encoding: no encoding is called %.40q; use a name such as windows-1252, windows-1251, "+
			"iso-8859-2, macintosh, shift_jis, gbk, euc-kr or utf-16le", name)
	case unicode.UTF8:
		return nil, nil
	}
	return found, nil
}

// toUTF8 goes by the byte-order mark, else takes UTF-8 as it is, and else decodes what the options name.
// So the encoding of a run's training files does not garble a later file in UTF-8.
func toUTF8(content []byte, options textOptions) ([]byte, error) {
	named, err := lookUpCharset(options.Encoding)
	if err != nil {
		return nil, err
	}
	for _, wide := range byteOrderMarks {
		if !bytes.HasPrefix(content, []byte(wide.mark)) {
			continue
		}
		if len(content)%wide.unit != 0 {
			return nil, errCutShort
		}
		return transcode(content, wide.encoding, options)
	}
	zero := bytes.IndexByte(content, 0)
	escapes := named == japanese.ISO2022JP && bytes.IndexByte(content, '\x1b') >= 0 // it has only the bytes of ASCII
	switch {
	case zero < 0 && !escapes && utf8.Valid(content):
		return content, nil
	case named == nil && options.Version1:
		return transcode(content, version1Encoding(zero), options)
	case named == nil && zero >= 0:
		return nil, zeroByteError(content, zero)
	}
	switch line := lineAt(content, firstInvalid(content)); {
	case bytes.HasPrefix(content, []byte("\ufeff")):
		return nil, fmt.Errorf("line %d is not UTF-8, though the file's byte-order mark says so; save all of it as UTF-8", line)
	case named == nil:
		return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8, "+
			"or set data.encoding to the one that it has, such as windows-1252", line)
	}
	text, err := transcode(content, named, options)
	if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 { // a decoder writes this for bytes that mean nothing
		return nil, fmt.Errorf("line %d is neither UTF-8 nor %.40s; set data.encoding to the encoding that the file has",
			lineAt(text, at), options.Encoding)
	}
	return text, err
}

func transcode(content []byte, from encoding.Encoding, options textOptions) ([]byte, error) {
	text, err := convert(content, func(r io.Reader) (io.Reader, error) { return from.NewDecoder().Reader(r), nil }, options.Admit)
	if zero := bytes.IndexByte(text, 0); zero >= 0 {
		return nil, zeroByteError(text, zero)
	}
	return text, err
}

// version1Encoding takes the offset of the file's first zero byte, or -1.
func version1Encoding(zero int) encoding.Encoding {
	switch {
	case zero < 0:
		return charmap.Windows1252
	case zero%2 == 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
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

func zeroByteError(content []byte, at int) error {
	return fmt.Errorf("%w: line %d has a zero byte; if it is UTF-16 without a byte-order mark, set data.encoding to utf-16le or utf-16be",
		errBinary, lineAt(content, at))
}

// lineAt counts lines that end in \n or, in a file without any, in \r.
func lineAt(content []byte, at int) int {
	before := content[:at]
	if lines := bytes.Count(before, []byte("\n")); lines > 0 {
		return 1 + lines
	}
	return 1 + bytes.Count(before, []byte("\r"))
}
