package data

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/data/vocabulary"
)

func (o Options) admit(source string, bytes int64) error {
	if o.MostBytes <= 0 || bytes <= o.MostBytes {
		return nil
	}
	need, room := humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(o.MostBytes))
	if need == room {
		need = "over " + need
	}
	return fmt.Errorf("%s takes %s of memory, and --max-memory leaves %s for it; use less data, or raise --max-memory", source, need, room)
}

func (o Options) admitUnpacked(bytes int64) error { return o.admit("once unpacked, the data", bytes) }

// tally returns a function to call before each part of one source is allocated. Any goroutine may call it.
func (o Options) tally() func(bytes int64) error {
	var total atomic.Int64
	return func(bytes int64) error { return o.admitUnpacked(total.Add(bytes)) }
}

// besides returns the request for another source, while the training source and its split are in memory.
func (r request) besides(found contents, train *Split) request {
	if r.MostBytes > 0 && train != nil {
		r.MostBytes = max(r.MostBytes-max(found.bytes(), int64(train.Bytes())), 1)
	}
	return r
}

// bytesPerRow is what splits and streams keep for each row: its class, its place in a split and its place in an epoch.
// For a few rows that is not worth counting.
const (
	bytesPerRow = 40
	fewRows     = 1 << 14
)

// bytes returns the memory that the source takes once its splits are made.
func (c contents) bytes() (total int64) {
	for _, a := range c.each() {
		total += a.bytes()
	}
	return total
}

func (a *arrays) bytes() (total int64) {
	if a.table != nil {
		return a.table.Bytes()
	}
	if a.x != nil && len(a.x.Shape) > 0 {
		total += int64(len(a.x.Data)) + bytesPerRow*int64(max(a.x.Shape[0]-fewRows, 0))
	}
	if a.y != nil {
		total += int64(len(a.y.Data))
	}
	for _, name := range a.classes {
		total += vocabulary.Bytes(name)
	}
	return total + int64(len(a.text)) + int64(pathsBytes(a.files))
}

func pathsBytes(paths []string) (total int) {
	const header = 16
	for _, path := range paths {
		total += header + len(path)
	}
	return total
}

// Bytes returns the memory that the rows take.
func (s *Split) Bytes() int {
	const indexBytes = 8
	bytes := len(s.x.stored.Data) + indexBytes*(len(s.index)+len(s.Blank)) + pathsBytes(s.Files)
	if s.y != nil && s.x.step == s.x.width { // the labels of a text are its inputs' memory
		bytes += len(s.y.stored.Data)
	}
	return bytes
}

// SharesRows reports whether both splits are the same memory.
func (s *Split) SharesRows(other *Split) bool { return s.x.stored == other.x.stored }
