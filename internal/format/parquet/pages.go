package parquet

// A column is stored as a chunk in each row group, and a chunk as pages. The first may be a dictionary. Each of the
// others has a level for each of its rows, which is 0 for a null, and then the values of the other rows, or their indices
// in the dictionary. A page of version 1 is packed as a whole, and one of version 2 without its levels.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// visitor takes the rows of a page: its levels, or nil if it has no nulls, and its values.
type visitor func(levels []int32, page values) error

// pageDecoder takes a page of the reader's column.
type pageDecoder func(r *pageReader, page dataPage) error

// pageReader reads one column. It holds one page at a time, and uses its buffers again for the next.
type pageReader struct {
	file   *File
	column *Column
	// held is the memory of the buffers.
	held int64

	input    *decoder
	unpacker *unpacker
	codec    format.CompressionCodec

	// dictionary points into dictionaryPage. It is nil until the chunk has given one.
	dictionary      *values
	dictionaryPage  []byte
	dictionaryItems [][]byte
	// longestDictionary is the most values that one has had.
	longestDictionary int

	packed, unpacked, decoded []byte
	levels, indices, lengths  []int32
	repetitions               []int32
	longs                     []int64
	items                     [][]byte
}

// eachPage visits the column's pages, in order.
func (f *File) eachPage(ctx context.Context, c *Column, visit visitor) error {
	return f.eachDataPage(ctx, c, func(r *pageReader, page dataPage) error { return r.decodePage(page, visit) })
}

func (f *File) eachDataPage(ctx context.Context, c *Column, decode pageDecoder) error {
	r := &pageReader{file: f, column: c}
	r.unpacker, _ = f.unpackers.Get().(*unpacker)
	if r.unpacker == nil {
		r.unpacker = &unpacker{}
	}
	defer func() {
		f.unpackers.Put(r.unpacker)
		f.held.Add(-r.held)
	}()
	for _, group := range f.groups {
		if group.NumRows == 0 {
			continue
		}
		chunk := group.Chunks[c.leaf].Pages
		r.input = newDecoder(io.NewSectionReader(f.source, chunk.start(), chunk.Bytes), func(bytes int64) error {
			return f.admit(f.held.Load() + bytes)
		})
		r.codec = chunk.Codec
		r.dictionary = nil
		left := group.NumRows
		if c.highest.repetition > 0 {
			left = chunk.Values
		}
		for left > 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			rows, err := r.readPage(left, decode)
			if err != nil {
				return err
			}
			left -= int64(rows)
		}
	}
	return nil
}

// hold counts memory that the reader is about to take.
func (r *pageReader) hold(bytes int64) error {
	r.held += bytes
	return r.file.admit(r.file.held.Add(bytes))
}

// resize gives one of a reader's buffers that length, and any content.
func resize[T any](r *pageReader, buffer *[]T, length, bytesEach int) error {
	if length > cap(*buffer) {
		if err := r.hold(int64(length-cap(*buffer)) * int64(bytesEach)); err != nil {
			return err
		}
		*buffer = nil
		heap.MakeRoom(length * bytesEach)
		*buffer = make([]T, length)
	}
	*buffer = (*buffer)[:length]
	return nil
}

// readPage returns the number of rows that the page had, of those that are left in its chunk.
func (r *pageReader) readPage(left int64, decode pageDecoder) (rows int, err error) {
	if r.input.left() == 0 {
		return 0, damaged("it lacks %d of the rows that the footer claims", left)
	}
	header, err := r.readPacked()
	if err != nil {
		return 0, err
	}
	var page dataPage
	switch {
	case header.Type == format.DictionaryPage && header.DictionaryPageHeader.Valid && r.dictionary == nil:
		return 0, r.readDictionary(header)
	case header.Type == format.DataPage && header.DataPageHeader.Valid:
		page, err = r.splitVersion1(header)
	case header.Type == format.DataPageV2 && header.DataPageHeaderV2.Valid:
		page, err = r.splitVersion2(header)
	default:
		err = damaged("a page is of no kind that belongs there")
	}
	if err != nil {
		return 0, err
	}
	if page.rows < 0 || int64(page.rows) > left {
		return 0, damaged("a page claims %d rows, and its row group has %d left", page.rows, left)
	}
	return page.rows, decode(r, page)
}

// readPacked reads a page's header, and its content into r.packed.
func (r *pageReader) readPacked() (*format.PageHeader, error) {
	header := &format.PageHeader{}
	if err := r.input.decode(header, "the header of a page"); err != nil {
		return nil, err
	}
	if header.CompressedPageSize < 0 || header.UncompressedPageSize < 0 || int64(header.CompressedPageSize) > r.input.left() {
		return nil, damaged("a page claims more bytes than its column has")
	}
	if err := resize(r, &r.packed, int(header.CompressedPageSize), 1); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(r.input.input, r.packed); err != nil {
		return nil, err
	}
	if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(r.packed) {
		return nil, damaged("a page does not match its checksum")
	}
	return header, nil
}

// unpack returns the content of a page, which is valid until the next is read.
func (r *pageReader) unpack(packed []byte, size int) ([]byte, error) {
	if r.codec == format.Uncompressed || (size == 0 && len(packed) == 0) {
		return packed, nil
	}
	if err := r.file.allowance.Spend(size); err != nil {
		return nil, err
	}
	if err := resize(r, &r.unpacked, size, 1); err != nil {
		return nil, err
	}
	return r.unpacked, r.unpacker.unpack(r.codec, r.unpacked, packed)
}

func (r *pageReader) readDictionary(header *format.PageHeader) error {
	content, err := r.unpack(r.packed, int(header.UncompressedPageSize))
	if err != nil {
		return err
	}
	if err := resize(r, &r.dictionaryPage, len(content), 1); err != nil {
		return err
	}
	copy(r.dictionaryPage, content)
	count := int(header.DictionaryPageHeader.V.NumValues)
	if count < 0 {
		return errFewValues
	}
	entries, err := r.decodePlain(r.dictionaryPage, count, &r.dictionaryItems)
	if err != nil {
		return err
	}
	if r.column.physical == format.Boolean { // they are in a buffer that the next page takes
		entries.fixed = slices.Clone(entries.fixed[:min(len(entries.fixed), 2)])
		entries.count = len(entries.fixed)
	}
	r.dictionary = &entries
	const bytesPerEntry = 16 // see Cells
	more := max(entries.count-r.longestDictionary, 0)
	r.longestDictionary += more
	return r.hold(bytesPerEntry * int64(more))
}

// dataPage is a page that is unpacked, but not yet decoded.
type dataPage struct {
	// rows counts the levels, of which a nested column may have several for a row. Only that has repetitions.
	rows                        int
	repetitions, levels, values []byte
	encoding                    format.Encoding
}

func (r *pageReader) splitVersion1(header *format.PageHeader) (page dataPage, err error) {
	own := header.DataPageHeader.V
	page = dataPage{rows: int(own.NumValues), encoding: own.Encoding}
	page.values, err = r.unpack(r.packed, int(header.UncompressedPageSize))
	if err == nil && r.column.highest.repetition > 0 {
		if own.RepetitionLevelEncoding != format.RLE {
			return page, unsupportedEncoding(own.RepetitionLevelEncoding)
		}
		page.repetitions, page.values, err = cutSized(page.values)
	}
	if err != nil || !r.column.isOptional {
		return page, err
	}
	if own.DefinitionLevelEncoding != format.RLE {
		return page, unsupportedEncoding(own.DefinitionLevelEncoding)
	}
	page.levels, page.values, err = cutSized(page.values)
	return page, err
}

func (r *pageReader) splitVersion2(header *format.PageHeader) (page dataPage, err error) {
	own := header.DataPageHeaderV2.V
	start := int(own.RepetitionLevelsByteLength) // a flat column needs none, and some writers give them all the same
	end := start + int(own.DefinitionLevelsByteLength)
	if start < 0 || end < start || end > len(r.packed) || end > int(header.UncompressedPageSize) {
		return page, damaged("a page's levels lie outside it")
	}
	page = dataPage{rows: int(own.NumValues), encoding: own.Encoding, levels: r.packed[start:end], values: r.packed[end:]}
	page.repetitions = r.packed[:start]
	isPacked := own.IsCompressed.V || !own.IsCompressed.Valid
	if isPacked {
		page.values, err = r.unpack(page.values, int(header.UncompressedPageSize)-end)
	}
	return page, err
}

// cutSized cuts off bytes that follow their length.
func cutSized(data []byte) (sized, rest []byte, err error) {
	const lengthBytes = 4
	if len(data) < lengthBytes {
		return nil, nil, errFewValues
	}
	end := lengthBytes + int64(binary.LittleEndian.Uint32(data))
	if end > int64(len(data)) {
		return nil, nil, errFewValues
	}
	return data[lengthBytes:end], data[end:], nil
}

func (r *pageReader) decodePage(page dataPage, visit visitor) error {
	var levels []int32
	count := page.rows
	if r.column.isOptional {
		if err := r.decodeRuns(&r.levels, page.levels, 1, page.rows); err != nil {
			return err
		}
		levels = r.levels
		count = countValues(levels)
	}
	if count == page.rows {
		levels = nil
	}
	decoded, err := r.decodeValues(page.encoding, page.values, count)
	if err != nil {
		return err
	}
	return visit(levels, decoded)
}

func countValues(levels []int32) (count int) {
	for _, level := range levels {
		count += int(min(level, 1))
	}
	return count
}

func unsupportedEncoding(encoding format.Encoding) error {
	return &UnreadableError{Holds: fmt.Sprintf("pages in the encoding %v (%d)", encoding, encoding), WayOut: "write it with another"}
}

// errStop ends a visit early.
var errStop = errors.New("stop")
