package rundir

import (
	"fmt"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
)

// mostEncodingBytes is the size of the largest header that a model's file, which holds a copy, may have.
const mostEncodingBytes = 100_000_000

// ReadEncoding returns what WriteEncoding stored.
func (d *Dir) ReadEncoding() (*data.Encoding, error) {
	text, err := files.ReadBounded(filepath.Join(d.Path, encodingFile), mostEncodingBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", encodingFile, files.Cause(err))
	}
	return data.ParseEncoding(text)
}
