package data

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

func (o Options) admit(source string, bytes int64) error {
	if o.MostBytes > 0 && bytes > o.MostBytes {
		return fmt.Errorf("%s takes %s of memory, and the limit is %s; use less data, or raise --max-memory",
			source, humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(o.MostBytes)))
	}
	return nil
}

// tally returns a function to call before each part of one source is allocated. Any goroutine may call it.
func (o Options) tally() func(bytes int64) error {
	var total atomic.Int64
	return func(bytes int64) error { return o.admit("once unpacked, the data", total.Add(bytes)) }
}

// Bytes returns the memory that the rows take. The split must have labels.
func (s *Split) Bytes() int { return len(s.x.stored.Data) + len(s.y.stored.Data) }

// SharesRows reports whether both splits are the same memory.
func (s *Split) SharesRows(other *Split) bool { return s.x.stored == other.x.stored }
