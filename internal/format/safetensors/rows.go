package safetensors

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

var errChanged = errors.New("the file was cut short or changed while it was in use; leave it as it is until the run ends")

// Rows is a tensor that stays in its file. It holds no file open.
type Rows struct {
	path  string
	seen  fs.FileInfo
	typ   tensor.Type
	begin int64
}

// RowReader reads a tensor's rows until it is closed.
type RowReader struct {
	rows *Rows
	file *os.File
}

// Open fails if the file is no longer the one whose header was read.
func (r *Rows) Open() (RowReader, error) {
	info, err := os.Stat(r.path)
	if err == nil && (info.Size() != r.seen.Size() || !info.ModTime().Equal(r.seen.ModTime())) {
		err = errChanged
	}
	var file *os.File
	if err == nil {
		file, err = os.Open(r.path)
	}
	return RowReader{rows: r, file: file}, r.name(err)
}

func (r *Rows) name(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.path, files.Cause(err))
}

// Read fills data with the rows from first on.
func (r RowReader) Read(data []byte, first int) error {
	typ := r.rows.typ
	_, err := r.file.ReadAt(data, r.rows.begin+int64(first)*int64(typ.Shape[1:].Size()*typ.DType.Size()))
	if errors.Is(err, io.EOF) {
		err = errChanged
	}
	tidy(typ.DType, data)
	return r.rows.name(err)
}

// Close releases the file.
func (r RowReader) Close() error { return r.file.Close() }

// tidy makes every true a 1.
func tidy(dtype tensor.DType, data []byte) {
	if dtype == tensor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
}
