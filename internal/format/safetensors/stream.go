package safetensors

import (
	"io"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Encode is Write for tensors that are part of another format.
func Encode(w io.Writer, tensors map[string]*tensor.Tensor) error {
	return EncodeWithMetadata(w, tensors, nil)
}

// Decode is Read for the size bytes of r.
func Decode(r io.ReaderAt, size int64) (map[string]*tensor.Tensor, error) {
	return decode(r, size, nil)
}

// EncodeFrom is Encode where some tensors have no Data, and a source writes their bytes when their turn comes.
func EncodeFrom(w io.Writer, tensors map[string]*tensor.Tensor, sources map[string]func(io.Writer) error) error {
	return encode(w, tensors, nil, sources)
}

// DecodeChosen is Decode for the tensors that load accepts, given where in r their bytes begin. The others have no Data.
func DecodeChosen(r io.ReaderAt, size int64, load func(name string, t tensor.Type, offset int64) bool) (map[string]*tensor.Tensor, error) {
	return decode(r, size, func(e entry) bool { return e.unsupported != "" || load(e.name, e.typ, e.begin) })
}
