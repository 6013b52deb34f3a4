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

	"github.com/trainhost/trainhost/internal/files"
)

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
// So the encoding of a run's training files does not garble a later file in UTF-8. head is the start of the content.
func (f *textFile) toUTF8(content io.Reader, head []byte) (io.Reader, error) {
	named, err := lookUpCharset(f.options.Encoding)
	if err != nil {
		return nil, err
	}
	for _, wide := range byteOrderMarks {
		if bytes.HasPrefix(head, []byte(wide.mark)) {
			return clean(wide.encoding.NewDecoder().Reader(&wholeUnits{reader: content, unit: wide.unit}), &cleaner{}), nil
		}
	}
	hasMark := bytes.HasPrefix(head, []byte("\ufeff"))
	asUTF8 := &cleaner{invalid: "is not UTF-8; save the file as UTF-8, or set data.encoding to the one that it has, such as windows-1252"}
	if hasMark {
		asUTF8.invalid = "is not UTF-8, though the file's byte-order mark says so; save all of it as UTF-8"
	}
	guesses := named == nil && f.options.Version1
	if !guesses && (named == nil || hasMark) {
		return clean(content, asUTF8), nil
	}
	found, err := f.survey()
	switch {
	case err != nil:
		return nil, err
	case found.zero < 0 && !found.invalid && (!found.escapes || named != japanese.ISO2022JP): // that has only the bytes of ASCII
		return clean(content, asUTF8), nil
	case guesses:
		return clean(version1Encoding(found.zero).NewDecoder().Reader(content), &cleaner{}), nil
	}
	invalid := fmt.Sprintf("is neither UTF-8 nor %.40s; set data.encoding to the encoding that the file has", f.options.Encoding)
	return clean(named.NewDecoder().Reader(content), &cleaner{invalid: invalid, isDecoded: true}), nil
}

// byteSurvey is what in a file's bytes speaks against UTF-8.
type byteSurvey struct {
	// zero is the offset of the first zero byte, or -1. The others then tell only of what is before it.
	zero             int64
	invalid, escapes bool
}

// survey takes a pass of its own, since the last byte of a file may show that its first were not UTF-8.
func (f *textFile) survey() (byteSurvey, error) {
	content, err := f.unpack()
	if err != nil {
		return byteSurvey{}, err
	}
	found := byteSurvey{zero: -1}
	for offset := int64(0); ; {
		piece, err := content.Peek(content.Size())
		if err == nil {
			piece = piece[:characterStart(piece, len(piece)-1)]
		}
		zero := bytes.IndexByte(piece, 0)
		found.invalid = found.invalid || !utf8.Valid(piece)
		found.escapes = found.escapes || bytes.IndexByte(piece, '\x1b') >= 0
		switch {
		case zero >= 0:
			found.zero = offset + int64(zero)
			return found, nil
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return found, err
		}
		_, _ = content.Discard(len(piece)) // it is in the buffer
		offset += int64(len(piece))
	}
}

// wholeUnits fails at the end of a content that stops within a unit of its encoding.
type wholeUnits struct {
	reader     io.Reader
	unit, rest int
}

func (r *wholeUnits) Read(p []byte) (int, error) {
	count, err := r.reader.Read(p)
	r.rest = (r.rest + count) % r.unit
	if errors.Is(err, io.EOF) && r.rest != 0 {
		return count, files.ErrCutShort
	}
	return count, err
}

// version1Encoding takes the offset of the file's first zero byte, or -1.
func version1Encoding(zero int64) encoding.Encoding {
	switch {
	case zero < 0:
		return charmap.Windows1252
	case zero%2 == 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
}
