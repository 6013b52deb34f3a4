package data

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

func (o Options) admit(source string, bytes int64) error {
	if o.MostBytes > 0 && bytes > o.MostBytes {
		return fmt.Errorf("%s takes %s of memory, and --max-memory leaves %s for it; use less data, or raise --max-memory",
			source, humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(o.MostBytes)))
	}
	return nil
}

// tally returns a function to call before each part of one source is allocated. Any goroutine may call it.
func (o Options) tally() func(bytes int64) error {
	var total atomic.Int64
	return func(bytes int64) error { return o.admit("once unpacked, the data", total.Add(bytes)) }
}

// besides returns the request for another source, while the training source and its split are in memory.
func (r request) besides(found contents, train *Split) request {
	if r.MostBytes > 0 && train != nil {
		r.MostBytes = max(r.MostBytes-max(found.bytes(), int64(train.Bytes())), 1)
	}
	return r
}

func (c contents) bytes() int64 { return 0 }

// Bytes returns the memory that the rows take.
func (s *Split) Bytes() int {
	const indexBytes, pathBytes = 8, 16
	bytes := len(s.x.stored.Data) + indexBytes*len(s.index)
	if s.y != nil && s.x.step == s.x.width { // the labels of a text are its inputs' memory
		bytes += len(s.y.stored.Data)
	}
	for _, path := range s.Files {
		bytes += pathBytes + len(path)
	}
	return bytes
}

// SharesRows reports whether both splits are the same memory.
func (s *Split) SharesRows(other *Split) bool { return s.x.stored == other.x.stored }
