package rundir

import (
	"fmt"
	"io"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
)

// mostEncodingBytes is the size of the largest header that a model's file, which holds a copy, may have.
const mostEncodingBytes = 100_000_000

// ReadEncoding returns what WriteEncoding stored.
func (d *Dir) ReadEncoding() (*data.Encoding, error) {
	var text []byte
	file, err := d.open(encodingFile)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, mostEncodingBytes))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", encodingFile, files.Cause(err))
	}
	return data.ParseEncoding(text)
}
