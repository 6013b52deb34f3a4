package cluster

// anyRank lets a receive take a message from whoever sends one.
const anyRank = -1

// requestID names a send or a receive that is under way.
type requestID int

// transport is one rank's end of a network. Only the thread that opened it may use it.
// Messages between two ranks with one tag are matched in the order in which they were sent.
type transport interface {
	Rank() int
	Size() int
	// Memory may be used from any thread.
	Memory() *stableMemory
	// Send and Receive return at once. They own data until Done reports true. It must lie in Memory,
	// and have the same length at both ends, from 1 to pieceBytes.
	Send(to, tag int, data []byte) (requestID, error)
	Receive(from, tag int, data []byte) (requestID, error)
	// Done moves all messages along, and reports whether this one has ended. If so, the request is used up.
	Done(requestID) (bool, error)
	// Yield lets others have the core between two calls of Done.
	Yield()
	// Close must be called by all ranks or by none, with no request left.
	Close() error
}

// requestSlots holds the state of requests, and reuses that of those that have ended.
type requestSlots[T any] struct {
	all  []*T
	free []requestID
}

// Take returns a request that is not in use.
func (s *requestSlots[T]) Take() (requestID, *T) {
	if len(s.free) == 0 {
		s.all, s.free = append(s.all, new(T)), append(s.free, requestID(len(s.all)))
	}
	r := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return r, s.all[r]
}

// At returns the state of a request.
func (s *requestSlots[T]) At(r requestID) *T { return s.all[r] }

// Release ends a request.
func (s *requestSlots[T]) Release(r requestID) { s.free = append(s.free, r) }
