package rundir

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/trainhost/trainhost/internal/checkpoint"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/safetensors"
)

// Exists reports whether a run has claimed path, however little it wrote. Its lock file is the first that it writes.
func Exists(path string) bool {
	if path == "" {
		return false
	}
	_, err := os.Lstat(filepath.Join(path, lockFile))
	checkpoints, _ := (&Dir{Path: path}).Checkpoints().Files()
	return err == nil || len(checkpoints) > 0
}

// Reopen claims the directory of an earlier run. It changes none of the run's files, and Metrics is nil, until Rewind.
func Reopen(path string) (*Dir, error) {
	d := &Dir{Path: path}
	switch err := d.acquire(0); {
	case err == nil:
		return d, nil
	case errors.Is(err, ErrInUse):
		return nil, err
	default:
		return nil, fmt.Errorf("cannot write in the run directory %s: %w", path, files.Cause(err))
	}
}

// acquire takes the lock, which the system releases however the process ends.
func (d *Dir) acquire(flag int) error {
	path := filepath.Join(d.Path, lockFile)
	lock := flock.New(path, flock.SetFlag(os.O_RDWR|os.O_CREATE|flag), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) {
		return nil // some cluster file systems have no locks
	} else if err != nil {
		return err
	}
	// A run that discards its directory removes the file that it held.
	held, _ := lock.Stat()
	if named, _ := os.Stat(path); !locked || !os.SameFile(held, named) {
		_ = lock.Close()
		return fmt.Errorf("another run is using %s: wait for it to end, or %w", d.Path, ErrInUse)
	}
	d.lock = lock
	return nil
}

// Checkpoints returns the run's store of them.
func (d *Dir) Checkpoints() checkpoint.Store {
	return checkpoint.Store{Path: filepath.Join(d.Path, checkpointsDir)}
}

// SaveCheckpoint first makes durable all that a resume from state reads. The metrics must have been flushed.
// It may run beside the other methods, but for Rewind, Close and Discard.
func (d *Dir) SaveCheckpoint(state *checkpoint.State, keep int) error {
	if d.elsewhere {
		return nil
	}
	err := os.Mkdir(d.Checkpoints().Path, 0o777)
	if errors.Is(err, fs.ErrExist) {
		err = nil
	} else if err == nil {
		err = cmp.Or(files.SyncDir(d.PluginsPath()), files.SyncDir(d.Path))
	}
	if err := cmp.Or(err, d.Metrics.file.Sync()); err != nil {
		return err
	}
	return d.Checkpoints().Save(state, keep)
}

// HasModel reports whether the run has saved a model.
func (d *Dir) HasModel() bool {
	_, err := os.Lstat(filepath.Join(d.Path, modelFile))
	return err == nil
}

// Reached reports whether the model and the metrics are still as the run left them at its end.
func (d *Dir) Reached(end *checkpoint.End) bool {
	weights, err := safetensors.Read(filepath.Join(d.Path, modelFile))
	if err != nil || checkpoint.Sum(weights) != end.Model {
		return false
	}
	file, err := os.Open(filepath.Join(d.Path, metricsFile))
	if err != nil {
		return false
	}
	defer file.Close()
	records, _, err := scanRecords(file, math.MaxInt64, math.MaxInt64)
	return err == nil && records == end.Records
}

// Rewind takes the run's logs back to a checkpoint at that step, when there were that many records, and opens
// them for more. A new run starts with Rewind(0, 0). Every file that grows with the run is cut back here.
func (d *Dir) Rewind(step, records int64) error {
	for _, dir := range []string{d.Path, d.PluginsPath(), d.Checkpoints().Path} {
		files.RemoveScratch(dir)
	}
	file, err := os.OpenFile(filepath.Join(d.Path, metricsFile), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	records, size, err := scanRecords(file, step, records)
	if err == nil {
		_, err = file.Seek(size, io.SeekStart)
	}
	if err == nil {
		err = file.Truncate(size)
	}
	if err != nil {
		_ = file.Close()
		return err
	}
	d.Metrics = &Metrics{file: file, records: records, keys: map[string][]byte{}}
	return nil
}

// scanRecords measures the whole lines at the start of r: at most limit of them, and none from after step.
func scanRecords(r io.Reader, step, limit int64) (records, size int64, err error) {
	for lines := bufio.NewReader(r); records < limit; records++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, 0, err
		}
		var record struct {
			Step    int64 `json:"step"`
			Skipped bool  `json:"skipped"`
		}
		// A skipped step has the number that it would have reached.
		if json.Unmarshal(line, &record) == nil && record.Step > step && !record.Skipped {
			break
		}
		size += int64(len(line))
	}
	return records, size, nil
}
