package parquet

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"

	"github.com/klauspost/compress/snappy"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Type is that of the values of a column that is written.
type Type format.Type

// The types that a Writer knows.
const (
	String  = Type(format.ByteArray)
	Float32 = Type(format.Float)
	Float64 = Type(format.Double)
	Int64   = Type(format.Int64)
	Bool    = Type(format.Boolean)
)

// Field is a column to write. Any of its values may be null.
type Field struct {
	Name string
	Type Type
}

// rowGroupBytes is how much a Writer holds before it writes.
const rowGroupBytes = 8 << 20

// Writer writes a file row by row. A row is one call for each field, in order, of Null or the method of the field's
// type, and then EndRow. Each row group has one page a column, packed with Snappy.
type Writer struct {
	out     io.Writer
	written int64
	err     error
	footer  format.FileMetaData

	// pages has the rows that are not written yet, and next is the field that gets the next value.
	pages []pendingPage
	rows  int
	next  int
}

type pendingPage struct {
	Field
	// levels has 1 for a value and 0 for a null. values has count of them, in the plain encoding.
	levels, values []byte
	count          int
}

// NewWriter starts a file.
func NewWriter(out io.Writer, fields []Field) *Writer {
	w := &Writer{out: out}
	w.footer = format.FileMetaData{Version: 1, CreatedBy: "trainhost", RowGroups: []format.RowGroup{}}
	w.footer.Schema = append(w.footer.Schema, format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(fields)))})
	for _, field := range fields {
		element := format.SchemaElement{
			Name: field.Name, Type: thrift.New(format.Type(field.Type)), RepetitionType: thrift.New(format.Optional),
		}
		if field.Type == String {
			element.ConvertedType = thrift.New(deprecated.UTF8)
			element.LogicalType.Value = &format.StringType{}
		}
		w.footer.Schema = append(w.footer.Schema, element)
		w.pages = append(w.pages, pendingPage{Field: field})
	}
	w.write([]byte(Magic))
	return w
}

// advance records whether the next field has a value, and returns its page.
func (w *Writer) advance(level byte) *pendingPage {
	page := &w.pages[w.next]
	w.next++
	page.levels = append(page.levels, level)
	page.count += int(level)
	return page
}

// Null leaves the next field without a value.
func (w *Writer) Null() { w.advance(0) }

// String gives the next field its value.
func (w *Writer) String(value string) {
	page := w.advance(1)
	page.values = binary.LittleEndian.AppendUint32(page.values, uint32(len(value)))
	page.values = append(page.values, value...)
}

// Float32 gives the next field its value.
func (w *Writer) Float32(value float32) {
	page := w.advance(1)
	page.values = binary.LittleEndian.AppendUint32(page.values, math.Float32bits(value))
}

// Float64 gives the next field its value.
func (w *Writer) Float64(value float64) {
	page := w.advance(1)
	page.values = binary.LittleEndian.AppendUint64(page.values, math.Float64bits(value))
}

// Int64 gives the next field its value.
func (w *Writer) Int64(value int64) {
	page := w.advance(1)
	page.values = binary.LittleEndian.AppendUint64(page.values, uint64(value))
}

// Bool gives the next field its value.
func (w *Writer) Bool(value bool) {
	page := w.advance(1)
	bit := (page.count - 1) % 8
	if bit == 0 {
		page.values = append(page.values, 0)
	}
	if value {
		page.values[len(page.values)-1] |= 1 << bit
	}
}

// EndRow returns the first error of any write so far.
func (w *Writer) EndRow() error {
	w.next = 0
	w.rows++
	held := 0
	for i := range w.pages {
		held += len(w.pages[i].levels) + len(w.pages[i].values)
	}
	if held >= rowGroupBytes {
		w.writeRowGroup()
	}
	return w.err
}

// Close ends the file. It does not close what the file is written to.
func (w *Writer) Close() error {
	if w.rows > 0 {
		w.writeRowGroup()
	}
	start := w.written
	w.writeThrift(&w.footer)
	w.write(binary.LittleEndian.AppendUint32(nil, uint32(w.written-start)))
	w.write([]byte(Magic))
	return w.err
}

func (w *Writer) writeRowGroup() {
	group := format.RowGroup{NumRows: int64(w.rows), Ordinal: int16(len(w.footer.RowGroups))}
	for i := range w.pages {
		page := &w.pages[i]
		chunk := w.writePage(page)
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: chunk})
		group.TotalByteSize += chunk.TotalUncompressedSize
		*page = pendingPage{Field: page.Field, levels: page.levels[:0], values: page.values[:0]}
	}
	w.footer.RowGroups = append(w.footer.RowGroups, group)
	w.footer.NumRows += group.NumRows
	w.rows = 0
}

func (w *Writer) writePage(page *pendingPage) format.ColumnMetaData {
	levels, _ := (&rle.Encoding{BitWidth: 1}).EncodeLevels(nil, page.levels) // fails only for a bad width
	content := binary.LittleEndian.AppendUint32(nil, uint32(len(levels)))
	content = append(content, levels...)
	content = append(content, page.values...)
	packed := snappy.Encode(nil, content)

	statistics := format.Statistics{NullCount: int64(w.rows - page.count)}
	start := w.written
	w.writeThrift(&format.PageHeader{
		Type: format.DataPage, UncompressedPageSize: int32(len(content)), CompressedPageSize: int32(len(packed)),
		CRC: int32(crc32.ChecksumIEEE(packed)),
		DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(w.rows), Encoding: format.Plain, Statistics: statistics,
			DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		}),
	})
	headerBytes := w.written - start
	w.write(packed)
	return format.ColumnMetaData{
		Type: format.Type(page.Type), PathInSchema: []string{page.Name}, Encoding: []format.Encoding{format.Plain, format.RLE},
		Codec: format.Snappy, NumValues: int64(w.rows), DataPageOffset: start, Statistics: statistics,
		TotalUncompressedSize: headerBytes + int64(len(content)), TotalCompressedSize: headerBytes + int64(len(packed)),
	}
}

func (w *Writer) writeThrift(value any) {
	if w.err != nil {
		return
	}
	var encoded []byte
	encoded, w.err = thrift.Marshal(new(thrift.CompactProtocol), value)
	w.write(encoded)
}

// write does nothing after an error.
func (w *Writer) write(content []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(content)
		w.written += int64(len(content))
	}
}
