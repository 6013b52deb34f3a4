//go:build !linux

package parallel

func currentCore() uint32 { return unknownCore }

func yieldCore() {}
