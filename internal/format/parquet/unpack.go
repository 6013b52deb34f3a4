package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// unpacker decompresses pages. It calls the compression libraries itself, since parquet-go's codecs grow their output
// without a bound. Each reader is made when it is first needed.
type unpacker struct {
	gzip   gzip.Reader
	brotli *brotli.Reader
	zstd   *zstd.Decoder
}

var errOtherSize = errors.New("its size is not the one that it claims")

// unpack fills page, or fails if packed holds more or less than that.
func (u *unpacker) unpack(codec format.CompressionCodec, page, packed []byte) error {
	var err error
	switch codec {
	case format.Snappy:
		err = unpackSnappy(page, packed)
	case format.Gzip:
		err = u.unpackGzip(page, packed)
	case format.Brotli:
		err = u.unpackBrotli(page, packed)
	case format.Zstd:
		err = u.unpackZstd(page, packed)
	case format.Lz4Raw:
		err = unpackLZ4(page, packed)
	case format.Lz4: // Spark means Hadoop's frames by it, and other writers a bare block
		if unpackHadoopLZ4(page, packed) != nil {
			err = unpackLZ4(page, packed)
		}
	default:
		return fmt.Errorf("the compression %v is not supported; write the file with snappy or zstd", codec)
	}
	if err != nil {
		return damaged("a page cannot be unpacked: %v", err)
	}
	return nil
}

func unpackSnappy(page, packed []byte) error {
	size, err := snappy.DecodedLen(packed)
	if err != nil || size != len(page) {
		return errOtherSize
	}
	_, err = snappy.Decode(page, packed)
	return err
}

func (u *unpacker) unpackGzip(page, packed []byte) error {
	if err := u.gzip.Reset(bytes.NewReader(packed)); err != nil {
		return err
	}
	return readExactly(page, &u.gzip)
}

func (u *unpacker) unpackBrotli(page, packed []byte) error {
	if u.brotli == nil {
		u.brotli = brotli.NewReader(nil)
	}
	if err := u.brotli.Reset(bytes.NewReader(packed)); err != nil {
		return err
	}
	return readExactly(page, u.brotli)
}

func readExactly(page []byte, r io.Reader) error {
	if _, err := io.ReadFull(r, page); err != nil {
		return err
	}
	// Reaching the end also checks a checksum.
	_, err := io.ReadFull(r, make([]byte, 1))
	switch {
	case err == nil:
		return errOtherSize
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

func (u *unpacker) unpackZstd(page, packed []byte) (err error) {
	if u.zstd == nil {
		u.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return err
		}
	}
	unpacked, err := u.zstd.DecodeAll(packed, page[:0:len(page)])
	if err == nil && len(unpacked) != len(page) {
		return errOtherSize
	}
	copy(page, unpacked) // the decoder may have moved to a buffer with room to spare
	return err
}

func unpackLZ4(page, packed []byte) error {
	size, err := lz4.UncompressBlock(packed, page)
	if err == nil && size != len(page) {
		return errOtherSize
	}
	return err
}

// unpackHadoopLZ4 reads blocks that each start with their size once unpacked, and their size as they are.
func unpackHadoopLZ4(page, packed []byte) error {
	const headerBytes = 8
	for len(packed) >= headerBytes {
		size, packedSize := int64(binary.BigEndian.Uint32(packed)), int64(binary.BigEndian.Uint32(packed[4:]))
		packed = packed[headerBytes:]
		if size > int64(len(page)) || packedSize > int64(len(packed)) {
			return errOtherSize
		}
		if err := unpackLZ4(page[:size], packed[:packedSize]); err != nil {
			return err
		}
		page, packed = page[size:], packed[packedSize:]
	}
	if len(page) > 0 {
		return errOtherSize
	}
	return nil
}
