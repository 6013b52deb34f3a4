package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// mostFields is the most that a record may have.
const mostFields = 1 << 22

// record is a line, or several if a quoted field has line breaks.
type record struct {
	// cells lacks the spaces around each field, and the empty fields at the end, which fields counts too.
	cells  []string
	fields int
	// raw is the record as the text has it, from line to lastLine. start is its offset.
	raw                   []byte
	start, line, lastLine int
}

func (r record) isComment() bool { return strings.HasPrefix(r.cells[0], "#") }

// scanner cuts text into records with encoding/csv.
type scanner struct {
	lines  *lineFeeder
	reader *csv.Reader
}

// newScanner starts at an offset. The separator is one character, and a space stands for any run of them.
func newScanner(text []byte, at int, separator string, admit func(bytes int64) error) scanner {
	lines := &lineFeeder{text: text, at: at, line: bytes.Count(text[:at], newline), separator: []byte(separator), admit: admit}
	lines.blanks = blanksAtQuotes(separator)
	reader := csv.NewReader(lines)
	reader.Comma, _ = utf8.DecodeRuneInString(separator)
	reader.TrimLeadingSpace = separator != "\t" // it would take empty fields for spaces
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	return scanner{lines: lines, reader: reader}
}

var newline = []byte("\n")

// next returns the next record that is not an empty line, or io.EOF. Its slice of cells is valid until the next call.
func (s scanner) next() (record, error) {
	for bytes.HasPrefix(s.lines.text[s.lines.at:], newline) {
		s.lines.at++
		s.lines.line++
	}
	r := record{start: s.lines.at, line: s.lines.line + 1}
	fields, err := s.read(r, false)
	if errors.Is(err, csv.ErrBareQuote) { // as in 5" disk, which means what it says
		fields, err = s.read(r, true)
	}
	r.raw, r.lastLine = s.lines.text[r.start:s.lines.at], s.lines.line
	if errors.Is(err, csv.ErrQuote) {
		return r, quoteError(r)
	}
	if err != nil {
		return r, err
	}
	for i, field := range fields {
		fields[i] = strings.TrimSpace(field)
		if fields[i] != "" {
			r.cells = fields[:i+1]
		}
	}
	r.fields = len(fields)
	return r, nil
}

func (s scanner) read(r record, lazyQuotes bool) ([]string, error) {
	s.lines.at, s.lines.line = r.start, r.line-1
	s.lines.record = r
	s.lines.separators = 0
	s.reader.LazyQuotes = lazyQuotes
	return s.reader.Read()
}

func quoteError(r record) error {
	where := ""
	if r.lastLine > r.line {
		where = fmt.Sprintf(", and runs on to line %d", r.lastLine)
	}
	return fmt.Errorf(`line %d: a quoted field does not end where it should%s; close it with a quote, and write a quote inside it as ""`,
		r.line, where)
}

// lineFeeder hands the CSV reader one line at a time. So the reader never looks ahead, and a record that it
// would need too much memory for is refused before it has it.
type lineFeeder struct {
	text      []byte
	separator []byte
	blanks    *regexp.Regexp
	admit     func(bytes int64) error
	// at is the offset after the last line that was begun, line that line's number, and rest what is left of it.
	at, line int
	rest     []byte
	// record is where the record that is being read starts, and separators is how many it has so far.
	record     record
	separators int
}

func (f *lineFeeder) Read(p []byte) (int, error) {
	if len(f.rest) == 0 {
		if err := f.nextLine(); err != nil {
			return 0, err
		}
	}
	count := copy(p, f.rest)
	f.rest = f.rest[count:]
	return count, nil
}

func (f *lineFeeder) nextLine() error {
	line := f.text[f.at:]
	if len(line) == 0 {
		return io.EOF
	}
	if end := bytes.IndexByte(line, '\n'); end >= 0 {
		line = line[:end+1]
	}
	f.at += len(line)
	f.line++
	f.separators += bytes.Count(line, f.separator)
	if err := f.checkSize(); err != nil && f.line > f.record.line {
		return fmt.Errorf("the quote on line %d is still open on line %d: %w", f.record.line, f.line, err)
	} else if err != nil {
		return fmt.Errorf("line %d: %w", f.line, err)
	}
	if hasBlankAtQuote(line, f.separator[0]) {
		line = f.blanks.ReplaceAll(line, []byte("$1$2$3$4$5$6$7"))
	}
	f.rest = line
	return nil
}

func (f *lineFeeder) checkSize() error {
	// The reader copies a record several times while its buffers grow, and keeps a string and two positions for a field.
	const perByte, perField, negligible = 6, 128, 1 << 16
	if need := int64(perByte*(f.at-f.record.start) + perField*f.separators); need > negligible {
		if err := f.admit(need); err != nil {
			return fmt.Errorf("with %d fields in this row, %w", f.separators+1, err)
		}
	}
	if f.separators >= mostFields {
		return fmt.Errorf("the row has %d fields, and may have %d; check the file, or save the data as .safetensors",
			f.separators+1, mostFields)
	}
	return nil
}

// blanksAtQuotes matches the blanks between a quoted field and its separators that encoding/csv does not take.
// Its groups are what stays.
func blanksAtQuotes(separator string) *regexp.Regexp {
	switch separator {
	case "\t":
		return regexp.MustCompile(`(") *(\t) *(")|(") +(\t|\n|$)|(^|\t) +(")`)
	case " ":
		return regexp.MustCompile(`(")\t+( |\n|$)`)
	}
	return regexp.MustCompile(`(")[ \t]+(` + regexp.QuoteMeta(separator) + `|\n|$)`)
}

func hasBlankAtQuote(line []byte, separator byte) bool {
	switch {
	case bytes.IndexByte(line, '"') < 0:
		return false
	case separator == '\t':
		return bytes.Contains(line, []byte(`" `)) || bytes.Contains(line, []byte(` "`))
	}
	return bytes.Contains(line, []byte("\"\t")) || (separator != ' ' && bytes.Contains(line, []byte(`" `)))
}

// The first records decide the separator and the header. Of a wide table there are fewer.
const (
	sampleRecords = 500
	sampleFields  = 1 << 19
	sampleBytes   = 8 << 20
)

// sample returns the first records that have a cell, up to any that is malformed.
func (s scanner) sample() (records []record, err error) {
	const fewest = 3
	begin, fields := s.lines.at, 0
	for len(records) < fewest || (len(records) < sampleRecords && fields < sampleFields && s.lines.at-begin < sampleBytes) {
		r, err := s.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return records, err
		}
		if len(r.cells) > 0 {
			r.cells = slices.Clone(r.cells)
			records = append(records, r)
			fields += len(r.cells)
		}
	}
	return records, nil
}

// commonest returns the size that most records have, the larger of two that tie, and how many have it.
func commonest(records []record, size func(record) int) (best, count int) {
	counts := map[int]int{}
	for _, r := range records {
		n := size(r)
		if counts[n]++; counts[n] > count || (counts[n] == count && n > best) {
			best, count = n, counts[n]
		}
	}
	return best, count
}

func fieldCount(r record) int { return r.fields }
func cellCount(r record) int  { return len(r.cells) }
