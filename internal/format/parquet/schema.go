package parquet

import (
	"fmt"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

// Column is a column of a file. A nested one is a single column, whatever it has inside.
type Column struct {
	Name string

	// leaf is the column's place among the chunks of a row group.
	leaf       int
	physical   format.Type
	isOptional bool
	// width is the bytes of a value, or 0 if that varies. A bool is given one.
	width int

	kind kind
	// unit is that of a time, and scale the number of a decimal's digits that follow the point.
	unit  time.Duration
	scale int
	// unreadable is set for kindUnreadable, and rowNumbers for kindRowNumbers.
	unreadable *UnreadableError
	rowNumbers rangeIndex
	// schema is the column's part of the file's. highest is set for a leaf of a nested column, while that is read.
	schema  []format.SchemaElement
	highest levelPair
}

// kind is what a column's values mean.
type kind int

const (
	kindUnreadable kind = iota
	kindNull
	kindBool
	kindSigned
	kindUnsigned
	kindFloat
	kindDecimal
	kindText
	// A column of bytes is unreadable too, unless all are null: fastparquet stores an empty column so.
	kindBytes
	kindUUID
	kindDate
	kindTime
	// A local timestamp has no time zone, and an instant is in UTC.
	kindLocalTimestamp
	kindInstant
	kindRowNumbers
)

// listColumns returns the children of the schema's root, and the number of leaves in the whole tree.
// The schema lists the tree depth first.
func listColumns(schema []format.SchemaElement) (columns []*Column, leaves int, err error) {
	if len(schema) == 0 {
		return nil, 0, damaged("it has no schema")
	}
	below := 0 // the elements that the last column is known to have yet
	first := 0 // its place in the schema
	for i, element := range schema[1:] {
		if below == 0 {
			columns = append(columns, describe(element, leaves))
			first = i + 1
		} else {
			below--
		}
		columns[len(columns)-1].schema = schema[first : i+2]
		below += int(max(element.NumChildren.V, 0))
		if isLeaf(element) {
			leaves++
		}
	}
	if below != 0 || len(columns) != int(schema[0].NumChildren.V) {
		return nil, 0, damaged("its schema is no tree")
	}
	return columns, leaves, nil
}

func isLeaf(element format.SchemaElement) bool {
	return element.Type.Valid && element.NumChildren.V <= 0
}

var physicalWidths = map[format.Type]int{
	format.Boolean: 1, format.Int32: 4, format.Int64: 8, format.Int96: 12, format.Float: 4, format.Double: 8,
}

var (
	errBytes  = &UnreadableError{Holds: "bytes", WayOut: "store it as numbers or strings"}
	errNested = &UnreadableError{Holds: "nested values", WayOut: "give each of its parts a column"}
)

func describe(element format.SchemaElement, leaf int) *Column {
	c := &Column{
		Name: strings.ToValidUTF8(element.Name, "\ufffd"), leaf: leaf, physical: element.Type.V,
		isOptional: element.RepetitionType.V == format.Optional, width: physicalWidths[element.Type.V],
	}
	if c.physical == format.FixedLenByteArray {
		c.width = int(element.TypeLength.V)
	}
	logical := logicalType(element)
	_, isJSON := logical.(*format.JsonType)
	if !isLeaf(element) || element.RepetitionType.V == format.Repeated || isJSON {
		c.unreadable = errNested
		return c
	}
	c.kind = c.kindOf(logical)
	if c.kind != kindUnreadable {
		return c
	}
	c.unreadable = errBytes
	if logical != nil {
		c.unreadable = &UnreadableError{Holds: fmt.Sprintf("values of the type %.60q", logical), WayOut: errBytes.WayOut}
	}
	return c
}

// kindOf also sets the unit or the scale. A logical type that does not suit the physical one is unreadable.
func (c *Column) kindOf(logical format.LogicalTypeValue) kind {
	isInteger := c.physical == format.Int32 || c.physical == format.Int64
	isBytes := c.physical == format.ByteArray
	isFixed := c.physical == format.FixedLenByteArray
	suits := func(condition bool, k kind) kind {
		if condition {
			return k
		}
		return kindUnreadable
	}
	switch t := logical.(type) {
	case nil:
		return plainKinds[c.physical]
	case *format.NullType:
		return kindNull
	case *format.StringType, *format.EnumType:
		return suits(isBytes, kindText)
	case *format.UUIDType:
		return suits(isFixed && c.width == 16, kindUUID)
	case *format.Float16Type:
		return suits(isFixed && c.width == 2, kindFloat)
	case *format.DateType:
		return suits(c.physical == format.Int32, kindDate)
	case *format.IntType:
		if t.IsSigned {
			return suits(isInteger, kindSigned)
		}
		return suits(isInteger, kindUnsigned)
	case *format.DecimalType:
		c.scale = int(t.Scale)
		hasWidth := isInteger || isBytes || (isFixed && c.width > 0 && c.width <= mostDecimalBytes)
		return suits(hasWidth && c.scale >= 0 && c.scale <= mostDecimalDigits, kindDecimal)
	case *format.TimeType:
		c.unit = duration(t.Unit)
		return suits(isInteger && c.unit > 0, kindTime)
	case *format.TimestampType:
		c.unit = duration(t.Unit)
		if t.IsAdjustedToUTC {
			return suits(isInteger && c.unit > 0, kindInstant)
		}
		return suits(isInteger && c.unit > 0, kindLocalTimestamp)
	}
	return kindUnreadable
}

// plainKinds are those of columns without a logical type.
var plainKinds = map[format.Type]kind{
	format.Boolean: kindBool, format.Int32: kindSigned, format.Int64: kindSigned,
	format.Float: kindFloat, format.Double: kindFloat, format.Int96: kindLocalTimestamp, format.ByteArray: kindBytes,
}

// duration returns 0 for a unit that is newer than the library.
func duration(unit format.TimeUnit) time.Duration {
	if unit.Value == nil {
		return 0
	}
	return unit.Value.Duration()
}

// logicalType also reads the converted type, which older writers give in its place.
func logicalType(element format.SchemaElement) format.LogicalTypeValue {
	if element.LogicalType.Value != nil || !element.ConvertedType.Valid {
		return element.LogicalType.Value
	}
	milliseconds := format.TimeUnit{Value: &format.MilliSeconds{}}
	microseconds := format.TimeUnit{Value: &format.MicroSeconds{}}
	switch element.ConvertedType.V {
	case deprecated.UTF8, deprecated.Enum:
		return &format.StringType{}
	case deprecated.Json:
		return &format.JsonType{}
	case deprecated.Decimal:
		return &format.DecimalType{Scale: element.Scale.V, Precision: element.Precision.V}
	case deprecated.Date:
		return &format.DateType{}
	case deprecated.TimeMillis:
		return &format.TimeType{Unit: milliseconds}
	case deprecated.TimeMicros:
		return &format.TimeType{Unit: microseconds}
	case deprecated.TimestampMillis:
		return &format.TimestampType{Unit: milliseconds}
	case deprecated.TimestampMicros:
		return &format.TimestampType{Unit: microseconds}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &format.IntType{IsSigned: false}
	}
	return nil
}
