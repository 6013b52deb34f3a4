package history

import (
	"bufio"
	"cmp"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/trainhost/trainhost/host/internal/tfevents"
)

// rebuild replaces the old event files by one at path. After a kill they may be torn, behind metrics.jsonl or
// ahead of it, so that file decides which steps there are, and they supply only times and speeds.
func (r *Recorder) rebuild(metricsPath string, old []string, path string) {
	draft := filepath.Join(filepath.Dir(path), draftName)
	_ = os.Remove(draft) // left by a kill
	err := r.replay(metricsPath, old, draft)
	r.events.err = cmp.Or(r.events.err, err)
	r.events.replace(old, path)
}

func (r *Recorder) replay(metricsPath string, old []string, draft string) error {
	var source io.Reader = strings.NewReader("")
	if len(old) > 0 {
		if file, err := os.Open(old[len(old)-1]); err == nil {
			defer file.Close()
			source = file
		}
	}
	events, at := tfevents.NewReader(source), time.Now()
	next, more := events.Next()
	if more {
		at = next.Time
	}
	r.events = createEventFile(draft, at)

	metrics, err := os.Open(metricsPath)
	if err != nil {
		return err
	}
	defer metrics.Close()
	lines := bufio.NewScanner(metrics)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		record := r.parser.parse(lines.Bytes())
		var speed tfevents.Event
		for ; more && !record.skipped && next.Step <= record.step; next, more = events.Next() {
			if isSpeed(next) {
				speed = next
			} else if next.Scalars[0].Tag != Epoch {
				at = next.Time
			}
		}
		r.add(record, at)
		if isSpeed(speed) {
			r.emit(speed, false)
			r.seconds = float64(speed.Scalars[1].Value)
		}
	}
	return lines.Err()
}

func isSpeed(e tfevents.Event) bool { return len(e.Scalars) == 2 && e.Scalars[0].Tag == Speed }
