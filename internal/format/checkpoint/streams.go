package checkpoint

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Stream is a variable whose bytes are elsewhere: in a file, or with other processes.
type Stream struct {
	Type tensor.Type
	// WriteTo writes all of them.
	WriteTo func(w io.Writer) error `json:"-"`
}

// Load returns the variable's value.
func (s Stream) Load() (*tensor.Tensor, error) {
	value := tensor.New(s.Type.DType, s.Type.Shape)
	return value, s.WriteTo(bytes.NewBuffer(value.Data[:0]))
}

// LatestStreamed is Latest with the mirrored variables of numbers as Streams. They read the file, which must stay until then.
func (s Store) LatestStreamed() (*State, []Damaged, error) { return s.latest(readStreamed) }

func readStreamed(path string) (*State, error) {
	streams := map[string]Stream{}
	file := newStreamer(path)
	state, err := readChosen(path, func(key string, t tensor.Type, offset int64) bool {
		name, isFirst := strings.CutPrefix(key, firstOwner)
		if !isFirst || t.DType == tensor.Bool { // decoding makes every true a 1
			return true
		}
		streams[name] = file.stream(t, offset)
		return false
	})
	if err != nil {
		return nil, err
	}
	for name, stream := range streams {
		if len(state.Variables[name]) == 1 {
			delete(state.Variables, name)
			continue
		}
		delete(streams, name) // it is replica-local
		if state.Variables[name][0], err = stream.Load(); err != nil {
			return nil, err
		}
	}
	state.Streams = streams
	return state, nil
}

// Reread points the Streams of a state that has been saved at its file, so that it can be saved again without their sources.
func (s Store) Reread(state *State) error {
	path := filepath.Join(s.Path, fmt.Sprintf(nameFormat, state.Step))
	file := newStreamer(path)
	_, err := readChosen(path, func(key string, t tensor.Type, offset int64) bool {
		name, isFirst := strings.CutPrefix(key, firstOwner)
		if _, isStream := state.Streams[name]; isFirst && isStream {
			state.Streams[name] = file.stream(t, offset)
		}
		return false
	})
	return err
}

// streamer makes the streams of one file. They share a buffer, so only one may be read at a time.
type streamer struct {
	path   string
	buffer []byte
}

func newStreamer(path string) streamer {
	const pieceBytes = 1 << 20
	return streamer{path: path, buffer: make([]byte, pieceBytes)}
}

func (s streamer) stream(t tensor.Type, offset int64) Stream {
	return Stream{Type: t, WriteTo: func(w io.Writer) error {
		file, err := os.Open(s.path)
		if err != nil {
			return err
		}
		defer file.Close()
		for at := 0; at < t.Bytes(); at += len(s.buffer) {
			piece := s.buffer[:min(len(s.buffer), t.Bytes()-at)]
			if _, err := file.ReadAt(piece, offset+int64(at)); err != nil {
				return fmt.Errorf("reading %s: %w", s.path, err)
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}}
}
