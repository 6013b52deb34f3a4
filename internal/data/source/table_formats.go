package source

// What the readers of Parquet, JSON Lines and Excel files share.

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/trainhost/trainhost/internal/data/table"
)

// sharedLimit holds a table and the reader that fills it to one memory limit. Each says how much it takes in all.
type sharedLimit struct {
	admit         func(bytes int64) error
	table, reader atomic.Int64
}

// shareLimit returns the options of the table at path, with the limit that it shares.
func (r Request) shareLimit(path string) (table.Options, *sharedLimit) {
	options := r.tableOptions(path)
	limit := &sharedLimit{admit: options.Admit}
	options.Admit = limit.admitTable
	return options, limit
}

func (l *sharedLimit) admitTable(bytes int64) error {
	l.table.Store(bytes)
	return l.admit(bytes + l.reader.Load())
}

func (l *sharedLimit) admitReader(bytes int64) error {
	l.reader.Store(bytes)
	return l.admit(bytes + l.table.Load())
}

func (l *sharedLimit) admitMore(bytes int64) error {
	return l.admit(l.table.Load() + l.reader.Load() + bytes)
}

// finish gives the reader's memory to the table.
func (l *sharedLimit) finish(path string, t *table.Table, err error) (Contents, error) {
	l.reader.Store(0)
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return undivided(&Part{Table: t}), nil
}

// unreadableCell stands for a value that cannot be read, so that its row is not taken for a blank one.
const unreadableCell = "unreadable"

// informOfUnusedKeys names the keys that are set, and mean nothing for a format. That is no error, since a job's
// other source may need them.
func (r Request) informOfUnusedKeys(path, format string, unused ...string) {
	t := r.Config.Table
	isSet := map[string]bool{
		"separator": t.Separator != "", "header": t.Header != nil && !*t.Header, "sheet": t.Sheet != "",
		"encoding": r.Config.Encoding != "" && !r.NewRows, // new rows have the run's without being given it
	}
	unused = slices.DeleteFunc(unused, func(key string) bool { return !isSet[key] })
	if len(unused) > 0 {
		r.About(path)("data.%s: this does not apply to %s, and is ignored", strings.Join(unused, ", data."), format)
	}
}
