//go:build !purego

package table

// findByte is findByteGo in assembly, since every byte of a table passes through it. Every amd64 has SSE2.
//
//go:noescape
func findByte(piece *[64]byte, wanted byte) uint64
