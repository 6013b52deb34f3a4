//go:build !unix

package cluster

import "github.com/trainhost/trainhost/devices/internal/native"

func mapForGood(int) ([]byte, error) { return nil, native.Supported }
