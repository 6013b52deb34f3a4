package transport

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// InMemory returns the ends of a network within this process. It buffers nothing, which
// is the least that MPI promises: a send ends only when its receive does.
func InMemory(size int) []Transport {
	shared := &network{inboxes: make([][]*message, size), bells: make([]chan struct{}, size)}
	ends := make([]Transport, size)
	for rank := range ends {
		shared.bells[rank] = make(chan struct{}, 1)
		ends[rank] = &end{network: shared, rank: rank, pause: time.NewTimer(longestYield)}
	}
	return ends
}

type network struct {
	mu sync.Mutex
	// inboxes holds the sends that each rank has yet to receive, oldest first.
	inboxes [][]*message
	// bells tell each rank that one of its requests may have ended.
	bells []chan struct{}
}

const longestYield = 10 * time.Millisecond

func (n *network) ring(rank int) {
	select {
	case n.bells[rank] <- struct{}{}:
	default:
	}
}

type message struct {
	from, tag       int
	data            []byte
	receiving, done bool
}

type end struct {
	*network
	rank     int
	requests Slots[message]
	pause    *time.Timer
}

func (e *end) Rank() int    { return e.rank }
func (e *end) Size() int    { return len(e.inboxes) }
func (e *end) Close() error { return nil }

func (e *end) Yield() {
	e.pause.Reset(longestYield)
	select {
	case <-e.bells[e.rank]:
	case <-e.pause.C:
	}
}

func (e *end) Send(to, tag int, data []byte) (Request, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	r, m := e.requests.Take()
	*m = message{from: e.rank, tag: tag, data: data}
	e.inboxes[to] = append(e.inboxes[to], m)
	e.ring(to)
	return r, nil
}

func (e *end) Receive(from, tag int, data []byte) (Request, error) {
	r, m := e.requests.Take()
	*m = message{from: from, tag: tag, data: data, receiving: true}
	return r, nil
}

func (e *end) Done(r Request) (bool, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := e.requests.At(r)
	if m.receiving {
		inbox := e.inboxes[e.rank]
		at := slices.IndexFunc(inbox, func(sent *message) bool { return sent.tag == m.tag && (m.from == AnyRank || m.from == sent.from) })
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
