// Package parquet reads the columns of Parquet files: flat ones as cells, and nested ones as JSON.
//
// It decodes with parquet-go's packages for the format's structures and encodings, but walks the pages itself. The
// library's page reader cannot be bounded from outside: it unpacks a page to any size, whatever its header says, and
// allocates what the runs inside it claim. Here each such number is checked against the file, or against the caller's
// memory limit, before it is used.
package parquet

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/trainhost/trainhost/internal/files"
)

// magic starts and ends a file.
const magic = "PAR1"

// MayBeParquet reports whether a file that starts with head may be one. The first byte of a page or a footer tells it from
// a text that starts with magic.
func MayBeParquet(head []byte) bool { return strings.HasPrefix(string(head), magic+"\x15") }

// Admit is asked before an allocation, about all the memory that a File then takes. Any goroutine may ask.
type Admit = func(bytes int64) error

// Cells takes the values of a column. Each call adds to its end.
type Cells interface {
	// Text must copy what it keeps.
	Text(cell string)
	Number(value float64)
	Integer(value int64)
	Gap()

	// Numbers and Float32s take many values, with NaN for a null, and may overwrite them.
	Numbers(values []float64)
	Float32s(values []float64)
	// Dictionary starts a list of that many values, and may take 16 bytes for each. Indexed takes indices into it, with -1
	// for a null, and calls add to have the cell of a value added.
	Dictionary(size int)
	Indexed(indices []int32, add func(index int) error) error

	// Err is asked now and then, and an error ends the reading.
	Err() error
}

// File is a file whose footer has been read. Several goroutines may read its columns.
type File struct {
	// Columns are in the order of pandas' CSV files: those of a named index come first.
	Columns []*Column
	Rows    int64
	// HasRowNames says that the file has an index without a name, as pandas writes it. Columns lacks it.
	HasRowNames bool

	source    io.ReaderAt
	groups    []rowGroup
	admit     Admit
	allowance *files.Allowance
	// held is the memory of the footer, and of the pages that are being read.
	held atomic.Int64
	// unpackers has those that no column is using.
	unpackers sync.Pool
}

// UnreadableError is about a column that holds something else than cells. The file's other columns can still be read.
type UnreadableError struct{ Holds, WayOut string }

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("holds %s, which cannot be read; %s", e.Holds, e.WayOut)
}

// damagedError is about a file that breaks the format's rules.
type damagedError struct{ cause string }

func (e *damagedError) Error() string {
	return fmt.Sprintf("the file is damaged (%.120s); copy or write it again", e.cause)
}

func damaged(format string, args ...any) error {
	return &damagedError{cause: fmt.Sprintf(format, args...)}
}

var errEncrypted = errors.New("the file is encrypted; write it again without encryption")

// Open reads the footer of a file that has size bytes.
func Open(source io.ReaderAt, size int64, admit Admit) (*File, error) {
	meta, held, err := readFooter(source, size, admit)
	if err != nil {
		return nil, err
	}
	f := &File{Rows: meta.NumRows, source: source, groups: meta.RowGroups, admit: admit, allowance: files.NewAllowance(size)}
	f.held.Store(held)
	columns, leaves, err := listColumns(meta.Schema)
	if err != nil {
		return nil, err
	}
	if err := meta.check(leaves, size); err != nil {
		return nil, err
	}
	return f, f.arrange(columns, meta.value("pandas"))
}

// IsOurs reports whether trainhost wrote the file at path.
func IsOurs(path string) bool {
	info, err := files.StatRegular(path)
	if err != nil {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	const mostBytes = 256 << 20
	meta, _, err := readFooter(file, info.Size(), func(bytes int64) error {
		if bytes > mostBytes {
			return errors.New("the footer is too long")
		}
		return nil
	})
	return err == nil && strings.HasPrefix(meta.CreatedBy, "trainhost")
}
