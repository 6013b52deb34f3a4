package parquet

// The delta encodings. Integers are a header, and then blocks of differences, each divided into miniblocks that have their
// own number of bits. Strings are their lengths as such integers, and then their bytes. They may come after one more list
// of integers, which says how many bytes each shares with the start of the one before.

import (
	"encoding/binary"

	"github.com/parquet-go/bitpack/unsafecast"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"
)

var errBadDeltas = damaged("a page's delta encoding is malformed")

// cutDeltas checks that data starts with count integers, and cuts them off. The library trusts their count and
// their widths, and does not say where they end.
func cutDeltas(data []byte, count int) (deltas, rest []byte, err error) {
	end := 0
	next := func() uint64 {
		value, size := binary.Uvarint(data[min(end, len(data)):])
		if size <= 0 {
			err = errBadDeltas
		}
		end += max(size, 0)
		return value
	}
	blockSize, miniblocks, total := next(), next(), next()
	next() // the first value
	const mostBlockSize, leastMiniblockSize = 1 << 16, 32
	if err != nil || total != uint64(count) || blockSize > mostBlockSize || miniblocks == 0 || miniblocks > blockSize/leastMiniblockSize {
		return nil, nil, errBadDeltas
	}
	miniblockSize := int(blockSize / miniblocks)
	for left := count - 1; left > 0; {
		next() // the block's least difference
		if err != nil || end+int(miniblocks) > len(data) {
			return nil, nil, errBadDeltas
		}
		widths := data[end:][:miniblocks]
		end += len(widths)
		for i := 0; i < len(widths) && left > 0; i++ {
			width := int(widths[i])
			if width > 64 || end+(min(miniblockSize, left)*width+7)/8 > len(data) {
				return nil, nil, errBadDeltas
			}
			end += miniblockSize * width / 8
			left -= miniblockSize
		}
	}
	end = min(end, len(data))
	return data[:end], data[end:], nil
}

// decodeLongDeltas reads count integers into r.longs, and returns what follows them.
func (r *pageReader) decodeLongDeltas(data []byte, count int) (rest []byte, err error) {
	deltas, rest, err := cutDeltas(data, count)
	if err == nil {
		err = resize(r, &r.longs, count, 8)
	}
	if err != nil {
		return nil, err
	}
	if r.longs, err = new(delta.BinaryPackedEncoding).DecodeInt64(r.longs, deltas); err != nil {
		return nil, errBadDeltas
	}
	return rest, nil
}

// decodeDeltas is the same for integers of 32 bits. DuckDB gives their differences 33.
func (r *pageReader) decodeDeltas(numbers *[]int32, data []byte, count int) (rest []byte, err error) {
	if rest, err = r.decodeLongDeltas(data, count); err != nil {
		return nil, err
	}
	if err := resize(r, numbers, count, 4); err != nil {
		return nil, err
	}
	for i, long := range r.longs {
		(*numbers)[i] = int32(long)
	}
	return rest, nil
}

func (r *pageReader) decodeDeltaIntegers(data []byte, count int) (values, error) {
	if r.column.physical == format.Int32 {
		_, err := r.decodeDeltas(&r.lengths, data, count)
		return values{count: count, fixed: unsafecast.Slice[byte](r.lengths), width: 4}, err
	}
	_, err := r.decodeLongDeltas(data, count)
	return values{count: count, fixed: unsafecast.Slice[byte](r.longs), width: 8}, err
}

func (r *pageReader) decodeDeltaLengths(data []byte, count int) (values, error) {
	data, err := r.decodeDeltas(&r.lengths, data, count)
	if err == nil {
		err = resize(r, &r.items, count, bytesPerItem)
	}
	if err != nil {
		return values{}, err
	}
	for i, length := range r.lengths {
		if length < 0 || int(length) > len(data) {
			return values{}, errBadDeltas
		}
		r.items[i], data = data[:length], data[length:]
	}
	return values{count: count, items: r.items}, nil
}

func (r *pageReader) decodeDeltaStrings(data []byte, count int) (values, error) {
	data, err := r.decodeDeltas(&r.indices, data, count)
	if err != nil {
		return values{}, err
	}
	page, err := r.decodeDeltaLengths(data, count)
	if err != nil {
		return values{}, err
	}
	shared, suffixes := r.indices, page.items
	total, length := 0, 0
	for i, suffix := range suffixes {
		if shared[i] < 0 || int(shared[i]) > length {
			return values{}, errBadDeltas
		}
		length = int(shared[i]) + len(suffix)
		if r.column.width > 0 && length != r.column.width {
			return values{}, errBadDeltas
		}
		total += length
	}
	if err := r.file.allowance.Spend(total); err != nil {
		return values{}, err
	}
	if err := resize(r, &r.decoded, total, 1); err != nil {
		return values{}, err
	}
	var previous []byte
	room := r.decoded
	for i, suffix := range suffixes {
		length := copy(room, previous[:shared[i]])
		length += copy(room[length:], suffix)
		previous, room = room[:length], room[length:]
		page.items[i] = previous
	}
	if r.column.width > 0 {
		return values{count: count, fixed: r.decoded, width: r.column.width}, nil
	}
	return page, nil
}
