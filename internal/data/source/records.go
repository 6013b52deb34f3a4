package source

// Records are the rows of a source for a tokenizer. A table trims its cells, and takes some for numbers or gaps.
// A record has each value exactly as it was saved, and may have nested ones.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/jsonl"
	"github.com/trainhost/trainhost/internal/format/parquet"
	"github.com/trainhost/trainhost/internal/job"
)

// Records is the rows of a source, of which there is at least one.
type Records struct {
	// Fields are in the order in which they turned up.
	Fields []*Field
	Rows   []Record
	// SampleBy is set for a text file, which has the one field "text".
	SampleBy string

	byName map[string]*Field
	// countsItems says that the rows are the items of a JSON array, which may all be on one line.
	countsItems bool
	// guessedHeader says that the first line of a table was taken for its header, which the user has not said.
	guessedHeader bool
	// parts are the files of a folder.
	parts []recordPart
	// held is the memory of the rows, and reading what their reader takes besides.
	held    int64
	reading atomic.Int64
	admit   func(bytes int64) error
	// scratch is where ranks park long values, and parkedBytes is how much is there.
	scratch     *share.Scratch
	parkedBytes int64
	// checksum covers all values, if there is a scratch.
	checksum uint32
}

// recordPart is a file whose rows start at first.
type recordPart struct {
	path  string
	first int
}

// Field is a key of a JSON object, or a column.
type Field struct {
	Name string
	// Values counts those that are not empty. Of these, Words are strings other than numbers, and Phrases are several words.
	Values, Words, Phrases int
	// Lists counts the values that are JSON arrays.
	Lists int
	// Unreadable is set if the values are of a type that cannot be read. It follows the field's name in a sentence.
	Unreadable error

	// rows is how many the source had when the field last got a value.
	rows int
	// scratch is that of the source.
	scratch *share.Scratch
}

// Record is a row. It is blank if it has no cells.
type Record struct {
	cells []recordCell
	line  int
}

type recordCell struct {
	field *Field
	Value
}

// Value is a string's content, or the JSON text of anything else. The zero Value is null.
type Value struct {
	Text string
	Kind jsonl.Kind
	// isParked is set only within a cell, whose Text is then a parkedText.
	isParked bool
}

// Value returns that of a field, which may be nil.
func (r Record) Value(field *Field) Value {
	value := r.cell(field)
	if value.isParked {
		return Value{Text: r.Slice(field, 0, r.Len(field)), Kind: value.Kind}
	}
	return value
}

func (r Record) cell(field *Field) Value {
	for _, c := range r.cells {
		if c.field == field {
			return c.Value
		}
	}
	return Value{}
}

// recordReaders holds the reader for each ending of a file's name, but for .gz.
var recordReaders = map[string]func(ctx context.Context, path string, into *Records, r Request) error{
	".jsonl": readJSONRecords, ".ndjson": readJSONRecords, ".json": readJSONRecords,
	".csv": readCSVRecords, ".tsv": readCSVRecords,
	".txt": readTextRecords, ".text": readTextRecords, ".md": readTextRecords,
	".parquet": readParquetRecords,
}

var errNoRecords = errors.New("a pretrained model reads its rows from a .jsonl, .json, .csv, .tsv, .parquet or .txt file, " +
	"or a folder of Parquet files; save them as one of those")

// OpenRecords reads all fields of a source. Blank rows are kept only if the request predicts.
func OpenRecords(ctx context.Context, from job.Source, r Request) (*Records, error) {
	records := &Records{byName: map[string]*Field{}, admit: r.admitUnpacked, scratch: r.Ranks.Scratch()}
	err := records.read(ctx, from, r)
	records.reading.Store(0)
	if err == nil && len(records.Rows) == 0 {
		err = errors.New("it has no rows")
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w", from, files.Cause(err))
	}
	return records, nil
}

func (s *Records) read(ctx context.Context, from job.Source, r Request) error {
	if from.Name != "" {
		return errNoRecords
	}
	info, err := os.Stat(from.Path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return readParquetFolder(ctx, from.Path, s, r)
	}
	name := strings.TrimSuffix(strings.ToLower(from.Path), ".gz")
	for ending, read := range recordReaders {
		if strings.HasSuffix(name, ending) {
			return read(ctx, from.Path, s, r)
		}
	}
	if info.Mode().IsRegular() {
		head, _ := files.ReadBounded(from.Path, 64)
		if parquet.MayBeParquet(head) {
			return readParquetRecords(ctx, from.Path, s, r)
		}
	}
	return errNoRecords
}

// Bytes returns the memory that the rows take.
func (s *Records) Bytes() int64 { return s.held }

// Admit refuses that much memory beside the rows' own. Any goroutine may call it.
func (s *Records) Admit(bytes int64) error { return s.admit(s.held + bytes) }

func (s *Records) hold(bytes int64) error {
	s.held += bytes
	return s.Admit(s.reading.Load())
}

func (s *Records) admitReader(bytes int64) error {
	s.reading.Store(bytes)
	return s.Admit(bytes)
}

// Field returns the field of that name, in any spelling if none has this one, or nil.
func (s *Records) Field(name string) *Field {
	if field := s.byName[name]; field != nil {
		return field
	}
	key := vocabulary.Key(name)
	at := slices.IndexFunc(s.Fields, func(f *Field) bool { return vocabulary.Key(f.Name) == key })
	if at < 0 {
		return nil
	}
	return s.Fields[at]
}

// Place says where a row is, for a message.
func (s *Records) Place(row int) string {
	line := s.Rows[row].line
	switch {
	case s.countsItems:
		return fmt.Sprintf("item %d (line %d)", row+1, line)
	case line > 0:
		return fmt.Sprintf("line %d", line)
	}
	for _, part := range slices.Backward(s.parts) {
		if part.first <= row {
			return fmt.Sprintf("row %d (counted from 0) of %s", row-part.first, part.path)
		}
	}
	return fmt.Sprintf("row %d (counted from 0)", row)
}

// Written returns a field's values for a copy in another file. It keeps the rows in memory.
func (s *Records) Written(field *Field) table.Written {
	return table.Written{Name: field.Name, At: func(row int) string { return s.Rows[row].Value(field).Text }}
}

// addField returns the field that has exactly that name, which may be a new one.
func (s *Records) addField(name string) (*Field, error) {
	if field := s.byName[name]; field != nil {
		return field, nil
	}
	if err := s.hold(vocabulary.Bytes(name)); err != nil {
		return nil, err
	}
	field := &Field{Name: strings.Clone(name), scratch: s.scratch}
	s.Fields = append(s.Fields, field)
	s.byName[field.Name] = field
	return field, nil
}

// addRow takes line 0 for a file without lines.
func (s *Records) addRow(line int) error {
	const bytesPerRecord = 2 * int64(unsafe.Sizeof(Record{})) // in a list that grows
	if len(s.Rows) == math.MaxInt32 {
		return fmt.Errorf("it has over %d rows; split it", math.MaxInt32)
	}
	if err := s.hold(bytesPerRecord); err != nil {
		return err
	}
	s.Rows = append(s.Rows, Record{line: line})
	return nil
}

// set gives a row a copy of a value that it does not have yet.
func (s *Records) set(row int, field *Field, value Value) error {
	if value.Kind == jsonl.Null || (value.Kind == jsonl.Number && value.Text == "NaN") {
		return nil
	}
	field.count(value)
	s.addToChecksum(row, value.Text)
	if len(value.Text) > longestUnparked && s.scratch.Takes(len(value.Text)) {
		value.Text, value.isParked = s.park(value.Text).String(), true
	}
	return s.addCell(row, field, value)
}

func (s *Records) addCell(row int, field *Field, value Value) error {
	const bytesPerCell = 2 * int64(unsafe.Sizeof(recordCell{}))
	if err := cmp.Or(s.scratch.Err(), s.hold(bytesPerCell+int64(len(value.Text)))); err != nil {
		return err
	}
	value.Text = strings.Clone(value.Text)
	s.Rows[row].cells = append(s.Rows[row].cells, recordCell{field: field, Value: value})
	return nil
}

func (f *Field) count(value Value) {
	text := strings.TrimSpace(value.Text)
	if text == "" {
		return
	}
	f.Values++
	if value.Kind == jsonl.Nested && text[0] == '[' {
		f.Lists++
	}
	if value.Kind != jsonl.String || isNumeral(text) {
		return
	}
	f.Words++
	const longestWord = 40 // in bytes, for the scripts that have no spaces
	if strings.Contains(text, " ") || len(text) > longestWord {
		f.Phrases++
	}
}

func isNumeral(text string) bool {
	const longest = 40
	if len(text) > longest {
		return false
	}
	_, err := strconv.ParseFloat(text, 64)
	return err == nil
}

// dropLastBlankRows removes those at the end, which editors and spreadsheets add.
func (s *Records) dropLastBlankRows() {
	for len(s.Rows) > 0 && s.Rows[len(s.Rows)-1].cells == nil {
		s.Rows = s.Rows[:len(s.Rows)-1]
	}
}
