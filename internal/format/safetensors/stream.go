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
