package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// This file is the transport over an MPI library with Open MPI's or MPICH's ABI, which is loaded at run time.

// maxPiece keeps a message's count within a C int. Longer data goes as several, which MPI matches in order.
const maxPiece = 1 << 30

const finalPause = 100 * time.Millisecond

// startedWorld stays reachable for good: after a failure, MPI may still write to the memory that its requests pin.
var startedWorld atomic.Pointer[mpiWorld]

type mpiWorld struct {
	*mpiLibrary
	rank, size int32
	requests   requestSlots[mpiRequest]
	// The arguments and results of calls live here, so that polling allocates nothing.
	args   [7]uintptr
	handle uintptr // MPICH's take the low half
	flag   int32
	pinner runtime.Pinner
}

type mpiRequest struct {
	pinner runtime.Pinner
	pieces []uintptr
}

// startMPI starts MPI, which a process can do once. The calling goroutine must stay locked to its thread.
func startMPI(launch launchInfo) (transport, error) {
	w := &mpiWorld{}
	if !startedWorld.CompareAndSwap(nil, w) {
		return nil, errors.New("MPI can be started only once in a process")
	}
	w.pinner.Pin(w)
	defer keepSignals()()
	var err error
	if w.mpiLibrary, err = loadMPI(launch.libraries); err != nil {
		return nil, err
	}
	if err := w.call(w.initThread, 0, 0, threadFunneled, uintptr(unsafe.Pointer(&w.flag))); err != nil {
		return nil, err
	}
	if w.flag < threadFunneled {
		return nil, fmt.Errorf("%s was built without support for threads; set %s to another library", w.path, mpiVariable)
	}
	err = cmp.Or(
		w.call(w.setErrhandler, w.world, w.errorsReturn),
		w.call(w.commRank, w.world, uintptr(unsafe.Pointer(&w.rank))),
		w.call(w.commSize, w.world, uintptr(unsafe.Pointer(&w.size))))
	if err == nil && w.Size() != launch.Ranks {
		err = fmt.Errorf("the launcher started %d ranks, but %s sees %d, so they do not belong together; "+
			"set %s to the launcher's library, and under Slurm give srun --mpi=pmix or --mpi=pmi2",
			launch.Ranks, w.path, w.size, mpiVariable)
	}
	return w, err
}

func (w *mpiWorld) Rank() int { return int(w.rank) }
func (w *mpiWorld) Size() int { return int(w.size) }
func (w *mpiWorld) Yield()    { native.Call(w.schedYield.address) }

// Close pauses first. MPICH over UCX's TCP hangs in MPI_Finalize if a rank that still polls lets another get through it early.
func (w *mpiWorld) Close() error {
	time.Sleep(finalPause)
	return w.call(w.finalize)
}

func (w *mpiWorld) Send(to, tag int, data []byte) (requestID, error) {
	return w.post(w.isend, to, tag, data)
}

func (w *mpiWorld) Receive(from, tag int, data []byte) (requestID, error) {
	if from == anyRank {
		from = w.anySource
	}
	return w.post(w.irecv, from, tag, data)
}

func (w *mpiWorld) post(f mpiFunction, peer, tag int, data []byte) (requestID, error) {
	id, r := w.requests.Take()
	r.pinner.Pin(&data[0])
	for piece := range slices.Chunk(data, maxPiece) {
		w.args = [...]uintptr{
			uintptr(unsafe.Pointer(&piece[0])), uintptr(len(piece)), w.byteType, uintptr(peer), uintptr(tag), w.world, uintptr(unsafe.Pointer(&w.handle)),
		}
		if err := w.call(f, w.args[:]...); err != nil {
			return id, err
		}
		r.pieces = append(r.pieces, w.handle)
	}
	return id, nil
}

func (w *mpiWorld) Done(id requestID) (bool, error) {
	r := w.requests.At(id)
	for ; len(r.pieces) > 0; r.pieces = r.pieces[:len(r.pieces)-1] {
		w.handle = r.pieces[len(r.pieces)-1]
		args := append(w.args[:0], uintptr(unsafe.Pointer(&w.handle)), uintptr(unsafe.Pointer(&w.flag)), w.statusIgnore)
		if err := w.call(w.test, args...); err != nil || w.flag == 0 {
			return false, err
		}
	}
	r.pinner.Unpin()
	w.requests.Release(id)
	return true, nil
}
