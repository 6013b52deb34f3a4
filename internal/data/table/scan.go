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

// A record may have that many fields and bytes.
const (
	mostFields      = 1 << 22
	mostRecordBytes = 1 << 30
)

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
func newScanner(in *input, at int, separator string) scanner {
	lines := &lineFeeder{in: in, at: at, line: bytes.Count(in.between(0, at), newline), separator: []byte(separator)}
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
	r, err := s.lines.beginRecord()
	if err != nil {
		return r, err
	}
	return s.cut(r)
}

// cut completes a record that has only its start.
func (s scanner) cut(r record) (record, error) {
	fields, err := s.fields(&r)
	if errors.Is(err, csv.ErrQuote) {
		return r, quoteError(r)
	}
	r.cells = trimCells(fields)
	r.fields = len(fields)
	return r, err
}

// fields returns those of a record that has only its start, and sets its end.
func (s scanner) fields(r *record) ([]string, error) {
	fields, err := s.read(*r, false)
	if errors.Is(err, csv.ErrBareQuote) { // as in 5" disk, which means what it says
		fields, err = s.read(*r, true)
	}
	s.lines.endRecord(r)
	return fields, err
}

// keepSpaces has fields return every space that a record has.
func (s scanner) keepSpaces() {
	s.reader.TrimLeadingSpace = false
	s.lines.blanks = nil
}

// trimCells removes in place the spaces around each field, and returns those before the empty ones at the end.
func trimCells(fields []string) []string {
	filled := 0
	for i, field := range fields {
		fields[i] = strings.TrimSpace(field)
		if fields[i] != "" {
			filled = i + 1
		}
	}
	return fields[:filled]
}

// mayBeSpace is false for the bytes that are no part of any space.
func mayBeSpace(b byte) bool { return int8(b) <= ' ' }

// newRowScanner returns one that lets go of each record when it is asked for the next.
func newRowScanner(in *input, at int, separator string) scanner {
	s := newScanner(in, at, separator)
	s.lines.forgets = true
	return s
}

// mostCells allows a cell for each byte, as a text has whose rows lack no field.
func (s scanner) mostCells() int { return s.lines.in.end() }

// nextUntaken is next, but it first offers each line, without its \n, and goes on to the one after if that is taken.
func (s scanner) nextUntaken(offer func(number int, line []byte) (bool, error)) (record, error) {
	for {
		r, err := s.lines.beginRecord()
		if err != nil {
			return r, err
		}
		taken, err := offer(r.line, bytes.TrimSuffix(s.lines.rest, newline))
		if err != nil {
			return r, err
		}
		if !taken {
			return s.cut(r)
		}
	}
}

func (s scanner) read(r record, lazyQuotes bool) ([]string, error) {
	s.lines.rewind(r)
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
	in        *input
	separator []byte
	blanks    *regexp.Regexp
	// forgets says that the text above the record that is being read is not needed again.
	forgets bool
	// at is the offset after the last line that was begun, line that line's number, and rest what is left of it.
	at, line int
	rest     []byte
	// These are where the record that is being read starts, and how many separators it has so far.
	start, firstLine, separators int
}

// beginRecord skips empty lines, and begins the line after them. It returns a record that has only its start.
func (f *lineFeeder) beginRecord() (record, error) {
	for {
		if f.forgets {
			f.in.needed = f.at
		}
		r := record{start: f.at, line: f.line + 1}
		f.rewind(r)
		err := f.nextLine()
		if err != nil || f.rest[0] != '\n' {
			return r, err
		}
	}
}

func (f *lineFeeder) rewind(r record) {
	f.at, f.start = r.start, r.start
	f.line, f.firstLine = r.line-1, r.line
	f.separators = 0
	f.rest = nil
}

func (f *lineFeeder) endRecord(r *record) {
	r.raw = f.in.between(r.start, f.at)
	r.lastLine = f.line
}

func (f *lineFeeder) Read(p []byte) (int, error) {
	if len(f.rest) == 0 {
		if err := f.nextLine(); err != nil {
			return 0, err
		}
		if f.blanks != nil && hasBlankAtQuote(f.rest, f.separator[0]) {
			f.rest = f.blanks.ReplaceAll(f.rest, []byte("$1$2$3$4$5$6$7"))
		}
	}
	count := copy(p, f.rest)
	f.rest = f.rest[count:]
	return count, nil
}

func (f *lineFeeder) nextLine() error {
	line, err := f.in.line(f.at)
	if err != nil && errors.Is(err, f.in.err) {
		return err
	}
	f.line++
	if err != nil {
		return f.sizeError(err)
	}
	f.at += len(line)
	f.separators += bytes.Count(line, f.separator)
	if err := f.checkSize(); err != nil {
		return f.sizeError(err)
	}
	f.rest = line
	return nil
}

func (f *lineFeeder) sizeError(err error) error {
	if f.line > f.firstLine {
		return fmt.Errorf("the quote on line %d is still open on line %d: %w", f.firstLine, f.line, err)
	}
	return fmt.Errorf("line %d: %w", f.line, err)
}

func (f *lineFeeder) checkSize() error {
	// The reader copies a record several times while its buffers grow, and keeps a string and two positions for a field.
	const perByte, perField, negligible = 6, 128, 1 << 16
	need := int64(perByte*(f.at-f.start) + perField*f.separators)
	if need > negligible {
		if err := f.in.admit(int64(cap(f.in.window)) + need); err != nil {
			return fmt.Errorf("with %d fields in this row, %w", f.separators+1, err)
		}
	}
	if f.at-f.start > mostRecordBytes {
		return errors.New("the row is longer than 1 GiB; check the file")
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

func wantsMoreRecords(records, fields, bytes int) bool {
	const fewest = 3
	return records < fewest || (records < sampleRecords && fields < sampleFields && bytes < sampleBytes)
}

// sample returns the first records that have a cell, up to any that is malformed.
func (s scanner) sample() (records []record, err error) {
	begin, fields := s.lines.at, 0
	for wantsMoreRecords(len(records), fields, s.lines.at-begin) {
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
