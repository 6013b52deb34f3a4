package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/trainhost/trainhost/devices/internal/native"
)

// This file is the transport over an MPI library, which is loaded at run time.

const finalPause = 100 * time.Millisecond

// librarySettings apply unless the user has others. With affinity, MVAPICH binds a rank to one core and
// allows it no threads. Cray's PMI would fork the ranks, and a fork has only one of Go's threads.
var librarySettings = map[string]string{"MV2_ENABLE_AFFINITY": "0", "MVP_ENABLE_AFFINITY": "0", "PMI_NO_FORK": "1"}

var mpiStarted atomic.Bool

type mpiWorld struct {
	*mpiLibrary
	*mpiResults
	memory   stableMemory
	requests requestSlots[uintptr]
	// args lets polling allocate nothing.
	args [7]uintptr
}

// mpiResults is what calls write. It lies in stable memory.
type mpiResults struct {
	handle           uintptr // MPICH's take the low half
	flag, rank, size int32
}

// startMPI starts MPI, which a process can do once. The calling goroutine must stay locked to its thread.
func startMPI(launch launchInfo) (transport, error) {
	if mpiStarted.Swap(true) {
		return nil, errors.New("MPI can be started only once in a process")
	}
	w := &mpiWorld{memory: stableMemory{source: mapForGood}}
	results, err := w.memory.allocate(int(unsafe.Sizeof(mpiResults{})))
	if err != nil {
		return nil, err
	}
	w.mpiResults = (*mpiResults)(unsafe.Pointer(&results[0]))
	defer native.KeepSignals()()
	for name, value := range librarySettings {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, value) // fails only for a malformed name
		}
	}
	if w.mpiLibrary, err = loadMPI(launch.libraries); err != nil {
		return nil, err
	}
	if err := w.call(w.initThread, 0, 0, uintptr(w.threadFunneled), uintptr(unsafe.Pointer(&w.flag))); err != nil {
		return nil, err
	}
	if w.flag < w.threadFunneled {
		return nil, fmt.Errorf("%s does not allow threads; turn off its own binding to cores, or set %s to another library", w.path, mpiVariable)
	}
	err = cmp.Or(
		w.call(w.setErrhandler, w.world, w.errorsReturn),
		w.call(w.commRank, w.world, uintptr(unsafe.Pointer(&w.rank))),
		w.call(w.commSize, w.world, uintptr(unsafe.Pointer(&w.size))))
	if err == nil {
		err = launch.check(w.path, w.Size())
	}
	return w, err
}

func (w *mpiWorld) Rank() int { return int(w.rank) }
func (w *mpiWorld) Size() int { return int(w.size) }
func (w *mpiWorld) Yield()    { native.Call(w.schedYield.address) }

func (w *mpiWorld) Memory() *stableMemory { return &w.memory }

// Close pauses first. MPICH over UCX's TCP hangs in MPI_Finalize if a rank that still polls lets another get through it early.
func (w *mpiWorld) Close() error {
	time.Sleep(finalPause)
	name, err := w.name()
	if err = cmp.Or(err, w.call(w.finalize)); err != nil || !partsAtExit.Match(name) {
		return err
	}
	defer native.KeepSignals()()
	return native.Close(w.loaded)
}

// partsAtExit matches the libraries whose recent versions take leave of the launcher in an exit handler, which unloading runs too.
// Without that, the launcher takes the first rank that exits for one that crashed, and kills the others.
var partsAtExit = regexp.MustCompile(`^(MPICH|MVAPICH)`)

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
	if !w.memory.holds(data) {
		return 0, errUnstable
	}
	request := uintptr(unsafe.Pointer(&w.handle))
	w.args = [...]uintptr{addressOf(data), uintptr(len(data)), w.byteType, uintptr(peer), uintptr(tag), w.world, request}
	if err := w.call(f, w.args[:]...); err != nil {
		return 0, err
	}
	id, handle := w.requests.Take()
	*handle = w.handle
	return id, nil
}

func (w *mpiWorld) Done(id requestID) (bool, error) {
	w.handle = *w.requests.At(id)
	args := append(w.args[:0], uintptr(unsafe.Pointer(&w.handle)), uintptr(unsafe.Pointer(&w.flag)), w.statusIgnore)
	if err := w.call(w.test, args...); err != nil || w.flag == 0 {
		return false, err
	}
	w.requests.Release(id)
	return true, nil
}
