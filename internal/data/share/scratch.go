package share

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/trainhost/trainhost/internal/files"
)

// Scratch is a temporary file for the cells of a source, which can only be divided once all have been seen.
// It is made when first needed, and has no name. Several goroutines may use it.
type Scratch struct {
	// kept counts the bytes that were offered to it, of which the first stay in memory.
	kept atomic.Int64

	mu      sync.Mutex
	file    *os.File
	size    int64
	failure error
}

// Scratch returns nil for a single process.
func (g *Group) Scratch() *Scratch {
	if g == nil {
		return nil
	}
	return &g.scratch
}

// Takes reports whether that many more bytes belong in the file. A nil scratch takes none.
func (s *Scratch) Takes(bytes int) bool {
	return s != nil && s.kept.Add(int64(bytes)) > int64(Smallest)
}

// Append returns where the data lies. If that fails, Err says so.
func (s *Scratch) Append(data []byte) (offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil && s.failure == nil {
		s.file, s.failure = os.CreateTemp("", "trainhost-")
		if s.failure == nil {
			_ = os.Remove(s.file.Name()) // so that a killed rank leaves nothing. Windows refuses, and Close does it there.
		}
	}
	if s.failure == nil {
		_, s.failure = s.file.Write(data)
	}
	offset = s.size
	s.size += int64(len(data))
	return offset
}

// ReadAt reports whether it has filled data. If not, Err says why.
func (s *Scratch) ReadAt(data []byte, offset int64) bool {
	s.mu.Lock()
	file, failure := s.file, s.failure
	s.mu.Unlock()
	if failure != nil {
		return false
	}
	_, err := file.ReadAt(data, offset)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failure = err
	}
	return err == nil
}

// Err returns the first failure of a scratch, which may be nil. Together returns it too.
func (s *Scratch) Err() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		return nil
	}
	return fmt.Errorf("the data must wait in a temporary file until the ranks can divide it, and %s: %w; "+
		"set TMPDIR to a directory on a disk that has room for it", os.TempDir(), files.Cause(s.failure))
}

// Close gives the room back. Nothing that was appended can be read afterwards.
func (s *Scratch) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		_ = s.file.Close() // its content is of no more use
		_ = os.Remove(s.file.Name())
	}
	s.file, s.size = nil, 0
}
