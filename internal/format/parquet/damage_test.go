package parquet

import (
	"bytes"
	"encoding/binary"
	"flag"
	"log"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// TestMain limits the fuzzer's tries at shrinking an input, which has hardly a byte to spare.
func TestMain(m *testing.M) {
	if err := flag.Set("test.fuzzminimizetime", "20x"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func marshal(t testing.TB, value any) []byte {
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), value)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func endWith(body, footer []byte) []byte {
	return slices.Concat(body, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
}

func withFooter(t testing.TB, file []byte, change func(meta *format.FileMetaData)) []byte {
	end := len(file) - 8
	start := end - int(binary.LittleEndian.Uint32(file[end:]))
	var meta format.FileMetaData
	if err := thrift.Unmarshal(new(thrift.CompactProtocol), file[start:end], &meta); err != nil {
		t.Fatal(err)
	}
	change(&meta)
	return endWith(file[:start], marshal(t, &meta))
}

// rawPage is a page whose header may say anything.
type rawPage struct {
	isDictionary bool
	encoding     format.Encoding
	count        int32
	// size is that of the content once unpacked.
	size    int32
	content []byte
}

// assemble returns a file of one column without nulls: of strings, or else of int32.
func assemble(t testing.TB, isText bool, codec format.CompressionCodec, rows int64, pages ...rawPage) []byte {
	body := []byte(magic)
	for _, p := range pages {
		header := format.PageHeader{UncompressedPageSize: p.size, CompressedPageSize: int32(len(p.content))}
		if p.isDictionary {
			header.Type = format.DictionaryPage
			header.DictionaryPageHeader = thrift.New(format.DictionaryPageHeader{NumValues: p.count})
		} else {
			header.DataPageHeader = thrift.New(format.DataPageHeader{NumValues: p.count, Encoding: p.encoding})
		}
		body = slices.Concat(body, marshal(t, &header), p.content)
	}
	column := format.SchemaElement{Name: "c", Type: thrift.New(format.Int32)}
	if isText {
		column.Type.V = format.ByteArray
		column.ConvertedType = thrift.New(deprecated.UTF8)
	}
	chunk := format.ColumnMetaData{Codec: codec, DataPageOffset: 4, TotalCompressedSize: int64(len(body) - 4)}
	return endWith(body, marshal(t, &format.FileMetaData{
		Schema:  []format.SchemaElement{{Name: "t", NumChildren: thrift.New(int32(1))}, column},
		NumRows: rows, RowGroups: []format.RowGroup{{NumRows: rows, Columns: []format.ColumnChunk{{MetaData: chunk}}}},
	}))
}

func uvarints(values ...uint64) (encoded []byte) {
	for _, value := range values {
		encoded = binary.AppendUvarint(encoded, value)
	}
	return encoded
}

func expectRefusal(t *testing.T, name string, file []byte, want string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readAll(t, file)
	runtime.ReadMemStats(&after)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %s", name, err, want)
	}
	const brotliWindow = 16 << 20
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > testLimit+brotliWindow {
		t.Errorf("%s: allocated %d bytes", name, allocated)
	}
}

func TestLyingFootersAreRefused(t *testing.T) {
	good := oneColumn(t, library.Int(32), []any{int32(1), int32(2)}, library.DataPageVersion(1))
	for end := len(magic); end < len(good); end++ {
		expectRefusal(t, "cut", good[:end], "cut short")
	}
	for content, want := range map[string]string{
		"": "empty", "a,b\n1,2\n": "not a Parquet file", "<html>": "web page", "PARE....PARE": "encrypted", "\x1f\x8b\x08": "gzipped",
		"PAR1\xff\xff\xff\xffPAR1": "claims 4294967295 bytes",
	} {
		expectRefusal(t, content, []byte(content), want)
	}
	for name, footer := range map[string][]byte{
		"a long list":    slices.Concat([]byte{0x29, 0xfc}, uvarints(math.MaxInt32)),
		"a long string":  slices.Concat([]byte{0x68}, uvarints(math.MaxInt32)),
		"nested lists":   bytes.Repeat([]byte{0x19}, 1<<22),
		"nested structs": bytes.Repeat([]byte{0x1c}, 1<<22),
		"both in turn":   bytes.Repeat([]byte{0x19, 0x1c}, 1<<21),
	} {
		expectRefusal(t, name, endWith([]byte(magic), footer), "footer cannot be decoded")
	}
	emptyStructs := slices.Concat([]byte{0x29, 0xfc}, uvarints(1<<20), make([]byte, 1<<20))
	expectRefusal(t, "empty structs", endWith([]byte(magic), emptyStructs), errLimit.Error())

	type meta = format.FileMetaData
	chunk := func(m *meta) *format.ColumnChunk { return &m.RowGroups[0].Columns[0] }
	for want, change := range map[string]func(m *meta){
		"claims 3 rows, and its row groups 2": func(m *meta) { m.NumRows++ },
		"lacks 1 of the rows":                 func(m *meta) { m.NumRows, m.RowGroups[0].NumRows = 3, 3 },
		"its row group has 1 left":            func(m *meta) { m.NumRows, m.RowGroups[0].NumRows = 1, 1 },
		"claims -2 rows":                      func(m *meta) { m.NumRows, m.RowGroups[0].NumRows = -2, -2 },
		"outside the file":                    func(m *meta) { chunk(m).MetaData.TotalCompressedSize = math.MaxInt64 },
		"places a column":                     func(m *meta) { chunk(m).MetaData.DataPageOffset = 1 << 40 },
		"no tree":                             func(m *meta) { m.Schema[1].NumChildren = thrift.New(int32(math.MaxInt32)) },
		"has 0 columns":                       func(m *meta) { m.RowGroups[0].Columns = m.RowGroups[0].Columns[:0] },
		"give their folder":                   func(m *meta) { chunk(m).FilePath = "part.0.parquet" },
		"LZO is not supported":                func(m *meta) { chunk(m).MetaData.Codec = format.LZO },
		"encrypted":                           func(m *meta) { m.EncryptionAlgorithm.Value = &format.AesGcmV1{} },
	} {
		expectRefusal(t, want, withFooter(t, good, change), want)
	}
	good[bytes.Index(good, []byte{1, 0, 0, 0, 2, 0, 0, 0})]++
	expectRefusal(t, "a changed value", good, "checksum")
}

func TestPagesThatUnpackTooFarAreRefused(t *testing.T) {
	zeros := make([]byte, 32<<20)
	for _, codec := range []compress.Codec{&library.Snappy, &library.Gzip, &library.Brotli, &library.Zstd, &library.Lz4Raw} {
		packed, err := codec.Encode(nil, zeros)
		if err != nil {
			t.Fatal(err)
		}
		file := func(size int32, content []byte) []byte {
			return assemble(t, false, codec.CompressionCodec(), 1, rawPage{count: 1, size: size, content: content})
		}
		expectRefusal(t, codec.String(), file(int32(len(zeros)), packed), errLimit.Error())
		expectRefusal(t, codec.String()+" that claims less", file(4, packed), "cannot be unpacked")
		expectRefusal(t, codec.String()+" of noise", file(4, []byte("\xff\xff\xff\xff\x07noise")), "cannot be unpacked")
	}
}

func TestLyingPagesAreRefused(t *testing.T) {
	const huge = math.MaxInt32
	one := rawPage{isDictionary: true, count: 1, content: []byte{7, 0, 0, 0}}
	indices := func(content ...uint64) rawPage {
		return rawPage{encoding: format.RLEDictionary, count: 2, content: uvarints(content...)}
	}
	deltas := func(content ...uint64) rawPage {
		return rawPage{encoding: format.DeltaBinaryPacked, count: 2, content: uvarints(content...)}
	}
	for name, c := range map[string]struct {
		pages []rawPage
		want  string
	}{
		"too few values":       {[]rawPage{{count: 2, content: one.content}}, "fewer values"},
		"a long dictionary":    {[]rawPage{{isDictionary: true, count: huge}}, "fewer values"},
		"no dictionary":        {[]rawPage{indices(1, 2<<1, 0)}, "lacks its dictionary"},
		"two dictionaries":     {[]rawPage{one, one}, "no kind"},
		"an index beyond it":   {[]rawPage{one, indices(1, 2<<1, 1)}, "its dictionary lacks"},
		"a long run":           {[]rawPage{one, indices(1, huge<<1, 0)}, "fewer values"},
		"groups without bits":  {[]rawPage{one, indices(0, huge<<1|1)}, "fewer values"},
		"wide indices":         {[]rawPage{one, indices(99, 2<<1, 0)}, "99 bits"},
		"many deltas":          {[]rawPage{deltas(128, 4, huge, 0)}, "malformed"},
		"deltas of many bits":  {[]rawPage{deltas(128, 1, 2, 0, 0, 127)}, "malformed"},
		"deltas without bytes": {[]rawPage{deltas(128, 1, 2, 0, 0, 8)}, "malformed"},
	} {
		expectRefusal(t, name, assemble(t, false, format.Uncompressed, 2, c.pages...), c.want)
	}
	expectColumns(t, assemble(t, false, format.Uncompressed, 2, one, indices(1, 2<<1, 0)), "c: 7|7")

	// Each string is the one before it, and nothing more.
	const rows, length = 50_000, 10_000
	shared, suffixes := slices.Repeat([]int32{length}, rows), make([]int32, rows)
	shared[0], suffixes[0] = 0, length
	sharedBytes, _ := new(delta.BinaryPackedEncoding).EncodeInt32(nil, shared)
	suffixBytes, _ := new(delta.BinaryPackedEncoding).EncodeInt32(nil, suffixes)
	page := rawPage{encoding: format.DeltaByteArray, count: rows, content: slices.Concat(sharedBytes, suffixBytes, make([]byte, length))}
	expectRefusal(t, "repeated strings", assemble(t, true, format.Uncompressed, rows, page), errLimit.Error())
}

// discarder takes any number of cells.
type discarder struct{ recorder }

func (*discarder) Text(string) {}

func TestALongTextCannotBeRepeatedWithoutEnd(t *testing.T) {
	const rows, length = 100_000, 100_000
	entry := append(binary.LittleEndian.AppendUint32(nil, length), make([]byte, length)...)
	content := assemble(t, true, format.Uncompressed, rows, rawPage{isDictionary: true, count: 1, content: entry},
		rawPage{encoding: format.RLEDictionary, count: rows, content: uvarints(0, rows<<1)})
	file, err := Open(bytes.NewReader(content), int64(len(content)), admitLittle)
	if err == nil {
		err = file.Read(t.Context(), file.Columns[0], &discarder{})
	}
	if err == nil || !strings.Contains(err.Error(), "a thousand times its size") {
		t.Errorf("got %v", err)
	}
}

// Spark writes LZ4 in frames, and DuckDB gives the differences of 32-bit integers 33 bits.
func TestTheHabitsOfOtherWriters(t *testing.T) {
	block, _ := library.Lz4Raw.Encode(nil, []byte{7, 0, 0, 0})
	frame := slices.Concat([]byte{0, 0, 0, 4, 0, 0, 0, byte(len(block))}, block)
	expectColumns(t, assemble(t, false, format.Lz4, 2, rawPage{count: 2, size: 8, content: slices.Concat(frame, frame)}), "c: 7|7")
	expectColumns(t, assemble(t, false, format.Lz4, 1, rawPage{count: 1, size: 4, content: block}), "c: 7")

	wide, _ := new(delta.BinaryPackedEncoding).EncodeInt64(nil, []int64{math.MaxInt32, math.MinInt32, math.MaxInt32})
	page := rawPage{encoding: format.DeltaBinaryPacked, count: 3, content: wide}
	expectColumns(t, assemble(t, false, format.Uncompressed, 3, page), "c: 2147483647|-2147483648|2147483647")
}

// unchecked returns a file of one column without the checksums of its pages, so that a change reaches the decoders.
func unchecked(t testing.TB, file []byte) []byte {
	return withFooter(t, file, func(meta *format.FileMetaData) {
		chunk := meta.RowGroups[0].Columns[0].MetaData
		pages := file[len(magic):][:chunk.TotalCompressedSize]
		for len(pages) > 0 {
			reader := new(thrift.CompactProtocol).NewReaderFromBytes(pages)
			var header format.PageHeader
			if err := thrift.NewDecoder(reader).Decode(&header); err != nil {
				t.Fatal(err)
			}
			// A zero of the same length stands for no checksum.
			sum := binary.AppendVarint(nil, int64(header.CRC))
			zero := append(bytes.Repeat([]byte{0x80}, len(sum)-1), 0)
			if header.CRC != 0 {
				copy(pages[bytes.Index(pages, sum):], zero)
			}
			pages = pages[reader.BytesRead()+int(header.CompressedPageSize):]
		}
	})
}

func TestChangedBytesNeverPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	eachEncoding(t, 150, func(file []byte, want string) {
		file = unchecked(t, file)
		expectColumns(t, file, want)
		for range 150 {
			changed := slices.Clone(file)
			changed[random.IntN(len(file))] = byte(random.Uint32())
			_, _ = readAll(t, changed)
		}
	})
}

func FuzzRead(f *testing.F) {
	eachEncoding(f, 20, func(file []byte, _ string) { f.Add(unchecked(f, file)) })
	f.Fuzz(func(t *testing.T, file []byte) { _, _ = readAll(t, file) })
}
