package sandbox

import "time"

// longestGuestLap is the most that a guest is charged between two visits to the
// host. A busy guest visits many times a second, so a longer gap means that the
// process was suspended, and Ctrl-Z must not end a run.
const longestGuestLap = time.Second

// epoch lets a stopwatch read the monotonic clock alone, which takes half as long as time.Now.
var epoch = time.Now()

// stopwatch adds up the time of one call.
type stopwatch struct{ spent, last time.Duration }

func (s *stopwatch) reset()    { *s = stopwatch{last: time.Since(epoch)} }
func (s *stopwatch) lapGuest() { s.spent += min(s.lap(), longestGuestLap) }
func (s *stopwatch) lapHost()  { s.spent += s.lap() }

func (s *stopwatch) lap() time.Duration {
	previous := s.last
	s.last = time.Since(epoch)
	return s.last - previous
}
