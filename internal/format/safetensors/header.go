package safetensors

import (
	"io"

	"github.com/trainhost/trainhost/internal/tensor"
)

// MaxHeaderBytes is the format's own limit on a header, with its metadata.
const MaxHeaderBytes = maxHeaderBytes

// WriteHeaders starts a file whose tensors' bytes the caller writes next, in the order of names.
func WriteHeaders(w io.Writer, names []string, types map[string]tensor.Type, metadata map[string]string) error {
	return writeHeader(w, names, func(name string) tensor.Type { return types[name] }, metadata)
}
