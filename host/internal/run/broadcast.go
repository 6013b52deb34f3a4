package run

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/trainhost/trainhost/devices/cluster"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
)

// stateOutline is a checkpoint without the bytes of its tensors.
type stateOutline struct {
	State   *checkpoint.State
	Tensors []tensorOutline
	Streams map[string]checkpoint.Stream
}

// tensorOutline is a copy of a variable, or one of the best weights.
type tensorOutline struct {
	Name string
	Best bool
	Type tensor.Type

	value *tensor.Tensor
}

func outlineOf(state *checkpoint.State) stateOutline {
	outline := stateOutline{State: state}
	if state == nil {
		return outline
	}
	outline.Streams = state.Streams
	for name, copies := range state.Variables {
		for _, value := range copies {
			outline.Tensors = append(outline.Tensors, tensorOutline{Name: name, Type: value.Type(), value: value})
		}
	}
	for name, value := range state.BestWeights {
		outline.Tensors = append(outline.Tensors, tensorOutline{Name: name, Best: true, Type: value.Type(), value: value})
	}
	return outline
}

// allocate gives a received outline's state its tensors.
func (o stateOutline) allocate() {
	s := o.State
	s.Streams = o.Streams
	s.Variables = map[string][]*tensor.Tensor{}
	for i := range o.Tensors {
		t := &o.Tensors[i]
		t.value = tensor.New(t.Type.DType, t.Type.Shape)
		if !t.Best {
			s.Variables[t.Name] = append(s.Variables[t.Name], t.value)
			continue
		}
		if s.BestWeights == nil {
			s.BestWeights = map[string]*tensor.Tensor{}
		}
		s.BestWeights[t.Name] = t.value
	}
}

// broadcastState returns rank 0's state, which may be nil. It travels in pieces, so that no rank holds it twice.
// Its streams travel when they are read.
func broadcastState(ctx context.Context, group *cluster.Group, state *checkpoint.State) (*checkpoint.State, error) {
	const pieceBytes = 4 << 20
	outline := outlineOf(state)
	text, err := json.Marshal(outline)
	if err != nil {
		return nil, err
	}
	text, err = group.Broadcast(ctx, text)
	if err != nil {
		return nil, err
	}
	receives := group.Rank() != 0
	if receives {
		if err := json.Unmarshal(text, &outline); err != nil || outline.State == nil {
			return nil, err
		}
		outline.allocate()
	}
	for _, t := range outline.Tensors {
		for piece := range slices.Chunk(t.value.Data, pieceBytes) {
			received, err := group.Broadcast(ctx, piece)
			if err != nil {
				return nil, err
			}
			if receives {
				copy(piece, received)
			}
		}
	}
	for name, stream := range outline.Streams {
		outline.Streams[name] = broadcastStream(ctx, group, stream)
	}
	return outline.State, nil
}

// broadcastStream returns a stream that all ranks read together. Only rank 0's has a source.
func broadcastStream(ctx context.Context, group *cluster.Group, stream checkpoint.Stream) checkpoint.Stream {
	return checkpoint.Stream{Type: stream.Type, WriteTo: func(w io.Writer) error {
		if group.Rank() == 0 {
			return stream.WriteTo(io.MultiWriter(w, writerFunc(func(piece []byte) (int, error) {
				_, err := group.Broadcast(ctx, piece)
				return len(piece), err
			})))
		}
		for left := stream.Type.Bytes(); left > 0; {
			piece, err := group.Broadcast(ctx, nil)
			if err != nil {
				return err
			}
			if _, err := w.Write(piece); err != nil {
				return err
			}
			left -= len(piece)
		}
		return nil
	}}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
