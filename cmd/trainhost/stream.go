package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// readerGrace is how long an interrupted command waits for a reader that has stopped, such as a pager.
const readerGrace = 500 * time.Millisecond

// stream is stdout or stderr. Once its reader has gone it drops what is written, so that
// the work goes on and the exit status tells of the work alone.
type stream struct {
	file        *os.File
	interrupted <-chan struct{}

	mu      sync.Mutex
	stalled bool
	// isUnread is for a command whose only work is what it writes.
	isUnread atomic.Bool
}

func (s *stream) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stalled {
		return len(text), nil
	}
	written := make(chan error, 1)
	go func(text []byte) {
		_, err := s.file.Write(text)
		written <- err
	}(bytes.Clone(text)) // this write may outlast the call
	if err := s.await(written); err != nil {
		if !s.lostReader(err) {
			return 0, err
		}
		s.isUnread.Store(true)
	}
	return len(text), nil
}

// await keeps a blocked write from standing between an interrupt and its checkpoint.
func (s *stream) await(written <-chan error) error {
	select {
	case err := <-written:
		return err
	case <-s.interrupted:
	}
	select {
	case err := <-written:
		return err
	case <-time.After(readerGrace):
		s.stalled = true
		return nil
	}
}

// lostReader tells a broken pipe, or a terminal that has hung up, from a file or a device that is full.
func (s *stream) lostReader(err error) bool {
	info, statErr := s.file.Stat()
	if statErr != nil {
		return true // it is closed
	}
	isPipe := info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
	isTerminal := info.Mode()&fs.ModeCharDevice != 0
	return isPipe || (isTerminal && errors.Is(err, syscall.EIO))
}
