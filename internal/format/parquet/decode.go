package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"
)

// values is those of a page or a dictionary, each as the plain encoding spells it.
type values struct {
	count int
	// fixed has them end to end, if they have one width. Otherwise items has them.
	fixed []byte
	width int
	items [][]byte
	// indices, if it is set, has for each value its place in fixed or items, which are then those of dictionary.
	indices    []int32
	dictionary *values
}

func (v *values) at(i int) []byte {
	if v.indices != nil {
		i = int(v.indices[i])
	}
	if v.width == 0 {
		return v.items[i]
	}
	return v.fixed[i*v.width:][:v.width]
}

func (v *values) indexed(indices []int32) values {
	return values{count: len(indices), fixed: v.fixed, width: v.width, items: v.items, indices: indices, dictionary: v}
}

var bools = &values{count: 2, fixed: []byte{0, 1}, width: 1}

// bytesPerItem is the size of a slice.
const bytesPerItem = 24

var errFewValues = damaged("a page has fewer values than it claims")

func (r *pageReader) decodeValues(encoding format.Encoding, data []byte, count int) (values, error) {
	physical := r.column.physical
	switch {
	case count == 0:
		return values{}, nil
	case encoding == format.Plain:
		return r.decodePlain(data, count, &r.items)
	case encoding == format.RLEDictionary || encoding == format.PlainDictionary: //nolint:staticcheck // Spark still writes it
		return r.decodeIndices(data, count)
	case encoding == format.RLE && physical == format.Boolean:
		return r.decodeBoolRuns(data, count)
	case encoding == format.ByteStreamSplit && r.column.width > 1:
		return r.decodeStreams(data, count)
	case encoding == format.DeltaBinaryPacked && (physical == format.Int32 || physical == format.Int64):
		return r.decodeDeltaIntegers(data, count)
	case encoding == format.DeltaLengthByteArray && physical == format.ByteArray:
		return r.decodeDeltaLengths(data, count)
	case encoding == format.DeltaByteArray && (physical == format.ByteArray || physical == format.FixedLenByteArray):
		return r.decodeDeltaStrings(data, count)
	}
	return values{}, unsupportedEncoding(encoding)
}

// decodePlain points into data where it can. items is the buffer for values of varying length.
func (r *pageReader) decodePlain(data []byte, count int, items *[][]byte) (values, error) {
	width := r.column.width
	switch {
	case r.column.physical == format.Boolean:
		return r.decodeBits(data, count)
	case len(data)/max(width, 1) < count:
		return values{}, errFewValues
	case width > 0:
		return values{count: count, fixed: data, width: width}, nil
	}
	err := resize(r, items, count, bytesPerItem)
	for i := 0; i < count && err == nil; i++ {
		(*items)[i], data, err = cutSized(data)
	}
	return values{count: count, items: *items}, err
}

func (r *pageReader) decodeBits(data []byte, count int) (values, error) {
	if len(data)*8 < count {
		return values{}, errFewValues
	}
	if err := resize(r, &r.decoded, count, 1); err != nil {
		return values{}, err
	}
	for i := range r.decoded {
		r.decoded[i] = data[i/8] >> (i % 8) & 1
	}
	return values{count: count, fixed: r.decoded, width: 1}, nil
}

func (r *pageReader) decodeBoolRuns(data []byte, count int) (values, error) {
	runs, _, err := cutSized(data)
	if err == nil {
		err = r.decodeRuns(&r.indices, runs, 1, count)
	}
	if err != nil {
		return values{}, err
	}
	for i, value := range r.indices {
		r.indices[i] = min(value, 1) // some writers fill the whole byte of a run
	}
	return bools.indexed(r.indices), nil
}

func (r *pageReader) decodeIndices(data []byte, count int) (values, error) {
	if r.dictionary == nil || len(data) == 0 {
		return values{}, damaged("a page lacks its dictionary")
	}
	if err := r.decodeRuns(&r.indices, data[1:], int(data[0]), count); err != nil {
		return values{}, err
	}
	if slices.Min(r.indices) < 0 || int(slices.Max(r.indices)) >= r.dictionary.count {
		return values{}, damaged("a page refers to a value that its dictionary lacks")
	}
	return r.dictionary.indexed(r.indices), nil
}

func (r *pageReader) decodeStreams(data []byte, count int) (values, error) {
	width := r.column.width
	if len(data) != count*width {
		return values{}, errFewValues
	}
	if err := resize(r, &r.decoded, len(data), 1); err != nil {
		return values{}, err
	}
	fixed, err := new(bytestreamsplit.Encoding).DecodeFixedLenByteArray(r.decoded, data, width)
	if err != nil {
		return values{}, damaged("%v", err)
	}
	return values{count: count, fixed: fixed, width: width}, nil
}

// mostPadding is how many values the last run may have beyond those of its page. Writers pad it to 8, or to 256.
const mostPadding = 1024

// decodeRuns reads count numbers of that many bits, which are runs of one number, or of groups of eight.
// The library decodes all that its input claims, so the runs are measured first.
func (r *pageReader) decodeRuns(numbers *[]int32, data []byte, bits, count int) error {
	if bits > 32 {
		return damaged("a page has numbers of %d bits", bits)
	}
	end, total := 0, 0
	for total < count {
		header, headerBytes := binary.Uvarint(data[end:])
		if headerBytes <= 0 || header>>1 == 0 || header>>1 > uint64(count+mostPadding) {
			return errFewValues
		}
		length, bytes := int(header>>1), (bits+7)/8
		needed := bytes
		if header&1 == 1 {
			length, bytes = 8*length, bits*length
			needed = (min(length, count-total)*bits + 7) / 8
		}
		end += headerBytes
		total += length
		if end+needed > len(data) || total > count+mostPadding {
			return errFewValues
		}
		end += bytes
	}
	if end > len(data) { // some writers leave out the bytes of the padding
		data = slices.Concat(data, make([]byte, end-len(data)))
	}
	if err := resize(r, numbers, total, 4); err != nil {
		return err
	}
	decoded, err := (&rle.Encoding{BitWidth: bits}).DecodeInt32(*numbers, data[:end])
	if err != nil || len(decoded) < count {
		return errFewValues
	}
	*numbers = decoded[:count]
	return nil
}
