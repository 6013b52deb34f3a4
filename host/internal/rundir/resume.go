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

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/format/safetensors"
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

// acquire opens the directory and takes the lock, which the system releases however the process ends.
func (d *Dir) acquire(flag int) error {
	root, err := os.OpenRoot(d.Path)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(d.Path, lockFile), flock.SetFlag(os.O_RDWR|os.O_CREATE|flag), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	held, _ := lock.Stat()
	named, _ := root.Stat(lockFile)
	switch {
	case errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK):
		err = nil // some cluster file systems have no locks
	case err == nil && (!locked || !os.SameFile(held, named)): // a run that discards its directory removes the file that it held
		err = fmt.Errorf("another run is using %s: wait for it to end, or %w", d.Path, ErrInUse)
	}
	if err != nil {
		_ = lock.Close()
		_ = root.Close()
		return err
	}
	d.root, d.lock, d.lockInfo = root, lock, named
	return nil
}

// Checkpoints returns the run's store of them.
func (d *Dir) Checkpoints() checkpoint.Store {
	open := func() (*os.Root, error) { return d.openFolder(checkpointsDir) }
	return checkpoint.Store{Path: filepath.Join(d.Path, checkpointsDir), Open: open}
}

// SaveCheckpoint first makes durable all that a resume from state reads. The metrics must have been flushed.
// It may run beside the other methods, but for WriteModel, Rewind, Close and Discard.
func (d *Dir) SaveCheckpoint(state *checkpoint.State, keep int) error {
	if d.elsewhere {
		return nil
	}
	err := d.Metrics.file.Sync()
	if err == nil {
		err = d.Checkpoints().Save(state, keep)
	}
	d.saved = err == nil
	return err
}

// HasModel reports whether the run has ended well with a model. One that was saved after a failed checkpoint does not count.
func (d *Dir) HasModel() bool { return d.has(modelFile) && !d.has(unsavedFile) }

func (d *Dir) has(name string) bool {
	_, err := d.root.Lstat(name)
	return err == nil
}

// Reached reports whether the model and the metrics are still as the run left them at its end.
func (d *Dir) Reached(end *checkpoint.End) bool {
	weights, err := safetensors.Read(filepath.Join(d.Path, modelFile))
	if err != nil || checkpoint.Sum(weights) != end.Model {
		return false
	}
	file, err := d.open(metricsFile)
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
	if err := d.checkHeld(); err != nil {
		return err
	}
	d.removeScratch()
	if err := d.root.Remove(failureFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The records are copied, as the old file may be linked to that of another run.
	var kept int64
	old, err := d.open(metricsFile)
	if err == nil {
		kept, err = d.copyRecords(old, step, records)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := d.root.OpenFile(metricsFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	d.Metrics = &Metrics{file: file, records: kept, keys: map[string][]byte{}}
	d.metricsInfo, err = file.Stat()
	return cmp.Or(err, files.SyncDir(d.root))
}

// copyRecords replaces metrics.jsonl by the records that scanRecords finds in old, which it closes.
func (d *Dir) copyRecords(old *os.File, step, limit int64) (records int64, err error) {
	defer old.Close()
	records, size, err := scanRecords(old, step, limit)
	if err != nil {
		return 0, err
	}
	return records, files.ReplaceIn(d.root, metricsFile, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(old, 0, size))
		return cmp.Or(err, old.Close()) // Windows cannot replace an open file
	})
}

// removeScratch frees the space of writes that a kill cut short.
func (d *Dir) removeScratch() {
	files.RemoveScratch(d.root)
	for _, name := range []string{pluginsDir, checkpointsDir} {
		if !d.has(name) {
			continue
		}
		if folder, err := d.openFolder(name); err == nil {
			files.RemoveScratch(folder)
			_ = folder.Close()
		}
	}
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
