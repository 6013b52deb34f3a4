package report

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/tfevents"
)

// draftName is a file that is being rebuilt, under a name that TensorBoard ignores.
const draftName = ".events.tmp"

const (
	flushInterval = 500 * time.Millisecond
	flushSize     = 64 << 10
)

// eventFile buffers events, and writes only whole ones. After an error it drops them.
type eventFile struct {
	dir     *os.Root
	name    string
	file    *os.File
	pending []byte
	flushed time.Time
	err     error
}

// findEventFiles returns the event files that trainhost wrote in dir, oldest first, and a name that sorts after them.
// TensorBoard reads files in the order of their names.
func findEventFiles(dir *os.Root, now time.Time) (names []string, next string) {
	seconds := now.Unix()
	entries, _ := fs.ReadDir(dir.FS(), ".") // writing there will tell what is wrong
	for _, entry := range entries {
		rest, prefixed := strings.CutPrefix(entry.Name(), files.RunEventsPrefix)
		stamp, suffixed := strings.CutSuffix(rest, files.RunEventsSuffix)
		if taken, err := strconv.ParseInt(stamp, 10, 64); prefixed && suffixed && err == nil {
			names = append(names, entry.Name())
			seconds = max(seconds, taken+1)
		}
	}
	return names, fmt.Sprintf("%s%010d%s", files.RunEventsPrefix, seconds, files.RunEventsSuffix)
}

func createEventFile(dir *os.Root, name string, started time.Time) *eventFile {
	f := &eventFile{dir: dir, name: name, pending: tfevents.AppendStart(nil, started)}
	f.file, f.err = dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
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

// replace removes the old files, gives this one the name and goes on there.
func (f *eventFile) replace(old []string, name string) {
	if f.close() == nil { // Windows cannot rename an open file
		for _, earlier := range old {
			f.err = cmp.Or(f.err, f.dir.Remove(earlier))
		}
	}
	if f.err == nil {
		f.err = f.dir.Rename(f.name, name)
	}
	if f.err != nil {
		_ = f.dir.Remove(f.name)
		return
	}
	f.name = name
	f.file, f.err = f.dir.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
}
