package report

import (
	"os"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/tfevents"
)

// The names of curves that have a meaning here.
const (
	Epoch = "epoch"
	// Skipped counts the updates that were skipped since the step before.
	Skipped = "skipped"
	// Speed and Seconds leave out evaluations, and the time between a stop and a resume.
	Speed   = "rows_per_second"
	Seconds = "training_seconds"
)

const (
	// speedWindow is the least time that a point of the speed curve covers, unless an evaluation cuts it short.
	speedWindow = 100 * time.Millisecond
	// maxSummaries is how many of the plugins' summaries get a curve. The event file has them all.
	maxSummaries = 48
)

// History is a run's curves, in the order of their first values.
type History struct {
	Curves []*Curve
	// Omitted counts the plugins' summaries that have no curve.
	Omitted int
}

// IsSummary reports whether a plugin wrote the curve of that name.
func IsSummary(name string) bool { return strings.Contains(name, "/") }

// Recorder builds a History and the event file. A failure to write does not stop it, and Close reports it.
type Recorder struct {
	History
	events    *eventFile
	parser    parser
	curves    map[string]*Curve // nil for an omitted one
	summaries int
	skipped   int

	// The speed is measured from opened to latest.
	opened, latest mark
	seconds        float64
}

// mark is how far training was at some time.
type mark struct {
	time       time.Time
	step, rows int64
}

// NewRecorder begins the event file in a run's directory, after replaying the records that its metrics.jsonl already has.
func NewRecorder(dir *os.Root) *Recorder {
	r := &Recorder{parser: parser{names: map[string]string{}}, curves: map[string]*Curve{}}
	old, name := findEventFiles(dir, time.Now())
	if info, err := dir.Stat(files.RunMetrics); len(old) == 0 && err == nil && info.Size() == 0 {
		r.events = createEventFile(dir, name, time.Now())
	} else {
		r.rebuild(dir, old, name)
	}
	return r
}

// Begin starts the clock. Rows is the count that the calls of Add go on from.
func (r *Recorder) Begin(now time.Time, rows int64) {
	r.opened = mark{time: now, rows: rows}
	r.latest = r.opened
}

// Add takes a new line of metrics.jsonl, and the number of rows trained on so far.
func (r *Recorder) Add(line []byte, now time.Time, rows int64) {
	record := r.parser.parse(line)
	if record.evaluated {
		r.measureSpeed()
	}
	r.add(record, now)
	switch {
	case record.evaluated:
		r.Begin(now, rows)
	case !record.skipped:
		if r.latest = (mark{now, record.step, rows}); now.Sub(r.opened.time) >= speedWindow {
			r.measureSpeed()
		}
	}
	r.events.flushIfDue(now)
}

// add holds a skipped update back, because the next update has the same step.
func (r *Recorder) add(record record, at time.Time) {
	if record.skipped {
		r.skipped++
		return
	}
	if r.skipped > 0 && !record.evaluated {
		record.scalars, r.skipped = append(record.scalars, tfevents.Scalar{Tag: Skipped, Value: float32(r.skipped)}), 0
	}
	r.emit(tfevents.Event{Time: at, Step: record.step, Scalars: record.scalars}, record.evaluated)
}

func (r *Recorder) measureSpeed() {
	elapsed := r.latest.time.Sub(r.opened.time).Seconds()
	if elapsed <= 0 {
		return
	}
	r.seconds += elapsed
	speed := float64(r.latest.rows-r.opened.rows) / elapsed
	scalars := [...]tfevents.Scalar{{Tag: Speed, Value: float32(speed)}, {Tag: Seconds, Value: float32(r.seconds)}}
	r.emit(tfevents.Event{Time: r.latest.time, Step: r.latest.step, Scalars: scalars[:]}, false)
	r.opened = r.latest
}

func (r *Recorder) emit(e tfevents.Event, evaluated bool) {
	r.events.add(e)
	for _, scalar := range e.Scalars {
		curve, known := r.curves[scalar.Tag]
		if !known {
			curve = r.newCurve(strings.Clone(scalar.Tag), evaluated) // the copy keeps e off the heap
		}
		if curve != nil {
			curve.Add(e.Step, float64(scalar.Value))
		}
	}
}

func (r *Recorder) newCurve(name string, evaluated bool) *Curve {
	if IsSummary(name) {
		if r.summaries++; r.summaries > maxSummaries {
			r.curves[name], r.Omitted = nil, r.Omitted+1
			return nil
		}
	}
	curve := &Curve{Name: name, Evaluated: evaluated}
	r.curves[name], r.Curves = curve, append(r.Curves, curve)
	return curve
}

// Close completes the History and the event file.
func (r *Recorder) Close() error {
	r.measureSpeed()
	return r.events.close()
}

// Discard closes the event file and removes it.
func (r *Recorder) Discard() {
	_ = r.events.close()
	_ = r.events.dir.Remove(r.events.name)
}
