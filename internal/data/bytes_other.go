//go:build !amd64 || purego

package data

func scaleBytes(to []float32, from []byte, scale float32) { scaleBytesGo(to, from, scale) }
