package history

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/trainhost/trainhost/host/internal/tfevents"
)

// An event file's name has a time in seconds between these. TensorBoard reads files in the order of their names.
const (
	eventsPrefix = "events.out.tfevents."
	eventsSuffix = ".trainhost"
	// draftName is a file that is being rebuilt, under a name that TensorBoard ignores.
	draftName = ".events.tmp"
)

const (
	flushInterval = 500 * time.Millisecond
	flushSize     = 64 << 10
)

// eventFile buffers events, and writes only whole ones. After an error it drops them.
type eventFile struct {
	path    string
	file    *os.File
	pending []byte
	flushed time.Time
	err     error
}

// findEventFiles returns the event files that trainhost wrote in dir, oldest first, and a path that sorts after them.
func findEventFiles(dir string, now time.Time) (paths []string, next string) {
	seconds := now.Unix()
	entries, _ := os.ReadDir(dir) // writing there will tell what is wrong
	for _, entry := range entries {
		rest, prefixed := strings.CutPrefix(entry.Name(), eventsPrefix)
		stamp, suffixed := strings.CutSuffix(rest, eventsSuffix)
		if taken, err := strconv.ParseInt(stamp, 10, 64); prefixed && suffixed && err == nil {
			paths, seconds = append(paths, filepath.Join(dir, entry.Name())), max(seconds, taken+1)
		}
	}
	return paths, filepath.Join(dir, fmt.Sprintf("%s%010d%s", eventsPrefix, seconds, eventsSuffix))
}

func createEventFile(path string, started time.Time) *eventFile {
	f := &eventFile{path: path, pending: tfevents.AppendStart(nil, started)}
	f.file, f.err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return f
}

func (f *eventFile) add(e tfevents.Event) {
	if f.pending = tfevents.Append(f.pending, e); len(f.pending) >= flushSize {
		f.flush()
	}
}

func (f *eventFile) flushIfDue(now time.Time) {
	if now.Sub(f.flushed) >= flushInterval {
		f.flush()
		f.flushed = now
	}
}

func (f *eventFile) flush() {
	if f.err == nil && len(f.pending) > 0 {
		_, f.err = f.file.Write(f.pending)
	}
	f.pending = f.pending[:0]
}

func (f *eventFile) close() error {
	if f.flush(); f.file != nil {
		f.err, f.file = cmp.Or(f.err, f.file.Close()), nil
	}
	return f.err
}

// replace removes the old files, moves this one to path and goes on there.
func (f *eventFile) replace(old []string, path string) {
	if f.close() == nil { // Windows cannot rename an open file
		for _, name := range old {
			f.err = cmp.Or(f.err, os.Remove(name))
		}
	}
	if f.err == nil {
		f.err = os.Rename(f.path, path)
	}
	if f.err != nil {
		_ = os.Remove(f.path)
		return
	}
	f.path = path
	f.file, f.err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
}
