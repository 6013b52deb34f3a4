package source

// The readers of records from JSON, CSV and plain text.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/jsonl"
	"github.com/trainhost/trainhost/internal/job"
)

// readStream gives read the text of a file that should have rows.
func (s *Records) readStream(ctx context.Context, path string, r Request, read func(text *bufio.Reader) error) error {
	file, err := r.openTextFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	stream, err := file.stream()
	if err != nil {
		return err
	}
	s.held += file.held
	defer func() { s.held -= file.held }()
	text := bufio.NewReader(interruptible{ctx: ctx, reader: stream})
	head, err := peekHead(text)
	if err == nil {
		err = files.Diagnose(head)
	}
	if err != nil {
		return err
	}
	return read(text)
}

// objectReader is a reader of package jsonl.
type objectReader interface {
	Next() ([]jsonl.Field, error)
	Line() int
}

func readJSONRecords(ctx context.Context, path string, s *Records, r Request) error {
	r.informOfUnusedKeys(path, "JSON", "separator", "header", "sheet")
	return s.readStream(ctx, path, r, func(text *bufio.Reader) error {
		head, err := text.Peek(text.Size())
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		s.countsItems = bytes.HasPrefix(bytes.TrimSpace(head), []byte("["))
		if s.countsItems {
			return s.addObjects(jsonl.NewArrayReader(text, s.admitReader))
		}
		return s.addObjects(jsonl.NewReader(text, s.admitReader))
	})
}

func (s *Records) addObjects(reader objectReader) error {
	for {
		fields, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.addObject(fields, reader.Line())
		}
		if err != nil {
			return err
		}
	}
}

func (s *Records) addObject(fields []jsonl.Field, line int) error {
	row := len(s.Rows)
	if err := s.addRow(line); err != nil {
		return err
	}
	for _, given := range fields {
		field, err := s.addField(given.Key)
		if err != nil {
			return err
		}
		if field.rows == len(s.Rows) {
			return fmt.Errorf("%s has the key %.60q twice; remove one", s.Place(row), given.Key)
		}
		field.rows = len(s.Rows)
		if err := s.set(row, field, Value{Text: given.Value, Kind: given.Kind}); err != nil {
			return err
		}
	}
	return nil
}

func readCSVRecords(ctx context.Context, path string, s *Records, r Request) error {
	r.informOfUnusedKeys(path, "a table of text", "sheet")
	options := table.Options{Table: r.Config.Table, Admit: s.admitReader, Inform: r.About(path)}
	read := func(ignoresQuotes bool) error {
		return s.readStream(ctx, path, r, func(text *bufio.Reader) error {
			rows, err := table.NewExactRows(text, options, ignoresQuotes)
			if err != nil {
				return err
			}
			s.guessedHeader = options.Header == nil
			return s.addTable(rows, r.Predicts)
		})
	}
	err := read(false)
	if _, mayBe := errors.AsType[table.MayBeUnquotedError](err); !mayBe {
		return err
	}
	// Many programs write a TSV file's texts as they are, also those that start with a quote.
	*s = Records{byName: map[string]*Field{}, admit: s.admit, scratch: s.scratch}
	options.Separator = "\t"
	if read(true) != nil {
		return err
	}
	options.Inform("its quotes do not enclose fields, so they are part of the texts")
	return nil
}

func (s *Records) addTable(rows *table.ExactRows, keepsBlankRows bool) error {
	for i, name := range rows.Names {
		name = cmp.Or(name, "Unnamed: "+strconv.Itoa(i)) // as pandas calls its index
		if s.byName[name] != nil {
			return fmt.Errorf("its header has the name %.60q twice; rename one, or set data.header: false if that line is a row", name)
		}
		if _, err := s.addField(name); err != nil {
			return err
		}
	}
	for {
		cells, line, err := rows.Next()
		switch {
		case errors.Is(err, io.EOF):
			s.dropLastBlankRows()
			return nil
		case err != nil:
			return err
		case len(cells) == 0 && !keepsBlankRows:
			continue
		}
		if err := s.addRow(line); err != nil {
			return err
		}
		for i, cell := range cells {
			if cell == "" {
				continue
			}
			if err := s.set(len(s.Rows)-1, s.Fields[i], Value{Text: cell, Kind: jsonl.String}); err != nil {
				return err
			}
		}
	}
}

// CheckHeader refuses a table whose header may be its first row: a name is a sentence, or a value that its column often has.
func (s *Records) CheckHeader() error {
	const mostWords, rareShare = 4, 50
	if !s.guessedHeader {
		return nil
	}
	counts := map[*Field]int{}
	for _, row := range s.Rows {
		for _, cell := range row.cells {
			if cell.Text == cell.field.Name || (cell.isParked && row.holds(cell.field, cell.field.Name)) {
				counts[cell.field]++
			}
		}
	}
	for _, field := range s.Fields {
		same := counts[field]
		if len(strings.Fields(field.Name)) > mostWords || (same > 0 && same*rareShare >= len(s.Rows)) {
			return fmt.Errorf("its first line has %.40q, so it may be a row and no header; "+
				"set data.header to false if it is, and else to true", field.Name)
		}
	}
	return nil
}

// readTextRecords goes by data.sample_by, which it takes for a document if it is not set.
func readTextRecords(ctx context.Context, path string, s *Records, r Request) error {
	file, err := r.openTextFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.measure()
	if err != nil {
		return err
	}
	field, err := s.addField("text")
	if err != nil {
		return err
	}
	s.SampleBy = cmp.Or(r.Config.TextRows.SampleBy, job.ByDocument)
	defer s.dropLastBlankRows()
	linesAbove := 0
	addSamples := func(content []byte) error {
		// The rows get copies.
		if err := s.admitReader(file.held + int64(len(content))); err != nil {
			return err
		}
		text := unsafe.String(unsafe.SliceData(content), len(content))
		defer func() { linesAbove += strings.Count(text, "\n") }()
		return eachSample(text, s.SampleBy, func(sample string, line int) error {
			isBlank := strings.TrimSpace(sample) == ""
			if isBlank && !r.Predicts {
				return nil
			}
			if err := cmp.Or(ctx.Err(), s.addRow(linesAbove+line)); err != nil || isBlank {
				return err
			}
			return s.set(len(s.Rows)-1, field, Value{Text: sample, Kind: jsonl.String})
		})
	}
	if !r.Ranks.IsWorthDividing(size) {
		content, err := file.readMeasured(size)
		if err != nil {
			return err
		}
		return addSamples(content)
	}
	stream, err := file.stream()
	if err != nil {
		return err
	}
	stream = interruptible{ctx: ctx, reader: stream}
	if s.SampleBy == job.ByDocument {
		return s.parkDocument(stream, field)
	}
	return eachPiece(stream, func(block []byte) int { return endOfSamples(block, s.SampleBy) }, addSamples)
}

// endOfSamples returns the length of a block's whole lines, or of its whole paragraphs and the blank line after them.
func endOfSamples(block []byte, by string) int {
	end := bytes.LastIndexByte(block, '\n') + 1
	for by != job.ByLine && end > 0 {
		start := bytes.LastIndexByte(block[:end-1], '\n') + 1
		if len(bytes.TrimSpace(block[start:end])) == 0 {
			break
		}
		end = start
	}
	return end
}

// parkDocument makes one row of a text, unless that is blank, without holding it.
func (s *Records) parkDocument(text io.Reader, field *Field) error {
	whole := s.park("") // the pieces follow it
	err := eachPiece(text, func(block []byte) int { return len(block) }, func(block []byte) error {
		piece := unsafe.String(unsafe.SliceData(block), len(block))
		if field.Values == 0 {
			field.count(Value{Text: piece, Kind: jsonl.String})
		}
		s.addToChecksum(0, piece)
		whole.length += s.park(piece).length
		return s.scratch.Err()
	})
	if err != nil || field.Values == 0 {
		return err
	}
	if err := s.addRow(1); err != nil {
		return err
	}
	return s.addCell(0, field, Value{Text: whole.String(), Kind: jsonl.String, isParked: true})
}

// eachSample visits the whole text, its lines or its paragraphs. Only the first keeps the line break at its end.
func eachSample(text, by string, visit func(sample string, line int) error) error {
	if by == job.ByDocument {
		return visit(text, 1)
	}
	// The paragraph so far is text[start:end], and begins on the line first, which is 0 between two.
	var start, end, first, number int
	finish := func() error {
		if first == 0 {
			return nil
		}
		line := first
		first = 0
		return visit(strings.TrimSuffix(text[start:end], "\n"), line)
	}
	for line := range strings.Lines(text) {
		number++
		var err error
		switch {
		case by == job.ByLine:
			err = visit(strings.TrimSuffix(line, "\n"), number)
		case strings.TrimSpace(line) == "":
			err = finish()
		case first == 0:
			start = end
			first = number
		}
		if err != nil {
			return err
		}
		end += len(line)
	}
	return finish()
}
