package rundir

import (
	"cmp"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strconv"
	"time"
)

// A write for every step would show in the time of a small model's step.
const flushInterval = 500 * time.Millisecond

// Metrics appends records to metrics.jsonl: Begin, then any fields, then End. It writes only whole lines.
type Metrics struct {
	// Observe, if set, sees each line as it ends, and must not keep it.
	Observe func(line []byte)

	file    *os.File
	pending []byte
	begun   int // where the latest record starts in pending
	flushed time.Time
	records int64
	keys    map[string][]byte // as JSON
}

// Records counts the records so far, written or not.
func (m *Metrics) Records() int64 { return m.records }

// Begin starts the record of a step.
func (m *Metrics) Begin(step int64) {
	m.begun = len(m.pending)
	m.pending = strconv.AppendInt(append(m.pending, `{"step": `...), step, 10)
}

// Int adds a whole number.
func (m *Metrics) Int(key string, value int64) { m.pending = strconv.AppendInt(m.key(key), value, 10) }

// Flag adds the value true.
func (m *Metrics) Flag(key string) { m.pending = append(m.key(key), "true"...) }

// Float adds a number with float32's digits. JSON has no NaN or infinity, so those are null.
func (m *Metrics) Float(key string, value float64) {
	if math.Abs(value) <= math.MaxFloat32 {
		m.pending = strconv.AppendFloat(m.key(key), value, 'g', -1, 32)
	} else {
		m.pending = append(m.key(key), "null"...)
	}
}

func (m *Metrics) key(key string) []byte {
	quoted, known := m.keys[key]
	if !known {
		quoted, _ = json.Marshal(key) // cannot fail for a string
		m.keys[key] = quoted
	}
	return append(append(append(m.pending, ", "...), quoted...), ": "...)
}

// End finishes a record.
func (m *Metrics) End() error {
	m.records++
	if m.pending = append(m.pending, "}\n"...); m.Observe != nil {
		m.Observe(m.pending[m.begun:])
	}
	if time.Since(m.flushed) < flushInterval {
		return nil
	}
	return m.Flush()
}

// Flush writes the finished records. What a full disk did not take stays pending, so the file never has a gap.
func (m *Metrics) Flush() (err error) {
	written := len(m.pending)
	if m.file != nil { // as it is unless the directory is elsewhere
		written, err = m.file.Write(m.pending)
	}
	m.pending = slices.Delete(m.pending, 0, written)
	m.flushed = time.Now()
	return err
}

// Close writes the remaining records.
func (m *Metrics) Close() error { return cmp.Or(m.Flush(), m.file.Close()) }
