package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	dataTag = iota
	noticeTag
)

// MPI moves messages only while it is polled. The engine shares its core with the kernels,
// so it polls without a pause only while they have nothing to do, and not for ever.
const (
	spinTime  = 50 * time.Millisecond
	busyPause = time.Millisecond
	idlePause = 50 * time.Millisecond
)

// engine runs a group's exchanges and notices on the transport's thread.
type engine struct {
	*Group
	transport transport

	current *exchange
	// next is the index of the round after the one whose requests are pending.
	next    int
	pending []requestID
	scratch []byte

	notices
}

func (e *engine) run() error {
	if err := e.listen(); err != nil {
		e.Fail(err)
		return err
	}
	pause := time.NewTimer(idlePause)
	defer pause.Stop()
	for active := time.Now(); !e.stopping.Load(); {
		rounds := e.rounds.Load()
		if e.Err() == nil {
			if err := e.advance(); err != nil {
				e.Fail(fmt.Errorf("between ranks %d and %d: %w", e.rank, e.awaited.Load(), err))
			}
		}
		switch over, err := e.serveNotices(); {
		case err != nil:
			e.Fail(err)
			return err
		case over && e.Err() == nil:
			return e.transport.Close()
		case over: // MPI cannot be shut down with messages under way
			return nil
		}
		if e.rounds.Load() != rounds {
			active = time.Now()
		}
		switch busy := e.current != nil && e.Err() == nil; {
		case busy && e.waiting.Load() && time.Since(active) < spinTime:
			e.transport.Yield()
			continue
		case busy || e.leaving.Load() || len(e.sending) > 0:
			pause.Reset(busyPause)
		default:
			pause.Reset(idlePause)
		}
		select {
		case <-pause.C:
		case <-e.bell:
			active = time.Now()
		}
	}
	return nil
}

// advance does all that it can without waiting.
func (e *engine) advance() error {
	for e.current != nil || e.dequeue() {
		if err := e.poll(&e.pending); err != nil || len(e.pending) > 0 {
			return err
		}
		x := e.current
		if e.next > 0 {
			e.finishRound(x.rounds[e.next-1])
		}
		if e.next == len(x.rounds) {
			e.current = nil
			x.done <- struct{}{}
			continue
		}
		e.next++
		if err := e.beginRound(x.rounds[e.next-1]); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) dequeue() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.queue) > 0 {
		e.current, e.next = e.queue[0], 0
		e.queue = slices.Delete(e.queue, 0, 1)
	}
	return e.current != nil
}

// poll removes the requests that have ended.
func (e *engine) poll(requests *[]requestID) (err error) {
	*requests = slices.DeleteFunc(*requests, func(r requestID) bool {
		done, failure := e.transport.Done(r)
		err = cmp.Or(err, failure)
		return done || failure != nil
	})
	return err
}

func (e *engine) beginRound(r round) error {
	e.awaited.Store(int64(r.peer))
	e.excused.Store(false)
	target := r.receive.of(e.current.data)
	if r.adds {
		if len(e.scratch) < len(target) {
			e.scratch = tensor.AlignedBytes(len(target))
		}
		target = e.scratch[:len(target)]
	}
	if len(target) > 0 {
		request, err := e.transport.Receive(r.peer, dataTag, target)
		if err != nil {
			return err
		}
		e.pending = append(e.pending, request)
	}
	if source := r.send.of(e.current.data); len(source) > 0 {
		request, err := e.transport.Send(r.peer, dataTag, source)
		if err != nil {
			return err
		}
		e.pending = append(e.pending, request)
	}
	return nil
}

// finishRound adds in rank order on both sides, since a sum of NaNs depends on which comes first.
func (e *engine) finishRound(r round) {
	switch own := r.receive.of(e.current.data); {
	case !r.adds:
	case r.peer < e.rank:
		e.current.add(own, e.scratch[:len(own)], own)
	default:
		e.current.add(own, own, e.scratch[:len(own)])
	}
	e.rounds.Add(1)
}
