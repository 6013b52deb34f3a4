package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"
)

// recorder spells the cells of one column.
type recorder struct{ cells []string }

func (r *recorder) Text(cell string)     { r.cells = append(r.cells, strings.Clone(cell)) }
func (r *recorder) Number(value float64) { r.Text(fmt.Sprint(value)) }
func (r *recorder) Integer(value int64)  { r.Text(strconv.FormatInt(value, 10)) }
func (r *recorder) Gap()                 { r.Text("gap") }
func (r *recorder) Err() error           { return nil }

func (r *recorder) Dictionary(int) {}

func (r *recorder) Numbers(values []float64) {
	for _, value := range values {
		r.Text(strings.Replace(fmt.Sprint(value), "NaN", "gap", 1))
	}
}

func (r *recorder) Float32s(values []float64) {
	for _, value := range values {
		r.Text(fmt.Sprint(float32(value)))
	}
}

func (r *recorder) Indexed(indices []int32, add func(index int) error) error {
	for _, index := range indices {
		if index < 0 {
			r.Gap()
		} else if err := add(int(index)); err != nil {
			return err
		}
	}
	return nil
}

const testLimit = 4 << 20

var errLimit = errors.New("over the limit")

func admitLittle(bytes int64) error {
	if bytes > testLimit {
		return errLimit
	}
	return nil
}

// readAll returns a line for each column: its name, and its cells or why it has none.
func readAll(t testing.TB, content []byte) (columns []string, err error) {
	file, err := Open(bytes.NewReader(content), int64(len(content)), admitLittle)
	if err != nil {
		return nil, err
	}
	if file.Rows > testLimit/48 { // as the table's builder does
		return nil, errLimit
	}
	for _, c := range file.Columns {
		var r recorder
		err := file.Read(t.Context(), c, &r)
		why, isUnreadable := errors.AsType[*UnreadableError](err)
		if c.IsNested() {
			_, _ = readNested(t, file, c) // for the tests of damaged files
		}
		switch {
		case isUnreadable:
			r.cells = []string{why.Holds}
		case err != nil:
			return nil, err
		case int64(len(r.cells)) != file.Rows:
			t.Fatalf("column %q has %d cells for %d rows", c.Name, len(r.cells), file.Rows)
		}
		columns = append(columns, c.Name+": "+strings.Join(r.cells, "|"))
	}
	return columns, nil
}

// oneColumn has the library write a file. Nil is a null.
func oneColumn(t testing.TB, node library.Node, values []any, options ...library.WriterOption) []byte {
	var file bytes.Buffer
	schema := library.NewSchema("t", library.Group{"c": library.Optional(node)})
	w := library.NewWriter(&file, append(options, schema)...)
	for _, value := range values {
		row := library.Row{library.NullValue().Level(0, 0, 0)}
		if value != nil {
			row[0] = library.ValueOf(value).Level(0, 1, 0)
		}
		if _, err := w.WriteRows([]library.Row{row}); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func expectColumns(t *testing.T, content []byte, want ...string) {
	t.Helper()
	got, err := readAll(t, content)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %.300q, %v; want %.300q", got, err, want)
	}
}

func TestEachTypeIsSpelledAsInACSVFile(t *testing.T) {
	wide := func(digits string) (bytes [16]byte) {
		number, _ := new(big.Int).SetString(digits, 10)
		number.Mod(number, new(big.Int).Lsh(big.NewInt(1), 128)).FillBytes(bytes[:])
		return bytes
	}
	local := func(unit library.TimeUnit) library.Node { return library.TimestampAdjusted(unit, false) }
	sixteenBytes := library.FixedLenByteArrayType(16)
	for _, c := range []struct {
		node   library.Node
		values []any
		want   string
	}{
		{library.Leaf(library.BooleanType), []any{true, nil, false}, "True|gap|False"},
		{library.Int(8), []any{int32(-128), nil}, "-128|gap"},
		{library.Uint(32), []any{uint32(math.MaxUint32)}, "4294967295"},
		{library.Uint(64), []any{uint64(math.MaxUint64), uint64(7)}, "18446744073709551615|7"},
		{library.Leaf(library.FloatType), []any{float32(0.1)}, "0.1"},
		{library.Leaf(library.DoubleType), []any{0.1, math.NaN()}, "0.1|gap"},
		{library.Decimal(2, 9, library.Int32Type), []any{int32(-1250), int32(7)}, "-12.5|0.07"},
		{library.Decimal(0, 38, sixteenBytes), []any{wide("-123456789012345678901234567890"), wide("5")},
			"-123456789012345678901234567890|5"},
		{library.Decimal(20, 38, sixteenBytes), []any{wide("-150000000000000000000")}, "-1.5"},
		{library.String(), []any{"grün", nil}, "grün|gap"},
		{library.Enum(), []any{"a"}, "a"},
		{library.UUID(), []any{wide("1")}, "00000000-0000-0000-0000-000000000001"},
		{library.Date(), []any{int32(-1), int32(18690)}, "1969-12-31|2021-03-04"},
		{library.Time(library.Millisecond), []any{int32(36672500)}, "10:11:12.5"},
		{library.Time(library.Nanosecond), []any{int64(1)}, "00:00:00.000000001"},
		{local(library.Millisecond), []any{int64(0), int64(-500)}, "1970-01-01 00:00:00|1969-12-31 23:59:59.5"},
		{local(library.Microsecond), []any{int64(86400e6), nil}, "1970-01-02|gap"},
		{library.Timestamp(library.Nanosecond), []any{int64(1614852672e9)}, "2021-03-04 10:11:12+00:00"},
		{library.Leaf(library.Int96Type), []any{deprecated.Int96{1e9, 0, 2440589}}, "1970-01-02 00:00:01"},
		{library.Leaf(library.ByteArrayType), []any{nil, nil}, "gap|gap"},
		{library.Leaf(library.ByteArrayType), []any{nil, []byte("a")}, "bytes"},
		{library.String(), []any{"\xff"}, "strings that are not UTF-8"},
		{library.JSON(), []any{"[1]"}, "nested values"},
		{library.BSON(), []any{"a"}, `values of the type "BSON"`},
	} {
		expectColumns(t, oneColumn(t, c.node, c.values), "c: "+c.want)
	}
}

func TestAHalfIsItsShortestDecimal(t *testing.T) {
	file := oneColumn(t, library.Leaf(library.FixedLenByteArrayType(2)), []any{[2]byte{0x66, 0x2e}, [2]byte{0xff, 0x7b}, [2]byte{0, 0x24}})
	file = withFooter(t, file, func(meta *format.FileMetaData) { meta.Schema[1].LogicalType.Value = &format.Float16Type{} })
	expectColumns(t, file, "c: 0.1|65500|0.01563") // as NumPy prints them
}

type encodingCase struct {
	node      library.Node
	value     func(i int) any
	encodings []encoding.Encoding
}

var encodingCases = []encodingCase{
	{library.Leaf(library.BooleanType), func(i int) any { return i%50 > 20 }, []encoding.Encoding{&library.RLE}},
	{library.Int(32), func(i int) any { return int32(i * i * 1000003) }, []encoding.Encoding{&library.DeltaBinaryPacked}},
	{library.Int(64), func(i int) any { return int64(i%9-4) << 60 }, []encoding.Encoding{&library.DeltaBinaryPacked}},
	{library.Leaf(library.DoubleType), func(i int) any { return float64(i) / 8 }, []encoding.Encoding{&library.ByteStreamSplit}},
	{library.String(), func(i int) any { return fmt.Sprint("item ", i/3) }, []encoding.Encoding{
		&library.DeltaByteArray, &library.DeltaLengthByteArray,
	}},
}

// eachEncoding writes that many rows in each encoding and version of pages, and takes the codecs in turn.
func eachEncoding(t testing.TB, rows int, visit func(file []byte, want string)) {
	codecs := []compress.Codec{&library.Uncompressed, &library.Snappy, &library.Gzip, &library.Brotli, &library.Zstd, &library.Lz4Raw}
	turn := 0
	for _, c := range encodingCases {
		var values []any
		var cells []string
		for i := range rows {
			value, cell := c.value(i), fmt.Sprint(c.value(i))
			if i%11 == 3 || i/40 == 2 {
				value, cell = nil, "gap"
			}
			values = append(values, value)
			cells = append(cells, strings.NewReplacer("true", "True", "false", "False").Replace(cell))
		}
		for _, e := range append(c.encodings, &library.Plain, &library.RLEDictionary) {
			for _, version := range []int{1, 2} {
				codec := codecs[(turn+turn/len(codecs))%len(codecs)]
				turn++
				visit(oneColumn(t, library.Encoded(c.node, e), values, library.DataPageVersion(version), library.Compression(codec),
					library.MaxRowsPerRowGroup(700), library.PageBufferSize(version*version*2000)), "c: "+strings.Join(cells, "|"))
			}
		}
	}
}

func TestEveryEncodingAndCodec(t *testing.T) {
	eachEncoding(t, 1000, func(file []byte, want string) { expectColumns(t, file, want) })
}

func writeStructs[T any](t *testing.T, rows []T, options ...library.WriterOption) []byte {
	var file bytes.Buffer
	if err := library.Write(&file, rows, options...); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestColumnsAfterNestedOnesAreRead(t *testing.T) {
	type row struct {
		Tags  []string `parquet:"tags,list"`
		Place struct{ X, Y float64 }
		Sizes []int32
		Label string
	}
	file := writeStructs(t, []row{{Tags: []string{"a", "b"}, Label: "yes"}, {Sizes: []int32{1}, Label: "no"}})
	expectColumns(t, file, "tags: nested values", "Place: nested values", "Sizes: nested values", "Label: yes|no")
}

func TestTheIndexOfPandasIsNoLastColumn(t *testing.T) {
	type row struct {
		Label   string `parquet:"label"`
		City    string `parquet:"city"`
		Index   int32  `parquet:"index"`
		Unnamed int32  `parquet:"__index_level_0__"`
	}
	const label, city, index = "label: a|b", "city: Rome|Oslo", "index: 4|2"
	for listed, want := range map[string][]string{
		`"__index_level_0__"`: {label, city, index},
		`"city"`:              {city, label, index},
		`"index"`:             {label, city},
		`{"kind": "range", "name": null, "start": 0, "stop": 2, "step": 1}`:  {label, city, index},
		`{"kind": "range", "name": "id", "start": 9, "stop": 5, "step": -2}`: {"id: 9|7", label, city, index},
		`{"kind": "range", "name": "id", "start": 0, "stop": 3, "step": 1}`:  {label, city, index},
	} {
		metadata := library.KeyValueMetadata("pandas", `{"index_columns": [`+listed+`]}`)
		expectColumns(t, writeStructs(t, []row{{"a", "Rome", 4, 0}, {"b", "Oslo", 2, 1}}, metadata), want...)
	}
}

func TestOurOwnFilesAreKnown(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.parquet")
	for writer, want := range map[string]bool{"trainhost": true, "parquet-cpp-arrow": false} {
		file := oneColumn(t, library.String(), []any{"trainhost"}, library.CreatedBy(writer, "1", ""))
		if err := os.WriteFile(path, file, 0o600); err != nil || IsOurs(path) != want {
			t.Errorf("%s: got %v, %v", writer, !want, err)
		}
	}
	if IsOurs(filepath.Dir(path)) {
		t.Error("a folder is not ours")
	}
}
