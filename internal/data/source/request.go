package source

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
)

// Request is what a reader may need besides the path.
type Request struct {
	Config job.Data
	// Columns are those to load.
	Columns []Wanted
	// Trained describes the model that the rows must fit. It is nil while the training source of a new one is read.
	Trained *Trained

	// Training says that the source is read to train on it, so that its training split is needed.
	Training bool
	// NewRows says that the source was given to a finished run. Split is then the one that the user chose, or empty,
	// and Usual is how that run's own tables are written.
	NewRows bool
	Split   string
	Usual   job.Table
	// Predicts says that each row of the source gets a row of output.
	Predicts bool
	// Version1 reads files as the runs that began with version 1 of the stored encoding did.
	Version1 bool

	// MostBytes, unless it is 0, is the memory that the source may take.
	MostBytes int64
	// Ranks, unless it is nil, divide the source among them. MostBytes is then for one's share.
	Ranks *share.Group
	// Root, unless it is empty, is the folder that the files which a table names must be in.
	Root string
	// Supplied holds the sources that a job calls "supplied:NAME".
	Supplied map[string]Supplier
	// Inform is told what was guessed or left out.
	Inform func(format string, args ...any)
}

// Wanted is a column to load.
type Wanted struct {
	Name           string
	Input, Integer bool
	// Shape is that of a training row, if a trained model takes the column. Image files get it, or else the size in Resize.
	Shape, Resize []int
	// OnWhite gives image files 8 bits a channel, and white for all that is transparent.
	OnWhite bool
}

// Trained is what a reader must know of a model's training source.
type Trained struct {
	Text bool
	// Classes are those of the labels, or the characters of a text.
	Classes []string
	// Table is nil unless the source was one.
	Table *table.Schema
	// IsSame says that the source being read is that very one.
	IsSame bool
}

// wanted returns the column of that name, or the zero value.
func (r Request) wanted(name string) Wanted {
	at := slices.IndexFunc(r.Columns, func(w Wanted) bool { return w.Name == name })
	if at < 0 {
		return Wanted{}
	}
	return r.Columns[at]
}

func (r Request) wants(name string) bool { return r.wanted(name).Name != "" }

// HasOtherTestSource reports whether data.test names another source than data.train.
func HasOtherTestSource(config job.Data) bool {
	test := config.Test.String()
	return test != "" && test != config.Train.String()
}

// About returns an inform function whose notices start with a source's name.
func (r Request) About(name string) func(format string, args ...any) {
	return func(format string, args ...any) { r.Inform("%s: %s", name, fmt.Sprintf(format, args...)) }
}

// Preview quotes the first few names, for a message.
func Preview(names []string) string {
	const most = 8
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(names) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}

// Besides returns the request for what is read while that many bytes are already held.
func (r Request) Besides(held int64) Request {
	if r.MostBytes > 0 {
		r.MostBytes = max(r.MostBytes-held, 1)
	}
	return r
}

// admit refuses something that would take more memory than the source may.
func (r Request) admit(what string, bytes int64) error {
	if r.MostBytes <= 0 || bytes <= r.MostBytes {
		return nil
	}
	need, room := humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(r.MostBytes))
	if need == room {
		need = "over " + need
	}
	return fmt.Errorf("%s takes %s of memory%s, and --max-memory leaves %s for it; use less data, or raise --max-memory",
		what, need, r.onEachRank(), room)
}

// onEachRank says in a message that a size is that of a share.
func (r Request) onEachRank() string {
	if r.Ranks == nil {
		return ""
	}
	return fmt.Sprintf(" on each of the %d ranks", r.Ranks.Size())
}

func (r Request) admitUnpacked(bytes int64) error { return r.admit("once unpacked, the data", bytes) }

// tally returns a function to call before each part of one source is allocated. Any goroutine may call it.
func (r Request) tally() func(bytes int64) error {
	var total atomic.Int64
	return func(bytes int64) error { return r.admitUnpacked(total.Add(bytes)) }
}
