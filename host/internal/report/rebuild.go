package report

import (
	"bufio"
	"cmp"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/tfevents"
)

// rebuild replaces the old event files by one with that name. After a kill they may be torn, behind metrics.jsonl or
// ahead of it, so that file decides which steps there are, and they supply only times, speeds and plots.
func (r *Recorder) rebuild(dir *os.Root, old []string, name string) {
	_ = dir.Remove(draftName) // left by a kill
	err := r.replay(dir, old)
	r.events.err = cmp.Or(r.events.err, err)
	r.events.replace(old, name)
}

func (r *Recorder) replay(dir *os.Root, old []string) error {
	var source io.Reader = strings.NewReader("")
	if len(old) > 0 {
		if file, err := dir.Open(old[len(old)-1]); err == nil {
			defer file.Close()
			source = file
		}
	}
	events, at := tfevents.NewReader(source), time.Now()
	next, more := events.Next()
	if more {
		at = next.Time
	}
	r.events = createEventFile(dir, draftName, at)

	metrics, err := dir.Open(files.RunMetrics)
	if err != nil {
		return err
	}
	defer metrics.Close()
	lines := bufio.NewScanner(metrics)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		record := r.parser.parse(lines.Bytes())
		var speed tfevents.Event
		var plots []tfevents.Event
		for ; more && !record.skipped && next.Step <= record.step; next, more = events.Next() {
			switch {
			case len(next.Plots) > 0:
				plots = append(plots, next)
			case isSpeed(next):
				speed = next
			case next.Scalars[0].Tag != Epoch:
				at = next.Time
			}
		}
		r.add(record, at)
		for _, plot := range plots {
			r.events.add(plot)
		}
		if isSpeed(speed) {
			r.emit(speed, false)
			r.seconds = float64(speed.Scalars[1].Value)
		}
	}
	return lines.Err()
}

func isSpeed(e tfevents.Event) bool { return len(e.Scalars) == 2 && e.Scalars[0].Tag == Speed }
