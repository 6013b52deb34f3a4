package source

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync"
	"unsafe"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/files"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fileChecksums has one for each file of an array that ranks divide, and is nil for any other. A rank decodes only its own
// files, but reads all, since it must notice if its copy of another's differs.
type fileChecksums []uint32

func newFileChecksums(images *Array) fileChecksums {
	if images.Divided == nil {
		return nil
	}
	return make(fileChecksums, len(images.Paths))
}

func (c fileChecksums) take(row int, content []byte) {
	if c != nil {
		c[row] = crc32.Checksum(content, castagnoli)
	}
}

var checksumBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (c fileChecksums) takeFile(row int, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := checksumBuffers.Get().(*[32 << 10]byte)
	defer checksumBuffers.Put(buffer)
	sum := crc32.New(castagnoli)
	_, err = io.CopyBuffer(sum, struct{ io.Reader }{file}, buffer[:]) // the file's own WriteTo would allocate a buffer
	c[row] = sum.Sum32()
	return err
}

// compare is a collective that checks that all ranks have the same files. It adds the errors of the others' rows to errs.
func (c fileChecksums) compare(images *share.Array, errs []error) error {
	images.AddToChecksum(unsafe.Slice((*byte)(unsafe.Pointer(&c[0])), 4*len(c)))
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
