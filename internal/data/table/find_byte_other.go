//go:build !amd64 || purego

package table

func findByte(piece *[64]byte, wanted byte) uint64 { return findByteGo(piece, wanted) }
