// Package cluster joins the processes of one job, its ranks, and spreads a device's collectives over them.
//
// Start with Group, in this file, and with Spread, in device.go, which wraps a device. An engine runs a group's exchanges
// over a transport: MPI (mpi*.go), or memory when all ranks are in one process.
//
// Like package devices, it connects the host's own parts. Embedders use host.JoinCluster.
package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trainhost/trainhost/devices/internal/native"
	"github.com/trainhost/trainhost/internal/tensor"
)

// ErrNoLauncher is the error of Join in a process that no MPI launcher started.
var ErrNoLauncher = errors.New("no MPI launcher started this process")

// Group is one rank's membership of a job. All ranks must call its collectives in the same
// order, each from one goroutine at a time. After one has failed, all later ones do.
type Group struct {
	rank, size int
	machine    machine
	timeout    time.Duration
	timer      *time.Timer
	vote       *exchange
	memory     *stableMemory
	buffers    buffers

	mu    sync.Mutex
	queue []*exchange // those that the engine has yet to begin
	// bell wakes the engine after any change that it should see.
	bell chan struct{}

	// waiting says that the caller is blocked, and probing that it has been for long.
	waiting, probing atomic.Bool
	// rounds counts the pieces completed. awaited is the peer of the current one, and excused says that it answered a probe.
	rounds, awaited atomic.Int64
	excused         atomic.Bool

	failure  atomic.Pointer[error]
	failed   chan struct{}
	leaving  atomic.Bool
	reported atomic.Bool // rank 0 has shown the failure
	stopping atomic.Bool
	ended    chan error // the engine's result

	// continued takes SIGCONT, and isWarned says that some rank's has come with a vote.
	continued chan os.Signal
	isWarned  bool
}

// Join connects to the other ranks that an MPI launcher started. A rank that keeps another waiting for timeout fails the job.
func Join(ctx context.Context, timeout time.Duration) (*Group, error) {
	launch, err := detectLaunch(thisProcess())
	switch {
	case err != nil:
		return nil, err
	case launch.ranks == 1 && launch.isExact:
		return InProcess(1, timeout)[0], nil
	}
	g := newGroup(timeout)
	// The engine must get its turn while kernels hold every other processor.
	runtime.GOMAXPROCS(g.machine.Processors + 1)
	hung := fmt.Errorf("MPI did not connect them within %v; check that all have started and can reach each other", timeout)
	ctx, cancel := native.WithTimeout(ctx, timeout, hung)
	defer cancel()
	select {
	case err = <-g.open(func() (transport, error) {
		runtime.LockOSThread()
		return startMPI(launch)
	}):
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot join the other ranks: %w\n"+
			"%s says that a launcher started this process; if it is a job of its own, set %s=none", err, launch.evidence, mpiVariable)
	}
	if launch.warnsOfKill {
		notifyOfContinue(g.continued)
	}
	return g, nil
}

// InProcess returns all ranks of a group that needs no MPI.
func InProcess(size int, timeout time.Duration) []*Group {
	groups := make([]*Group, size)
	for rank, end := range newMemoryNetwork(size) {
		groups[rank] = newGroup(timeout)
		<-groups[rank].open(func() (transport, error) { return end, nil })
	}
	return groups
}

func newGroup(timeout time.Duration) *Group {
	return &Group{
		machine: thisMachine(), timeout: timeout, timer: time.NewTimer(timeout),
		bell: make(chan struct{}, 1), failed: make(chan struct{}), ended: make(chan error, 1), continued: make(chan os.Signal, 1),
	}
}

// open starts the goroutine that makes every call to the transport. connect may lock it to its thread.
func (g *Group) open(connect func() (transport, error)) <-chan error {
	opened := make(chan error, 1)
	go func() {
		defer runtime.UnlockOSThread()
		t, err := connect()
		if err != nil {
			opened <- err
			return
		}
		g.rank, g.size, g.memory = t.Rank(), t.Size(), t.Memory()
		opened <- nil
		g.ended <- (&engine{Group: g, transport: t}).run()
	}()
	return opened
}

// Rank returns this process's number, from 0.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.size }

// exchange is a collective on one buffer. It can be repeated without allocating.
type exchange struct {
	// data may be any memory. Unless it is stable, the engine copies it on its way.
	data   []byte
	rounds []round
	add    func(sum, a, b []byte)
	done   chan struct{}
	// underWay says that a bucket has been started, and that no replica has waited for it.
	underWay bool
}

func (g *Group) newGather(data []byte, offsets []int) *exchange {
	return &exchange{data: data, rounds: newButterfly(g.rank, g.size).gatherRounds(offsets), done: make(chan struct{}, 1)}
}

func (g *Group) evenOffsets(partBytes int) []int {
	offsets := make([]int, g.size+1)
	for rank := range offsets {
		offsets[rank] = rank * partBytes
	}
	return offsets
}

// start hands x to the engine, which runs exchanges in the order of their starts.
func (g *Group) start(x *exchange) {
	g.mu.Lock()
	g.queue = append(g.queue, x)
	g.mu.Unlock()
	g.ring()
}

func (g *Group) ring() {
	select {
	case g.bell <- struct{}{}:
	default:
	}
}

func (g *Group) run(ctx context.Context, x *exchange) error {
	g.waiting.Store(true) // so that the engine polls at once
	g.start(x)
	return g.wait(ctx, x)
}

// Gather returns what each rank gave, in rank order. The parts may differ in length.
func (g *Group) Gather(ctx context.Context, own []byte) ([][]byte, error) {
	return g.GatherInto(ctx, nil, own)
}

// GatherInto is Gather with the parts in buffer, if they fit. After a failure the buffer must not be used again.
func (g *Group) GatherInto(ctx context.Context, buffer, own []byte) ([][]byte, error) {
	const width = 8
	lengths := g.newGather(make([]byte, g.size*width), g.evenOffsets(width))
	binary.LittleEndian.PutUint64(lengths.data[g.rank*width:], uint64(len(own)))
	if err := g.run(ctx, lengths); err != nil {
		return nil, err
	}
	offsets := make([]int, g.size+1)
	for rank := range g.size {
		offsets[rank+1] = offsets[rank] + int(binary.LittleEndian.Uint64(lengths.data[rank*width:]))
	}
	if len(buffer) < offsets[g.size] {
		buffer = tensor.AlignedBytes(offsets[g.size])
	}
	x := g.newGather(buffer, offsets)
	copy(x.data[offsets[g.rank]:], own)
	parts := make([][]byte, g.size)
	for rank := range parts {
		parts[rank] = x.data[offsets[rank]:offsets[rank+1]:offsets[rank+1]]
	}
	return parts, g.run(ctx, x)
}

// Broadcast returns what rank 0 gave.
func (g *Group) Broadcast(ctx context.Context, data []byte) ([]byte, error) {
	if g.rank != 0 {
		data = nil
	}
	parts, err := g.Gather(ctx, data)
	if err != nil {
		return nil, err
	}
	return parts[0], nil
}

// Any reports whether any rank said yes. It allocates only the first time.
func (g *Group) Any(ctx context.Context, yes bool) (bool, error) {
	if g.vote == nil {
		g.vote = g.newSum(tensor.AlignedBytes(2*tensor.Int32.Size()), tensor.Int32)
	}
	if err := g.Err(); err != nil { // the engine may still hold the buffer
		return false, err
	}
	const yeses, warnings = 0, 1
	counts := tensor.View[int32](g.vote.data)
	clear(counts)
	if yes {
		counts[yeses] = 1
	}
	select {
	case <-g.continued:
		counts[warnings] = 1
	default:
	}
	if err := g.run(ctx, g.vote); err != nil {
		return false, err
	}
	g.isWarned = g.isWarned || counts[warnings] > 0
	return counts[yeses] > 0, nil
}

// TakeWarning reports whether the launcher may be about to kill the job, once for each sign of that.
// The sign travels with Any, so all ranks get the same answer.
//
// Open MPI ends a job with SIGCONT, SIGTERM and SIGKILL, which in version 5 are only a quarter of a second apart.
// SIGCONT also wakes a suspended job, so it is a reason to save but none to stop.
func (g *Group) TakeWarning() bool {
	was := g.isWarned
	g.isWarned = false
	return was
}

func (g *Group) newSum(data []byte, dtype tensor.DType) *exchange {
	return &exchange{
		data: data, rounds: newButterfly(g.rank, g.size).sumRounds(len(data)/dtype.Size(), dtype.Size()),
		add: adders[dtype], done: make(chan struct{}, 1),
	}
}

var adders = map[tensor.DType]func(sum, a, b []byte){tensor.Float32: add[float32], tensor.Int32: add[int32], tensor.Int64: add[int64]}

func add[T float32 | int32 | int64](sum, a, b []byte) {
	sums := tensor.View[T](sum)
	x, y := tensor.View[T](a)[:len(sums)], tensor.View[T](b)[:len(sums)]
	for ; len(sums) >= 8; sums, x, y = sums[8:], x[8:], y[8:] { // unrolled, since the compiler makes no vector code
		s, a, b := (*[8]T)(sums), (*[8]T)(x), (*[8]T)(y)
		s[0], s[1], s[2], s[3] = a[0]+b[0], a[1]+b[1], a[2]+b[2], a[3]+b[3]
		s[4], s[5], s[6], s[7] = a[4]+b[4], a[5]+b[5], a[6]+b[6], a[7]+b[7]
	}
	for i := range sums {
		sums[i] = x[i] + y[i]
	}
}
