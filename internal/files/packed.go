package files

import (
	"archive/zip"
	"errors"
	"io"
	"math"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
)

// ErrCutShort is the error for a file that ends too early.
var ErrCutShort = errors.New("the file is cut short; copy or download it again")

// ErrManyMembers is the error of OpenZip for an archive that lists more than about 50,000 files.
var ErrManyMembers = errors.New("the archive lists too many files")

// mostDirectoryBytes bounds an archive's list of members, which takes several times that in memory.
const mostDirectoryBytes = 4 << 20

// OpenZip is zip.NewReader for an archive that is not trusted.
func OpenZip(r io.ReaderAt, size int64) (*zip.Reader, error) {
	directory := &boundedReader{ReaderAt: r, left: mostDirectoryBytes}
	archive, err := zip.NewReader(directory, size)
	if err != nil {
		return nil, err
	}
	directory.left = math.MaxInt64
	archive.RegisterDecompressor(zip.Deflate, flate.NewReader)
	return archive, nil
}

// boundedReader fails once it has read too much.
type boundedReader struct {
	io.ReaderAt
	left int64
}

func (r *boundedReader) ReadAt(p []byte, offset int64) (int, error) {
	r.left -= int64(len(p))
	if r.left < 0 {
		return 0, ErrManyMembers
	}
	return r.ReaderAt.ReadAt(p, offset)
}

// Allowance is how many more bytes a file may unpack to. It bounds the time that a file takes where the memory limit
// does not: a long text that a million cells refer to is kept once, but is looked at for each.
// Any goroutine may spend it.
type Allowance struct{ left atomic.Int64 }

// NewAllowance returns that of a file with so many bytes. Past the first gibibyte it is about what gzip can reach.
func NewAllowance(size int64) *Allowance {
	a := &Allowance{}
	a.left.Store(1<<30 + 1000*size)
	return a
}

// ErrUnpacksTooFar is the error of Allowance.Spend.
var ErrUnpacksTooFar = errors.New("the file unpacks to over 1 GiB and a thousand times its size; " +
	"if it is not damaged, save it without its long texts")

// Spend counts bytes that are about to be unpacked.
func (a *Allowance) Spend(bytes int) error {
	if a.left.Add(-int64(bytes)) < 0 {
		return ErrUnpacksTooFar
	}
	return nil
}
