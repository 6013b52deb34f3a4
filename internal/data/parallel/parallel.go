// Package parallel spreads the numbered tasks of reading data over all cores.
package parallel

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Each does the tasks from 0 to count, and starts no more once one has failed or ctx has ended.
// Its error is that of the first task that fails, so it does not depend on the threads.
func Each(ctx context.Context, count int, do func(task int) error) error {
	return EachWithBuffer(ctx, count, 0, func(task int, _ []float64) error { return do(task) })
}

// EachWithBuffer is Each, and lends each task a buffer of that many values.
func EachWithBuffer(ctx context.Context, count, bufferSize int, do func(task int, buffer []float64) error) error {
	var next atomic.Int64
	take := func() int { return int(next.Add(1)) - 1 }

	var lock sync.Mutex
	var failure error
	firstFailed := count
	fail := func(task int, err error) {
		next.Store(int64(count))
		lock.Lock()
		defer lock.Unlock()
		if task < firstFailed {
			firstFailed = task
			failure = err
		}
	}

	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), count) {
		workers.Go(func() {
			buffer := make([]float64, bufferSize)
			for task := take(); task < count && ctx.Err() == nil; task = take() {
				if err := do(task, buffer); err != nil {
					fail(task, err)
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(ctx.Err(), failure)
}
