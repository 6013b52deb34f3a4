//go:build !purego

package data

// scaleBytes is in assembly because every image passes through it in every epoch,
// and in Go it takes a twentieth of a small model's step. Every amd64 has SSE2.
func scaleBytes(to []float32, from []byte, scale float32) {
	whole := len(from) &^ 15
	scaleBytesSSE2(to[:whole], from[:whole], scale)
	scaleBytesGo(to[whole:], from[whole:], scale)
}

//go:noescape
func scaleBytesSSE2(to []float32, from []byte, scale float32)
