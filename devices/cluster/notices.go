package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"time"
)

// A notice is a message outside the collectives: its kind, the rank that it is about (4 bytes), and text padded with zeros.
const (
	noticeBytes = 4000
	textOffset  = 5
)

type noticeKind byte

const (
	// failedNotice and refusedNotice go to rank 0, which passes the first one on to all.
	failedNotice noticeKind = iota
	refusedNotice
	// probeNotice asks a peer that is late whether it is waiting itself, and excuseNotice says yes.
	probeNotice
	excuseNotice
	// partingNotice comes from rank 0 once it has shown a failure. A rank also sends it to itself, to end its last receive.
	partingNotice
	noticeKinds
)

// flushTime bounds rank 0's wait for its last notices, which a stalled rank never takes.
const flushTime = time.Second

// notices is the engine's state for them.
type notices struct {
	inbox []byte
	// outbox has room for one of each kind, which is enough: all notices of a kind that a rank sends are the same.
	outbox []byte
	// listening holds the receive of the next notice, until the parting one has come.
	listening, sending []requestID
	announced          bool
	parted             time.Time
}

func (e *engine) prepareNotices() error {
	boxes, err := e.memory.allocate(int(1+noticeKinds) * noticeBytes)
	if err != nil {
		return err
	}
	e.inbox, e.outbox = boxes[:noticeBytes], boxes[noticeBytes:]
	return e.listen()
}

func (e *engine) listen() error {
	request, err := e.transport.Receive(anyRank, noticeTag, e.inbox)
	e.listening = append(e.listening, request)
	return err
}

// notify drops its error: a notice is the last resort, and the timeout stands behind it.
func (e *engine) notify(to int, notice []byte) {
	if request, err := e.transport.Send(to, noticeTag, notice); err == nil {
		e.sending = append(e.sending, request)
	}
}

func (e *engine) notifyOthers(notice []byte) {
	for rank := 1; rank < e.size; rank++ {
		e.notify(rank, notice)
	}
}

func (e *engine) writeNotice(kind noticeKind, rank int, text string) []byte {
	notice := e.outbox[int(kind)*noticeBytes:][:noticeBytes]
	notice[0] = byte(kind)
	binary.LittleEndian.PutUint32(notice[1:], uint32(rank))
	copy(notice[textOffset:], text)
	return notice
}

// serveNotices takes and sends those that are due, and reports whether the engine's work is over.
func (e *engine) serveNotices() (over bool, err error) {
	if len(e.listening) > 0 {
		if err = e.poll(&e.listening); err == nil && len(e.listening) == 0 {
			err = e.heed()
		}
		if err != nil {
			return true, err
		}
	}
	if e.probing.Swap(false) {
		e.notify(int(e.awaited.Load()), e.writeNotice(probeNotice, e.rank, ""))
	}
	failure := e.Err()
	if failure != nil && !e.announced {
		e.announce(failure)
	}
	if e.leaving.Load() && e.parted.IsZero() {
		switch e.parted = time.Now(); {
		case failure == nil:
			e.notify(e.rank, e.writeNotice(partingNotice, e.rank, ""))
		case e.rank == 0:
			e.notifyOthers(e.writeNotice(partingNotice, 0, ""))
		}
	}
	_ = e.poll(&e.sending) // as in notify
	switch {
	case e.parted.IsZero():
		return false, nil
	case failure != nil && e.rank == 0:
		return len(e.sending) == 0 || time.Since(e.parted) > flushTime, nil
	default:
		return len(e.listening) == 0 && (failure != nil || len(e.sending) == 0), nil
	}
}

func (e *engine) announce(failure error) {
	e.announced = true
	remote, relayed := errors.AsType[*RankError](failure)
	if !relayed {
		_, refused := errors.AsType[refusal](failure)
		remote = &RankError{Rank: e.rank, Message: failure.Error(), Refused: refused}
	}
	kind := failedNotice
	if remote.Refused {
		kind = refusedNotice
	}
	if notice := e.writeNotice(kind, remote.Rank, remote.Message); e.rank == 0 {
		e.notifyOthers(notice)
	} else if !relayed {
		e.notify(0, notice)
	}
}

// heed acts on the notice that has arrived.
func (e *engine) heed() error {
	rank := int(binary.LittleEndian.Uint32(e.inbox[1:]))
	switch kind := noticeKind(e.inbox[0]); kind {
	case failedNotice, refusedNotice:
		text := string(bytes.TrimRight(e.inbox[textOffset:], "\x00"))
		e.Fail(&RankError{Rank: rank, Message: strings.ToValidUTF8(text, ""), Refused: kind == refusedNotice})
	case probeNotice:
		if e.waiting.Load() {
			e.notify(rank, e.writeNotice(excuseNotice, e.rank, ""))
		}
	case excuseNotice:
		if int64(rank) == e.awaited.Load() {
			e.excused.Store(true)
		}
	case partingNotice:
		e.reported.Store(rank != e.rank)
		return nil
	}
	return e.listen()
}
