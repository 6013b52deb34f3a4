// Package schedule decides in which order kernels run, and where their results live.
package schedule

import "slices"

// Buffer is the memory of one value.
type Buffer struct {
	Bytes int
	// Home is the buffer whose memory this one is in. The caller sets it to the buffer itself for
	// memory outside the arena. It stays nil for buffers in the arena.
	Home *Buffer
	// Replaces asks for the memory of a variable. Order grants that, by setting Home, if whatever
	// the variable holds until then can be read first. Buffers that ask for the same variable must
	// depend on each other.
	Replaces *Buffer
	// Offset is the place in the arena, which Pack sets.
	Offset int

	readers  []*Task
	unread   int     // readers that have yet to run
	occupant *Buffer // for a variable, what has replaced it so far
	waiting  []*Task // for the readers to finish
}

// Task is a kernel.
type Task struct {
	// ID is the caller's.
	ID int
	// Reads has no repeats. Every buffer is written by at most one task.
	Reads, Writes []*Buffer
	// Rank orders the tasks that nothing else does, lowest first.
	Rank int
	// After, if set, runs earlier.
	After *Task
	// InPlace reports whether one of Writes may be the very memory of read.
	InPlace func(write int, read *Buffer) bool

	unmet     int
	followers []*Task
	state     state
}

type state uint8

const (
	pending state = iota
	held          // it could run, but would have to write a variable's new value elsewhere
	done
)

// A task runs ahead of its rank if the memory that it takes is negligible, alone or beside what it reads.
const (
	negligibleBytes = 4096
	negligibleShare = 16
)

type scheduler struct {
	order             []*Task
	eager, rest, held queue
}

// Order returns tasks in an order that respects their dependencies. A task that takes no more memory
// than it frees runs as soon as it can, so a weight is updated while its gradient is still in cache.
func Order(tasks []*Task) []*Task {
	link(tasks)
	var s scheduler
	for _, t := range tasks {
		if t.unmet == 0 {
			s.offer(t)
		}
	}
	for {
		switch {
		case len(s.eager) > 0:
			s.try(s.eager.pop())
		case len(s.rest) > 0:
			s.try(s.rest.pop())
		case len(s.held) > 0:
			// The held tasks wait for each other. The one with the least to copy gives way.
			if t := s.held.pop(); t.state == held {
				s.run(t)
			}
		default:
			return s.order
		}
	}
}

func link(tasks []*Task) {
	for _, t := range tasks {
		for _, b := range t.Reads {
			b.readers, b.unread = append(b.readers, t), b.unread+1
		}
		if t.After != nil {
			t.After.followers = append(t.After.followers, t)
		}
	}
	for _, t := range tasks {
		for _, b := range t.Writes {
			t.followers = append(t.followers, b.readers...)
		}
		for _, follower := range t.followers {
			follower.unmet++
		}
	}
}

func (s *scheduler) offer(t *Task) {
	growth, read := 0, 0
	for _, b := range t.Writes {
		if b.Replaces == nil {
			growth += b.Bytes
		}
	}
	for _, b := range t.Reads {
		if read += b.Bytes; b.Home == nil && b.unread == 1 {
			growth -= b.Bytes
		}
	}
	if growth <= max(negligibleBytes, read/negligibleShare) {
		s.eager.push(t.Rank, t)
	} else {
		s.rest.push(t.Rank, t)
	}
}

// obstacle returns what occupies the variable that a write of t asks for, and how many other tasks
// have yet to read it. It returns nil if waiting is of no use.
func obstacle(t *Task, write int) (occupant *Buffer, readers int) {
	variable := t.Writes[write].Replaces
	if variable == nil {
		return nil, 0
	}
	if occupant = variable.occupant; occupant == nil {
		occupant = variable
	}
	if !slices.Contains(t.Reads, occupant) {
		return occupant, occupant.unread
	}
	if !t.InPlace(write, occupant) {
		return nil, 0
	}
	return occupant, occupant.unread - 1
}

func (s *scheduler) try(t *Task) {
	if t.state == done {
		return
	}
	for write := range t.Writes {
		if occupant, readers := obstacle(t, write); readers > 0 {
			t.state, occupant.waiting = held, append(occupant.waiting, t)
			s.held.push(occupant.Bytes, t)
			return
		}
	}
	s.run(t)
}

func (s *scheduler) run(t *Task) {
	t.state, s.order = done, append(s.order, t)
	for write, b := range t.Writes {
		if occupant, readers := obstacle(t, write); occupant != nil && readers == 0 {
			b.Home, b.Replaces.occupant = b.Replaces, b
		}
	}
	for _, b := range t.Reads {
		if b.unread--; b.unread <= 1 {
			for _, waiter := range b.waiting {
				s.eager.push(waiter.Rank, waiter)
			}
			b.waiting = nil
		}
	}
	for _, follower := range t.followers {
		if follower.unmet--; follower.unmet == 0 {
			s.offer(follower)
		}
	}
}
