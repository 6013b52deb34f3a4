package report

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/tfevents"
)

// A step has at most 4,096 summaries and 1,024 losses, and a loss has at most four scores.
const (
	mostLineBytes = 16 << 20
	mostNames     = 1 << 14
)

// Record is an update or an evaluation in metrics.jsonl. A null is NaN.
type Record struct {
	Step      int64
	Evaluated bool
	Scalars   []tfevents.Scalar
}

// ReadMetrics visits the records of a metrics.jsonl that may be a stranger's. Each is valid only during its visit.
// A last line that is not whole is left out, as a kill or a live run leaves one.
func ReadMetrics(ctx context.Context, source io.Reader, visit func(Record)) error {
	p := parser{names: map[string]string{}}
	lines := bufio.NewScanner(source)
	lines.Buffer(make([]byte, 64<<10), mostLineBytes)
	var step int64
	var torn error
	number := 1
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		switch {
		case len(line) == 0:
			continue
		case torn != nil:
			return torn
		case line[0] == '{' && json.Valid(line):
		case isTorn(line):
			torn = fmt.Errorf("line %d is not a whole JSON object", number)
			continue
		default:
			return fmt.Errorf("line %d is not a JSON object", number)
		}
		r := p.parse(line)
		switch {
		case !r.hasStep:
			return fmt.Errorf("line %d has no whole number as its step", number)
		case r.skipped:
			continue
		case r.step < step:
			return fmt.Errorf("line %d goes back from step %d to %d", number, step, r.step)
		case len(p.names) > mostNames:
			return fmt.Errorf("line %d brings the names of its numbers to more than %d", number, mostNames)
		}
		step = r.step
		visit(Record{Step: r.step, Evaluated: r.evaluated, Scalars: r.scalars})
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d has more than %d MiB", number, mostLineBytes>>20)
	}
	return cmp.Or(ctx.Err(), lines.Err())
}

// isTorn reports whether a line is the start of a record. A crash of the machine can leave zeros in its place.
func isTorn(line []byte) bool {
	return (line[0] == '{' || line[0] == 0) && !bytes.HasSuffix(bytes.TrimRight(line, ","), []byte("}"))
}

// Clock is what a run's event file says of time. It is zero for a run without one.
type Clock struct {
	// Began and Ended are the times of the first and the last event.
	Began, Ended time.Time
	seconds      Curve
}

// ReadClock reads the newest event file in a run's directory, as far as that is whole.
func ReadClock(ctx context.Context, dir string) (clock Clock) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Clock{}
	}
	defer root.Close()
	names, _ := findEventFiles(root, time.Time{})
	if len(names) == 0 {
		return Clock{}
	}
	file, err := files.OpenRegular(filepath.Join(dir, names[len(names)-1]))
	if err != nil {
		return Clock{}
	}
	defer file.Close()
	var step int64
	events := tfevents.NewReader(file)
	for e, more := events.Next(); more && ctx.Err() == nil; e, more = events.Next() {
		if clock.Began.IsZero() {
			clock.Began = e.Time
		}
		clock.Ended = e.Time
		if isSpeed(e) && e.Step > step && float64(e.Scalars[1].Value) >= clock.seconds.Last {
			step = e.Step
			clock.seconds.Add(step, float64(e.Scalars[1].Value))
		}
	}
	return clock
}

// SecondsAt returns the time that training took up to a step. It is NaN beyond the last that was measured.
func (c Clock) SecondsAt(step float64) float64 {
	spans := c.seconds.Spans
	i, _ := slices.BinarySearchFunc(spans, step, func(s Span, step float64) int { return cmp.Compare(float64(s.LastStep), step) })
	if i == len(spans) {
		return math.NaN()
	}
	var before Span
	if i > 0 {
		before = spans[i-1]
	}
	share := (step - float64(before.LastStep)) / float64(spans[i].LastStep-before.LastStep)
	return before.Max + share*(spans[i].Max-before.Max)
}

// reportHeadBytes holds a report's style and header.
const reportHeadBytes = 32 << 10

var (
	failedOutcome  = []byte(`<span class="outcome failed">`)
	divergedReason = regexp.MustCompile(`<pre class="reason">[^<]*(?:the loss is \S+|not finite[a-z 1]*) at step (\d+)`)
)

// ReadFailure returns whether a run's report.html says that it failed, and the step if it diverged. In a run without
// failure.json, nothing else tells that from an interruption.
func ReadFailure(dir string) (failed bool, divergedAt int64) {
	file, err := files.OpenRegular(filepath.Join(dir, files.RunReport))
	if err != nil {
		return false, 0
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, reportHeadBytes))
	if match := divergedReason.FindSubmatch(head); match != nil {
		divergedAt, _ = strconv.ParseInt(string(match[1]), 10, 64)
	}
	return bytes.Contains(head, failedOutcome), divergedAt
}
