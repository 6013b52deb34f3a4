package cluster

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trainhost/trainhost/internal/tensor"
)

// newMemoryNetwork returns the ends of a network within this process. It buffers nothing, which
// is the least that MPI promises: a send ends only when its receive does.
func newMemoryNetwork(size int) []transport {
	shared := &memoryNetwork{inboxes: make([][]*memoryMessage, size), bells: make([]chan struct{}, size)}
	ends := make([]transport, size)
	for rank := range ends {
		shared.bells[rank] = make(chan struct{}, 1)
		ends[rank] = &memoryEnd{memoryNetwork: shared, rank: rank, memory: stableMemory{source: fromHeap}, pause: time.NewTimer(longestYield)}
	}
	return ends
}

// fromHeap is stable enough where nothing remembers addresses.
func fromHeap(size int) ([]byte, error) { return tensor.AlignedBytes(size), nil }

type memoryNetwork struct {
	mu sync.Mutex
	// inboxes holds the sends that each rank has yet to receive, oldest first.
	inboxes [][]*memoryMessage
	// bells tell each rank that one of its requests may have ended.
	bells []chan struct{}
}

const longestYield = 10 * time.Millisecond

func (n *memoryNetwork) ring(rank int) {
	select {
	case n.bells[rank] <- struct{}{}:
	default:
	}
}

type memoryMessage struct {
	from, tag       int
	data            []byte
	receiving, done bool
}

type memoryEnd struct {
	*memoryNetwork
	rank     int
	memory   stableMemory
	requests requestSlots[memoryMessage]
	pause    *time.Timer
}

func (e *memoryEnd) Rank() int    { return e.rank }
func (e *memoryEnd) Size() int    { return len(e.inboxes) }
func (e *memoryEnd) Close() error { return nil }

func (e *memoryEnd) Memory() *stableMemory { return &e.memory }

func (e *memoryEnd) Yield() {
	e.pause.Reset(longestYield)
	select {
	case <-e.bells[e.rank]:
	case <-e.pause.C:
	}
}

func (e *memoryEnd) Send(to, tag int, data []byte) (requestID, error) {
	if !e.memory.holds(data) {
		return 0, errUnstable
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	r, m := e.requests.Take()
	*m = memoryMessage{from: e.rank, tag: tag, data: data}
	e.inboxes[to] = append(e.inboxes[to], m)
	e.ring(to)
	return r, nil
}

func (e *memoryEnd) Receive(from, tag int, data []byte) (requestID, error) {
	if !e.memory.holds(data) {
		return 0, errUnstable
	}
	r, m := e.requests.Take()
	*m = memoryMessage{from: from, tag: tag, data: data, receiving: true}
	return r, nil
}

func (e *memoryEnd) Done(r requestID) (bool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := e.requests.At(r)
	if m.receiving {
		inbox := e.inboxes[e.rank]
		at := slices.IndexFunc(inbox, func(sent *memoryMessage) bool {
			return sent.tag == m.tag && (m.from == anyRank || m.from == sent.from)
		})
		if at < 0 {
			return false, nil
		}
		sent := inbox[at]
		if len(sent.data) != len(m.data) {
			return false, fmt.Errorf("rank %d sent %d bytes instead of %d", sent.from, len(sent.data), len(m.data))
		}
		copy(m.data, sent.data)
		e.ring(sent.from)
		sent.done, m.done, e.inboxes[e.rank] = true, true, slices.Delete(inbox, at, at+1)
	}
	if m.done {
		e.requests.Release(r)
	}
	return m.done, nil
}
