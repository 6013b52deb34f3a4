package tfevents

import (
	"bufio"
	"encoding/binary"
	"io"
	"iter"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxPayload is far above what the most summaries that a step may have need.
const maxPayload = 64 << 20

// Reader reads the events that have summaries.
type Reader struct {
	source *bufio.Reader
	record []byte
}

// NewReader reads a file from its start.
func NewReader(source io.Reader) *Reader { return &Reader{source: bufio.NewReader(source)} }

// Next returns false at the end, which a torn or damaged record is too, as it is for TensorBoard.
func (r *Reader) Next() (Event, bool) {
	for {
		length, ok := r.readChecked(lengthSize)
		if !ok || binary.LittleEndian.Uint64(length) > maxPayload {
			return Event{}, false
		}
		payload, ok := r.readChecked(int(binary.LittleEndian.Uint64(length)))
		if !ok {
			return Event{}, false
		}
		if e := parseEvent(payload); len(e.Scalars)+len(e.Plots) > 0 {
			return e, true
		}
	}
}

func (r *Reader) readChecked(size int) ([]byte, bool) {
	r.record = slices.Grow(r.record[:0], size+checksumSize)[:size+checksumSize]
	_, err := io.ReadFull(r.source, r.record)
	return r.record[:size], err == nil && checksum(r.record[:size]) == binary.LittleEndian.Uint32(r.record[size:])
}

func parseEvent(message []byte) (e Event) {
	for field, value := range fields(message) {
		switch field {
		case eventWallTime:
			bits, _ := protowire.ConsumeFixed64(value)
			e.Time = time.UnixMicro(int64(math.Round(math.Float64frombits(bits) * 1e6)))
		case eventStep:
			step, _ := protowire.ConsumeVarint(value)
			e.Step = int64(step)
		case eventSummary:
			for _, summary := range fields(value) {
				if isPlot(summary) {
					e.Plots = append(e.Plots, slices.Clone(summary))
				} else {
					e.Scalars = append(e.Scalars, parseScalar(summary))
				}
			}
		}
	}
	return e
}

func parseScalar(message []byte) (s Scalar) {
	for field, value := range fields(message) {
		switch field {
		case valueTag:
			s.Tag = string(value)
		case valueNumber:
			bits, _ := protowire.ConsumeFixed32(value)
			s.Value = math.Float32frombits(bits)
		}
	}
	return s
}

// fields yields each field's encoded value, without the length of one that has a length.
func fields(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := message; len(rest) > 0; {
			field, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			_, _, tagSize := protowire.ConsumeTag(rest)
			value := rest[tagSize:size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if rest = rest[size:]; !yield(field, value) {
				return
			}
		}
	}
}
