// Package tfevents writes and reads the scalars, images and histograms of TensorBoard's event files.
//
// A file is a series of TFRecords: the length of the payload as a little-endian uint64, a checksum of those
// eight bytes, the payload, and its checksum. Each payload is a tensorflow.Event protocol buffer.
package tfevents

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers of the messages Event, SessionLog, Summary and Summary.Value.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7
	sessionStatus    = 1
	summaryValue     = 1
	valueTag         = 1
	valueNumber      = 2
	valueImage       = 4
	valueHistogram   = 5
)

const (
	fileVersion  = "brain.Event:2"
	sessionStart = 1

	lengthSize   = 8
	checksumSize = 4
	headerSize   = lengthSize + checksumSize
)

// Event is the summaries of one moment.
type Event struct {
	Time    time.Time
	Step    int64
	Scalars []Scalar
	Plots   []Plot
}

// Scalar is one point of the curve named Tag, which must be valid UTF-8.
type Scalar struct {
	Tag   string
	Value float32
}

// AppendStart appends the records that begin a file. They also make a TensorBoard that has
// been reading an earlier file in the directory forget that one's points.
func AppendStart(b []byte, at time.Time) []byte {
	start := len(b)
	b = protowire.AppendTag(beginRecord(b, at, 0), eventFileVersion, protowire.BytesType)
	b = endRecord(protowire.AppendString(b, fileVersion), start)

	start = len(b)
	status := protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), sessionStart)
	b = protowire.AppendTag(beginRecord(b, at, 0), eventSessionLog, protowire.BytesType)
	return endRecord(protowire.AppendBytes(b, status), start)
}

// Append appends the record of an event. It allocates only to grow b.
func Append(b []byte, e Event) []byte {
	start, size := len(b), 0
	for _, s := range e.Scalars {
		size += protowire.SizeTag(summaryValue) + protowire.SizeBytes(s.size())
	}
	for _, plot := range e.Plots {
		size += protowire.SizeTag(summaryValue) + protowire.SizeBytes(len(plot))
	}
	b = beginMessage(beginRecord(b, e.Time, e.Step), eventSummary, size)
	for _, s := range e.Scalars {
		b = beginMessage(b, summaryValue, s.size())
		b = protowire.AppendString(protowire.AppendTag(b, valueTag, protowire.BytesType), s.Tag)
		b = protowire.AppendFixed32(protowire.AppendTag(b, valueNumber, protowire.Fixed32Type), math.Float32bits(s.Value))
	}
	for _, plot := range e.Plots {
		b = appendBytes(b, summaryValue, plot)
	}
	return endRecord(b, start)
}

func (s Scalar) size() int {
	return protowire.SizeTag(valueTag) + protowire.SizeBytes(len(s.Tag)) + protowire.SizeTag(valueNumber) + protowire.SizeFixed32()
}

func beginMessage(b []byte, field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(size))
}

// beginRecord leaves room for the header, which endRecord fills in.
func beginRecord(b []byte, at time.Time, step int64) []byte {
	var header [headerSize]byte
	b = protowire.AppendTag(append(b, header[:]...), eventWallTime, protowire.Fixed64Type)
	b = protowire.AppendFixed64(b, math.Float64bits(float64(at.UnixMicro())/1e6))
	return protowire.AppendVarint(protowire.AppendTag(b, eventStep, protowire.VarintType), uint64(step))
}

func endRecord(b []byte, start int) []byte {
	header, payload := b[start:start+headerSize], b[start+headerSize:]
	binary.LittleEndian.PutUint64(header, uint64(len(payload)))
	binary.LittleEndian.PutUint32(header[lengthSize:], checksum(header[:lengthSize]))
	return binary.LittleEndian.AppendUint32(b, checksum(payload))
}

// checksum is TFRecord's masked CRC-32C.
func checksum(b []byte) uint32 {
	crc := crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
	return (crc>>15 | crc<<17) + 0xa282ead8
}
