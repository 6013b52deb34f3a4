//go:build !linux

package isa

func permitTiles() bool { return false }
