package table

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// inParallel does the tasks from 0 to count on all cores, and lends each a buffer of that many values.
// It returns the error of the first task that fails, so the result does not depend on the threads.
func inParallel(count, bufferSize int, do func(task int, buffer []float64) error) error {
	errs := make([]error, count)
	var next atomic.Int64
	var failed atomic.Bool
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), count) {
		workers.Go(func() {
			buffer := make([]float64, bufferSize)
			for !failed.Load() {
				task := int(next.Add(1)) - 1
				if task >= count {
					return
				}
				if errs[task] = do(task, buffer); errs[task] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
