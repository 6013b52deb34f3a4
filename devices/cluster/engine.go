package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	dataTag = iota
	noticeTag
)

// A round travels in pieces of at most pieceBytes. That bounds the staging buffers, and keeps counts within a C int.
const (
	pieceBytes   = 4 << 20
	stagingBytes = 2 * pieceBytes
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
	// next is the index of the round after the one under way.
	next int
	// piece is the part of that round whose requests are pending, and rest is what remains of it.
	piece, rest round
	pending     []requestID
	// incoming takes what is added or is bound for unstable memory, and outgoing what comes from such memory.
	incoming, outgoing []byte
	isStaged           bool // the piece arrives in incoming

	notices
}

func (e *engine) run() error {
	if err := e.prepare(); err != nil {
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

func (e *engine) prepare() error {
	if e.size > 1 {
		staging, err := e.memory.allocate(stagingBytes)
		if err != nil {
			return err
		}
		e.incoming, e.outgoing = staging[:pieceBytes], staging[pieceBytes:]
	}
	return e.prepareNotices()
}

// advance does all that it can without waiting.
func (e *engine) advance() error {
	for e.current != nil || e.dequeue() {
		if err := e.poll(&e.pending); err != nil || len(e.pending) > 0 {
			return err
		}
		e.finishPiece()
		if x := e.current; e.rest.isEmpty() {
			if e.next == len(x.rounds) {
				e.current = nil
				x.done <- struct{}{}
				continue
			}
			e.rest = x.rounds[e.next]
			e.next++
		}
		if err := e.beginPiece(); err != nil {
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

func (r round) isEmpty() bool { return r.send.begin == r.send.end && r.receive.begin == r.receive.end }

// cutPiece splits a span after at most pieceBytes.
func cutPiece(s span) (piece, rest span) {
	at := min(s.begin+pieceBytes, s.end)
	return span{s.begin, at}, span{at, s.end}
}

func (e *engine) beginPiece() error {
	e.piece = e.rest
	e.piece.send, e.rest.send = cutPiece(e.rest.send)
	e.piece.receive, e.rest.receive = cutPiece(e.rest.receive)
	peer := e.piece.peer
	e.awaited.Store(int64(peer))
	e.excused.Store(false)
	if target := e.piece.receive.of(e.current.data); len(target) > 0 {
		e.isStaged = e.piece.adds || !e.memory.holds(target)
		if e.isStaged {
			target = e.incoming[:len(target)]
		}
		request, err := e.transport.Receive(peer, dataTag, target)
		if err != nil {
			return err
		}
		e.pending = append(e.pending, request)
	}
	if source := e.piece.send.of(e.current.data); len(source) > 0 {
		if !e.memory.holds(source) {
			source = e.outgoing[:copy(e.outgoing, source)]
		}
		request, err := e.transport.Send(peer, dataTag, source)
		if err != nil {
			return err
		}
		e.pending = append(e.pending, request)
	}
	return nil
}

// finishPiece adds in rank order on both sides, since a sum of NaNs depends on which comes first.
func (e *engine) finishPiece() {
	if e.piece.isEmpty() {
		return
	}
	own := e.piece.receive.of(e.current.data)
	switch arrived := e.incoming[:len(own)]; {
	case !e.isStaged:
	case !e.piece.adds:
		copy(own, arrived)
	case e.piece.peer < e.rank:
		e.current.add(own, arrived, own)
	default:
		e.current.add(own, own, arrived)
	}
	e.piece = round{}
	e.rounds.Add(1)
}
