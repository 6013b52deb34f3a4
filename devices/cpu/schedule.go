package cpu

// Scheduling puts the kernels in an order that keeps memory low and updates variables in place.
//
// It is list scheduling. A task is ready once the tasks that write its inputs have run. Ready tasks that take no more
// memory than they free go first, so a weight is updated while its gradient is still in cache. The others follow in
// the graph's order. A task that computes a variable's new value is held back until every other reader of the old
// value has run, and then writes into the variable itself. If only held tasks are left, they wait for each other: the
// one with the smallest variable runs anyway, its result goes to the arena, and the compiler copies it at the step's end.

import "slices"

// buffer is the memory of one value.
type buffer struct {
	bytes int
	// storage is nil for a buffer in the arena, and planArena then sets offset.
	storage *storage
	offset  int
	// replaces asks for the storage of a variable. schedule grants it if whatever the variable holds
	// until then can be read first. Buffers that ask for the same variable must depend on each other.
	replaces *buffer

	readers []*task
	// unread counts the readers that have yet to run, and waiting lists the tasks that are held until they have.
	unread  int
	waiting []*task
	// occupant is, for a variable, the latest buffer to have replaced it.
	occupant *buffer
}

// task is a kernel as the scheduler sees it.
type task struct {
	// id is the index of its step, and settles ties.
	id int
	// reads has no repeats. Every buffer is written by at most one task.
	reads, writes []*buffer
	// rank orders the tasks that nothing else does, lowest first.
	rank int
	// after, if set, runs earlier.
	after *task
	// inPlace reports whether one of writes may be the very memory of read.
	inPlace func(write int, read *buffer) bool
	// separate gives each of writes memory of its own, never that of a variable or of one of reads.
	separate bool

	// unmet counts the dependencies that have yet to run, and followers lists the tasks that depend on this one.
	unmet     int
	followers []*task
	state     taskState
}

type taskState uint8

const (
	taskPending taskState = iota
	taskHeld              // it could run, but would have to write a variable's new value elsewhere
	taskDone
)

// A task runs ahead of its rank if the memory that it takes is negligible, alone or beside what it reads.
const (
	negligibleBytes = 4096
	negligibleShare = 16
)

type scheduler struct {
	order []*task
	// eager and ready are by rank, and held is by the size of the variable.
	eager, ready, held taskQueue
}

// schedule returns tasks in an order that respects their dependencies.
func schedule(tasks []*task) []*task {
	linkDependencies(tasks)
	var s scheduler
	for _, t := range tasks {
		if t.unmet == 0 {
			s.enqueue(t)
		}
	}
	for {
		switch {
		case len(s.eager) > 0:
			s.runOrHold(s.eager.pop())
		case len(s.ready) > 0:
			s.runOrHold(s.ready.pop())
		case len(s.held) > 0:
			t := s.held.pop()
			if t.state == taskHeld {
				s.run(t)
			}
		default:
			return s.order
		}
	}
}

func linkDependencies(tasks []*task) {
	for _, t := range tasks {
		for _, b := range t.reads {
			b.readers = append(b.readers, t)
			b.unread++
		}
		if t.after != nil {
			t.after.followers = append(t.after.followers, t)
		}
	}
	for _, t := range tasks {
		for _, b := range t.writes {
			t.followers = append(t.followers, b.readers...)
		}
		for _, follower := range t.followers {
			follower.unmet++
		}
	}
}

// enqueue takes a task that has become ready.
func (s *scheduler) enqueue(t *task) {
	var growth, read int
	for _, b := range t.writes {
		if b.replaces == nil {
			growth += b.bytes
		}
	}
	for _, b := range t.reads {
		read += b.bytes
		if b.storage == nil && b.unread == 1 {
			growth -= b.bytes
		}
	}
	if growth <= max(negligibleBytes, read/negligibleShare) {
		s.eager.push(t.rank, t)
	} else {
		s.ready.push(t.rank, t)
	}
}

// overwrites returns what occupies the variable that one of t's writes asks for, and how many other
// tasks have yet to read it. It returns nil if the write cannot go there however long it waits.
func (t *task) overwrites(write int) (occupant *buffer, readers int) {
	variable := t.writes[write].replaces
	if variable == nil || t.separate {
		return nil, 0
	}
	occupant = variable.occupant
	if occupant == nil {
		occupant = variable
	}
	if !slices.Contains(t.reads, occupant) {
		return occupant, occupant.unread
	}
	if !t.inPlace(write, occupant) {
		return nil, 0
	}
	return occupant, occupant.unread - 1
}

func (s *scheduler) runOrHold(t *task) {
	if t.state == taskDone {
		return
	}
	for write := range t.writes {
		occupant, readers := t.overwrites(write)
		if readers > 0 {
			t.state = taskHeld
			occupant.waiting = append(occupant.waiting, t)
			s.held.push(occupant.bytes, t)
			return
		}
	}
	s.run(t)
}

func (s *scheduler) run(t *task) {
	t.state = taskDone
	s.order = append(s.order, t)
	for write, b := range t.writes {
		occupant, readers := t.overwrites(write)
		if occupant != nil && readers == 0 {
			b.storage = b.replaces.storage
			b.replaces.occupant = b
		}
	}
	for _, b := range t.reads {
		b.unread--
		if b.unread <= 1 { // the last reader may be a task that waits
			for _, waiter := range b.waiting {
				s.eager.push(waiter.rank, waiter)
			}
			b.waiting = nil
		}
	}
	for _, follower := range t.followers {
		follower.unmet--
		if follower.unmet == 0 {
			s.enqueue(follower)
		}
	}
}
