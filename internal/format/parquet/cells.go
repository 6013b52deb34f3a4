package parquet

// A value becomes the cell that pandas would write for it in a CSV file, so that both files are the same table.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"
)

// Read adds a cell for each row of c to cells. After an UnreadableError the column may have fewer.
func (f *File) Read(ctx context.Context, c *Column, cells Cells) error {
	err := f.read(ctx, &converter{Column: c, file: f, cells: cells})
	if _, ok := errors.AsType[*damagedError](err); ok {
		return fmt.Errorf("column %.60q: %w", c.Name, err)
	}
	return err
}

func (f *File) read(ctx context.Context, c *converter) (err error) {
	switch c.kind {
	case kindUnreadable:
		return c.unreadable
	case kindNull, kindRowNumbers:
		return c.addUnstored()
	case kindLocalTimestamp:
		if c.hasOnlyDays, err = f.hasOnlyMidnights(ctx, c.Column); err != nil {
			return err
		}
	}
	return f.eachPage(ctx, c.Column, c.addPage)
}

// converter turns the values of one column into cells.
type converter struct {
	*Column
	file  *File
	cells Cells
	// hasOnlyDays says that timestamps are written as dates.
	hasOnlyDays bool
	text        []byte
	// dictionary is the last that cells has been told of, and hasLongTexts says that it has such.
	dictionary   *values
	hasLongTexts bool
}

func (c *converter) addUnstored() error {
	for row := int64(0); row < c.file.Rows && c.cells.Err() == nil; row++ {
		if c.kind == kindRowNumbers {
			c.cells.Integer(c.rowNumbers.Start + row*c.rowNumbers.Step)
		} else {
			c.cells.Gap()
		}
	}
	return c.cells.Err()
}

func (c *converter) add(value []byte) error {
	switch c.kind {
	case kindBool:
		c.cells.Text([...]string{"False", "True"}[value[0]])
	case kindSigned:
		c.cells.Integer(signed(value))
	case kindUnsigned:
		c.addUnsigned(value)
	case kindDecimal:
		return c.addDecimal(value)
	case kindText:
		return c.addString(value)
	case kindBytes:
		return errBytes
	case kindUUID:
		c.addText(fmt.Appendf(c.text[:0], "%x-%x-%x-%x-%x", value[:4], value[4:6], value[6:8], value[8:10], value[10:]))
	default:
		c.addText(c.timeOf(value).AppendFormat(c.text[:0], c.timeLayout()))
	}
	return nil
}

// addText keeps the text's memory for the next value.
func (c *converter) addText(text []byte) {
	c.text = text
	c.cells.Text(view(text))
}

func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// isLong reports whether a text counts toward the allowance. For short ones, the memory limit bounds the time too.
func isLong(text []byte) bool { return len(text) > 256 }

func (c *converter) addString(value []byte) error {
	if isLong(value) {
		if err := c.file.allowance.Spend(len(value)); err != nil {
			return err
		}
	}
	if !utf8.Valid(value) {
		return &UnreadableError{Holds: "strings that are not UTF-8", WayOut: "convert them"}
	}
	c.cells.Text(view(value))
	return nil
}

// signed reads an integer of 4 or 8 bytes.
func signed(value []byte) int64 {
	if len(value) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(value)))
	}
	return int64(binary.LittleEndian.Uint64(value))
}

func (c *converter) addUnsigned(value []byte) {
	number := signed(value)
	switch {
	case len(value) == 4:
		c.cells.Integer(int64(uint32(number)))
	case number >= 0:
		c.cells.Integer(number)
	default:
		c.addText(strconv.AppendUint(c.text[:0], uint64(number), 10))
	}
}

const secondsPerDay = 24 * 60 * 60

// timeOf returns a date or a timestamp in UTC, or a time of day on the first day of 1970.
func (c *Column) timeOf(value []byte) time.Time {
	switch {
	case c.physical == format.Int96: // the nanoseconds of the day, and a Julian day
		const julianDayOf1970 = 2440588
		return time.Unix((signed(value[8:])-julianDayOf1970)*secondsPerDay, signed(value[:8])).UTC()
	case c.kind == kindDate:
		return time.Unix(signed(value)*secondsPerDay, 0).UTC()
	}
	ticks, perSecond := signed(value), int64(time.Second/c.unit)
	return time.Unix(ticks/perSecond, ticks%perSecond*int64(c.unit)).UTC()
}

func (c *converter) timeLayout() string {
	switch {
	case c.kind == kindDate || c.hasOnlyDays:
		return time.DateOnly
	case c.kind == kindTime:
		return "15:04:05.999999999"
	case c.kind == kindInstant:
		return "2006-01-02 15:04:05.999999999-07:00"
	}
	return "2006-01-02 15:04:05.999999999"
}

// hasOnlyMidnights reports whether a column of timestamps holds dates, for which pandas has no type of their own.
func (f *File) hasOnlyMidnights(ctx context.Context, c *Column) (bool, error) {
	err := f.eachPage(ctx, c, func(_ []int32, page values) error {
		for i := range page.count {
			at := c.timeOf(page.at(i))
			if at.Unix()%secondsPerDay != 0 || at.Nanosecond() != 0 {
				return errStop
			}
		}
		return nil
	})
	if errors.Is(err, errStop) {
		return false, nil
	}
	return true, err
}
