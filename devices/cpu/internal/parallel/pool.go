// Package parallel spreads the tasks of a kernel over threads, at about a microsecond a dispatch.
package parallel

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Job is work that is split into independent tasks.
type Job interface {
	// Do runs one task. No two calls at a time get the same worker, which is below the
	// pool's Threads and serves to pick scratch memory. Any worker may get any task, so
	// results must not depend on it. Do must not wait for another task, nor call Run.
	Do(task, worker int)
}

// Fault is what a read of a bad address panics with, under debug.SetPanicOnFault. Run passes that of any task on to its caller.
type Fault interface {
	runtime.Error
	Addr() uintptr
}

// Pool is a set of workers. Its methods are safe to call concurrently; Runs take turns.
type Pool struct {
	threads int
	turn    sync.Mutex
	workers []worker // the first is whoever calls Run
	exited  sync.WaitGroup
	job     Job
	fault   atomic.Pointer[Fault]

	_          cacheLine
	round      atomic.Int64 // counts dispatches; closed after Close
	_          cacheLine
	unfinished atomic.Int64
	_          cacheLine
}

const (
	closed      = -1
	unknownCore = 0
)

type cacheLine [64]byte

// A worker starts on its own share of the tasks, so that kernels that split their data
// alike find it in the same core's cache, and then helps with the other shares.
type worker struct {
	unclaimed atomic.Int64 // the share is the tasks from end-unclaimed up to end
	end       int
	_         cacheLine
	waiter
	core atomic.Uint32 // where it last looked for tasks
	_    cacheLine
}

// NewPool returns a pool of at least one thread. Close releases it.
func NewPool(threads int) *Pool {
	threads = max(threads, 1)
	// Workers beyond GOMAXPROCS could only take time from the others.
	p := &Pool{threads: threads, workers: make([]worker, min(threads, runtime.GOMAXPROCS(0)))}
	for id := range p.workers {
		p.workers[id].bell = make(chan struct{}, 1)
		if id > 0 {
			p.exited.Go(func() { p.serve(id) })
		}
	}
	return p
}

// Threads returns the thread count that work should be split for.
func (p *Pool) Threads() int { return p.threads }

// Close stops the workers. Later Runs do all their tasks on the caller.
func (p *Pool) Close() {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.round.Store(closed)
	for id := range p.workers {
		p.workers[id].wake()
	}
	p.exited.Wait()
}

// Run calls job.Do for every task below tasks, with denormals flushed to zero, and returns
// when all are done. The caller is worker 0. Run allocates nothing.
func (p *Pool) Run(tasks int, job Job) {
	p.turn.Lock()
	defer p.turn.Unlock()
	active := min(tasks, len(p.workers))
	if active <= 1 || p.round.Load() == closed {
		defer restoreDenormals(flushDenormals())
		for task := range tasks {
			job.Do(task, 0)
		}
		return
	}
	p.job = job
	p.unfinished.Store(int64(tasks))
	for id := range active {
		w := &p.workers[id]
		w.end = tasks * (id + 1) / active
		w.unclaimed.Store(int64(w.end - tasks*id/active))
	}
	p.round.Add(1)
	for id := 1; id < active; id++ {
		p.workers[id].wake()
	}
	p.drain(0)
	p.workers[0].await(func() bool { return p.unfinished.Load() == 0 }, func() { p.giveWay(0) })
	p.job = nil
	if p.fault.Load() != nil {
		panic(*p.fault.Swap(nil))
	}
}

func (p *Pool) serve(id int) {
	debug.SetPanicOnFault(true)
	var seen int64
	for {
		p.workers[id].await(func() bool { return p.round.Load() != seen }, func() { p.giveWay(id) })
		if seen = p.round.Load(); seen == closed {
			return
		}
		if done := p.drain(id); done {
			p.workers[0].wake()
		}
	}
}

// giveWay lets other goroutines run, and other threads too if a worker is on this core. The system stacks workers
// when other programs want the cores, and spinning then holds up the very thread that it waits for.
// Yielding to those programs as well would cost a whole time slice for each kernel.
func (p *Pool) giveWay(id int) {
	runtime.Gosched()
	core := p.locate(id)
	for other := range p.workers {
		if other != id && core != unknownCore && p.workers[other].core.Load() == core {
			yieldCore()
			return
		}
	}
}

func (p *Pool) locate(id int) uint32 {
	core := currentCore()
	if own := &p.workers[id].core; own.Load() != core { // a store would take the line from the others' caches
		own.Store(core)
	}
	return core
}

// drain runs tasks until none is left to claim, and reports whether it finished the last.
// It reads the job only while it holds a task, so a Run never waits for a late worker.
func (p *Pool) drain(id int) bool {
	defer restoreDenormals(flushDenormals())
	p.locate(id)
	var finished int64
	for i := range p.workers {
		share := &p.workers[(id+i)%len(p.workers)]
		for left := share.unclaimed.Load(); left > 0; left = share.unclaimed.Load() {
			if share.unclaimed.CompareAndSwap(left, left-1) {
				p.do(share.end-int(left), id)
				finished++
			}
		}
	}
	return finished > 0 && p.unfinished.Add(-finished) == 0
}

// do keeps a fault until all workers have let go of the job's memory.
func (p *Pool) do(task, worker int) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case Fault:
			p.fault.Store(new(cause))
		default:
			panic(cause)
		}
	}()
	p.job.Do(task, worker)
}

// flushDenormals pins the goroutine first, because the mode belongs to the thread.
func flushDenormals() (previous uint64) {
	runtime.LockOSThread()
	previous = floatMode()
	setFloatMode(previous | flushBits)
	return previous
}

func restoreDenormals(previous uint64) {
	setFloatMode(previous)
	runtime.UnlockOSThread()
}
