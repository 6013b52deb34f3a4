package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/jsonl"
)

func openJSONLines(ctx context.Context, path string, r Request) (Contents, error) {
	r.informOfUnusedKeys(path, "JSON Lines", "separator", "header", "sheet")
	options, limit := r.shareLimit(path)
	text, err := r.streamText(path)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	defer text.Close()
	objects := &objectTable{builder: table.NewBuilder(nil, options), columns: map[string]*objectColumn{}, limit: limit}
	if r.Trained != nil && r.Trained.Table != nil {
		objects.dates = dateNames(r.Trained.Table)
	}
	t, err := objects.read(bufio.NewReader(interruptible{ctx: ctx, reader: text}))
	if err == nil && r.Trained == nil {
		objects.informOfUnixTimes(options.Inform)
	}
	return limit.finish(path, t, err)
}

// objectTable makes a row of each object, and a column of each key.
type objectTable struct {
	builder *table.Builder
	limit   *sharedLimit
	columns map[string]*objectColumn
	// listed has the columns in the order in which their keys turned up, and first that of the last line's first key.
	listed []*objectColumn
	first  *objectColumn
	order  keyOrder
	// dates has the keys, by vocabulary.Key, that a trained model takes as dates.
	dates        map[string]bool
	rows, values int
}

type objectColumn struct {
	key   string
	index int
	// next is the column whose key followed this one's the last time, and so most likely does again.
	next *objectColumn
	// isDate says that the model takes the column as dates, and hasUnixTimes that it has had one in milliseconds.
	isDate, hasUnixTimes bool
	// hasOthers says that it has had a value which is not such a number.
	hasOthers bool
	isNested  bool
}

func (o *objectTable) read(text *bufio.Reader) (*table.Table, error) {
	head, err := peekHead(text)
	if err == nil {
		err = files.Diagnose(head)
	}
	if err != nil {
		return nil, err
	}
	reader := jsonl.NewReader(text, o.limit.admitReader)
	for {
		fields, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = o.addRow(fields, reader.Line())
		}
		if err != nil {
			return nil, err
		}
	}
	if o.rows == 1 && len(o.listed) > 1 && o.areAllNested() {
		return nil, errors.New(`this is one JSON object, whose values are nested; write an object for each row on a line of its own, ` +
			`as pandas does with to_json(orient="records", lines=True)`)
	}
	o.builder.Reorder(o.order.sorted(len(o.listed)))
	return o.builder.Table()
}

func (o *objectTable) areAllNested() bool {
	for _, c := range o.listed {
		if !c.isNested {
			return false
		}
	}
	return true
}

func (o *objectTable) addRow(fields []jsonl.Field, line int) error {
	o.builder.Line(line)
	var previous *objectColumn
	for _, field := range fields {
		c, err := o.find(field.Key, previous)
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		for o.builder.Len(c.index) < o.rows && o.builder.Err() == nil {
			o.builder.Gap(c.index)
		}
		if o.builder.Len(c.index) > o.rows {
			return fmt.Errorf("line %d has the key %.60q twice; remove one", line, field.Key)
		}
		o.addValue(c, field, line)
		previous = c
	}
	o.rows++
	o.values += len(fields)
	// Each new key adds a gap to every row, so a small file could keep this busy for hours.
	const fewCells, mostCellsPerValue = 1 << 24, 1000
	if o.rows*len(o.listed) > fewCells+mostCellsPerValue*o.values {
		return fmt.Errorf("the first %d lines have %d different keys, and each has few of them; give every line the same keys",
			line, len(o.listed))
	}
	return o.builder.Err()
}

// find returns the column of a key that follows the previous one's, which is nil at the start of a line.
func (o *objectTable) find(key string, previous *objectColumn) (*objectColumn, error) {
	expected := &o.first
	if previous != nil {
		expected = &previous.next
	}
	if *expected != nil && (*expected).key == key {
		return *expected, nil
	}
	c := o.columns[key]
	if c == nil {
		c = &objectColumn{key: strings.Clone(key), isDate: o.dates[vocabulary.Key(key)]}
		c.index = o.builder.AddColumn(c.key)
		o.columns[c.key] = c
		o.listed = append(o.listed, c)
	}
	*expected = c
	if previous != nil {
		o.order.add(previous.index, c.index)
	}
	return c, o.builder.Err()
}

// addValue gives the cell that pandas would write in a CSV file. A number keeps its spelling, and so all its digits.
func (o *objectTable) addValue(c *objectColumn, field jsonl.Field, line int) {
	cell := field.Value
	switch {
	case field.Kind == jsonl.Null, field.Kind == jsonl.Number && cell == "NaN":
		o.builder.Gap(c.index)
		return
	case field.Kind == jsonl.Nested:
		if !c.isNested {
			why := fmt.Errorf("holds nested values, which cannot be read, as on line %d; give each of its parts a key", line)
			o.builder.Unreadable(c.index, why)
		}
		c.isNested = true
		cell = unreadableCell
	case field.Kind == jsonl.Bool && cell == "true":
		cell = "True"
	case field.Kind == jsonl.Bool:
		cell = "False"
	case field.Kind == jsonl.Number && (c.isDate || !c.hasOthers):
		o.builder.Numeral(c.index, c.readUnixTime(cell))
		return
	case field.Kind == jsonl.Number:
		o.builder.Numeral(c.index, cell)
		return
	}
	c.hasOthers = true
	o.builder.Text(c.index, cell)
}

// readUnixTime returns the date of a number where the model takes one: pandas writes dates as milliseconds since 1970
// unless it is told otherwise. A number that is small enough to be seconds counts only below one that is not.
func (c *objectColumn) readUnixTime(number string) string {
	const leastMilliseconds, mostMilliseconds = 1e10, 1e13 // from April 1970 to the year 2286
	milliseconds, err := strconv.ParseInt(number, 10, 64)
	size := max(milliseconds, -milliseconds)
	if err != nil || size >= mostMilliseconds || (size < leastMilliseconds && !c.hasUnixTimes) {
		c.hasOthers = true
		return number
	}
	c.hasUnixTimes = true
	if c.isDate {
		return time.UnixMilli(milliseconds).UTC().Format("2006-01-02 15:04:05.999")
	}
	c.hasOthers = milliseconds%1000 != 0 // most long ids and amounts are not round
	return number
}

// informOfUnixTimes is for a new model, where nothing says that such numbers are dates.
func (o *objectTable) informOfUnixTimes(inform table.Inform) {
	for _, c := range o.listed {
		if c.hasUnixTimes && !c.hasOthers {
			inform(`column %.60q is read as numbers; if it holds dates, write them as text, as pandas does with date_format="iso"`, c.key)
		}
	}
}

func dateNames(schema *table.Schema) map[string]bool {
	names := map[string]bool{}
	for _, c := range schema.Inputs {
		if c.Kind == table.Date {
			names[vocabulary.Key(c.Name)] = true
		}
	}
	return names
}
