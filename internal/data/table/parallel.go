package table

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// inParallel calls work with each number below count, on all cores, and returns when all calls have.
func inParallel(count int, work func(i int)) {
	var next atomic.Int64
	take := func() {
		for i := next.Add(1) - 1; i < int64(count); i = next.Add(1) - 1 {
			work(int(i))
		}
	}
	var others sync.WaitGroup
	for range min(count, runtime.GOMAXPROCS(0)) - 1 {
		others.Go(take)
	}
	take()
	others.Wait()
}
