package source

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fileDecoder fills pixels with the image of a row, and returns the content of its file.
type fileDecoder func(row int, pixels []byte) (content []byte, err error)

// decodeShare fills this rank's rows, and checks that all ranks have the same images. It returns the error for each row of any rank.
// A rank decodes only its own files, but reads all, since it must notice if its copy of another's differs.
func decodeShare(ctx context.Context, images *Array, decode fileDecoder) (errs []error, err error) {
	checksums := make(rowChecksums, len(images.Paths))
	errs, err = eachFile(ctx, images.Paths, func(row int) (err error) {
		pixels := images.Divided.OwnRow(row)
		if pixels == nil {
			checksums[row], err = checksumOfFile(images.Paths[row])
			return err
		}
		content, err := decode(row, pixels)
		checksums[row] = crc32.Checksum(content, castagnoli)
		return err
	})
	if err != nil {
		return nil, err
	}
	areSame, err := checksums.areSameOnAllRanks(images.Divided)
	if err == nil && !areSame { // the pixels may still be: a converter that each machine has run can write the time into every file
		errs, err = checksums.takeOfPixels(ctx, images, decode)
	}
	if err != nil {
		return nil, err
	}
	images.Divided.AddToChecksum(checksums.bytes())
	return errs, addOthersErrors(images.Divided, errs)
}

type rowChecksums []uint32

func (c rowChecksums) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(&c[0])), 4*len(c)) }

func (c rowChecksums) areSameOnAllRanks(images *share.Array) (bool, error) {
	own := crc32.New(castagnoli)
	_, _ = own.Write(c.bytes()) // cannot fail
	sums, err := images.Group().Gather(images.String(), own.Sum(nil))
	return len(slices.CompactFunc(sums, bytes.Equal)) == 1, err
}

func (c rowChecksums) takeOfPixels(ctx context.Context, images *Array, decode fileDecoder) (errs []error, err error) {
	rowBytes := images.Values.Type().Bytes() / len(c)
	return eachFile(ctx, images.Paths, func(row int) error {
		pixels := tensor.AlignedBytes(rowBytes)
		_, err := decode(row, pixels)
		c[row] = crc32.Checksum(pixels, castagnoli)
		return err
	})
}

var checksumBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func checksumOfFile(path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	buffer := checksumBuffers.Get().(*[32 << 10]byte)
	defer checksumBuffers.Put(buffer)
	sum := crc32.New(castagnoli)
	_, err = io.CopyBuffer(sum, struct{ io.Reader }{file}, buffer[:]) // the file's own WriteTo would allocate a buffer
	return sum.Sum32(), err
}

// addOthersErrors is a collective, which also fails the job if the arrays' checksums differ.
func addOthersErrors(images *share.Array, errs []error) error {
	var own []share.Failure
	for row, err := range errs {
		if err != nil {
			own = append(own, share.Failure{Row: row, Message: files.Cause(err).Error()})
		}
	}
	all, err := images.Group().AllFailures(images.String(), own)
	for _, failure := range all {
		errs[failure.Row] = errors.New(failure.Message)
	}
	return err
}
