package pjrt

import (
	"context"
	"fmt"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/internal/native"
)

// StartTime is long enough for a library to start on working hardware.
const StartTime = 2 * time.Minute

// Open is New, but gives up when ctx ends or after that time. libtpu waits for the other hosts of its slice without end.
func Open(ctx context.Context, config Config, limit time.Duration) (devices.Device, Info, error) {
	hung := fmt.Errorf("the PJRT library %s has not started in %v; check that its devices work and are free, "+
		"and that a TPU is no part of a slice of several hosts", config.Library, limit)
	ctx, cancel := native.WithTimeout(ctx, limit, hung)
	defer cancel()
	type opened struct {
		device devices.Device
		info   Info
	}
	open := func() (opened, error) {
		device, info, err := New(config)
		return opened{device, info}, err
	}
	result, err := unlessAbandoned(ctx, open, func(late opened) { _ = late.device.Close() })
	return result.device, result.info, err
}

// unlessAbandoned waits for native code, which nothing can interrupt, until ctx ends. discard gets a result that comes too late.
func unlessAbandoned[T any](ctx context.Context, work func() (T, error), discard func(T)) (T, error) {
	type outcome struct {
		result T
		err    error
	}
	ended := make(chan outcome)
	go func() {
		result, err := work()
		select {
		case ended <- outcome{result, err}:
		case <-ctx.Done():
			if err == nil {
				discard(result)
			}
		}
	}()
	select {
	case o := <-ended:
		return o.result, o.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
