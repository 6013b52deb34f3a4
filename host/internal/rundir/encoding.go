package rundir

import (
	"fmt"
	"io"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
)

// ReadEncoding returns what WriteEncoding stored.
func (d *Dir) ReadEncoding() (*data.Encoding, error) {
	var text []byte
	file, err := d.open(encodingFile)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, safetensors.MaxHeaderBytes)) // the model's header holds a copy
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", encodingFile, files.Cause(err))
	}
	return data.ParseEncoding(text)
}
