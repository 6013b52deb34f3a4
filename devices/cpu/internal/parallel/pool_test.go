package parallel

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type jobFunc func(task, worker int)

func (f jobFunc) Do(task, worker int) { f(task, worker) }

func TestEveryTaskRunsOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	var pools sync.WaitGroup
	for i := range 32 {
		pools.Go(func() {
			pool := NewPool(i % 8)
			busy := make([]atomic.Bool, pool.Threads())
			for round := range 60 {
				switch round {
				case 20:
					time.Sleep(3 * spinTime) // so that the workers park
				case 55:
					pool.Close()
				}
				runs := make([]int, round%23)
				pool.Run(len(runs), jobFunc(func(task, worker int) {
					if busy[worker].Swap(true) {
						t.Errorf("worker %d runs two tasks at once", worker)
					}
					if round == 30 && worker > 0 {
						time.Sleep(3 * spinTime) // so that the caller parks
					}
					runs[task]++
					busy[worker].Store(false)
				}))
				for task, n := range runs {
					if n != 1 {
						t.Errorf("task %d of %d ran %d times", task, len(runs), n)
					}
				}
			}
		})
	}
	pools.Wait()
}

var smallestNormal = math.Float32frombits(1 << 23)

func flushes() bool { return math.Float32bits(smallestNormal/2) == 0 }

func TestDenormalsAreFlushedOnlyInJobs(t *testing.T) {
	if flushBits == 0 {
		t.Skip("this architecture keeps denormals")
	}
	pool := NewPool(2)
	defer pool.Close()
	for tasks := range 20 {
		pool.Run(tasks, jobFunc(func(int, int) {
			outside := make(chan bool)
			go func() { outside <- flushes() }()
			if <-outside || !flushes() {
				t.Error("a job, and no other goroutine, should flush denormals")
			}
		}))
		if flushes() {
			t.Fatal("the caller still flushes denormals")
		}
	}
}

func TestRunAllocatesNothing(t *testing.T) {
	pool := NewPool(2)
	defer pool.Close()
	if n := testing.AllocsPerRun(100, func() { pool.Run(4, jobFunc(func(int, int) {})) }); n != 0 {
		t.Errorf("Run allocates %v times", n)
	}
}

func BenchmarkDispatch(b *testing.B) {
	pool := NewPool(runtime.GOMAXPROCS(0))
	defer pool.Close()
	for b.Loop() {
		pool.Run(pool.Threads(), jobFunc(func(int, int) {}))
	}
}
