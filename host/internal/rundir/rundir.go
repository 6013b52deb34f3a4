// Package rundir writes the directory that holds everything a run produces.
//
// A run holds its directory open and writes through that handle, never by path. So it follows a directory that is
// renamed, and cannot reach another that takes the old name.
package rundir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	modelFile      = files.RunModel
	metricsFile    = files.RunMetrics
	jobFile        = files.RunJob
	encodingFile   = files.RunEncoding
	pluginsDir     = files.RunPlugins
	checkpointsDir = files.RunCheckpoints
	lockFile       = files.RunLock
	reportFile     = files.RunReport
	failureFile    = files.RunFailure
	modelFilesDir  = files.RunModelFiles
	// unsavedFile is an empty file beside a model whose last checkpoint could not be written.
	unsavedFile = ".checkpoint-failed"

	defaultParent = "runs"
)

// ErrInUse is wrapped by the error for a directory that holds something that a run would write.
var ErrInUse = errors.New("choose another directory")

// Dir is a run directory that this process has claimed.
type Dir struct {
	Path    string
	Metrics *Metrics

	elsewhere bool
	root      *os.Root
	lock      *flock.Flock
	// lockInfo and metricsInfo tell this run's files from those of a run that came after them.
	lockInfo, metricsInfo fs.FileInfo
	metadata              map[string]string // of the model
	// saved says that the latest SaveCheckpoint succeeded.
	saved bool
	// created lists the names inside, and folders the paths down to the directory, so that Discard removes nothing else.
	created, folders []string
}

// Check returns the error that Create would give for a path in use, and writes nothing.
func Check(path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file: %w", path, ErrInUse)
	}
	if _, err := os.Lstat(filepath.Join(path, files.SweepManifest)); err == nil {
		return fmt.Errorf("%s holds a sweep: continue it with `trainhost sweep --resume`, or %w", path, ErrInUse)
	}
	for _, name := range files.RunNames {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return inUse(path, name)
		}
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if files.IsRunEvents(entry.Name()) {
			return inUse(path, entry.Name())
		}
	}
	return nil
}

func inUse(path, name string) error {
	if Exists(path) {
		return fmt.Errorf("%s already holds a run: continue it with --resume, or %w", path, ErrInUse)
	}
	return fmt.Errorf("%s already has a %s, which the run would write: remove that, or %w", path, name, ErrInUse)
}

// Create claims path, or a new folder under "runs" if path is empty.
func Create(path string) (*Dir, error) {
	if path != "" {
		return claim(path)
	}
	base := filepath.Join(defaultParent, time.Now().Format("2006-01-02-150405"))
	for attempt, path := 2, base; ; attempt, path = attempt+1, fmt.Sprintf("%s-%d", base, attempt) {
		if dir, err := claim(path); !errors.Is(err, ErrInUse) {
			return dir, err
		}
	}
}

// claim creates the lock file exclusively, so only one of several runs that race for path gets it.
func claim(path string) (*Dir, error) {
	if err := Check(path); err != nil {
		return nil, err
	}
	d := &Dir{Path: path}
	if err := d.makeDirs(filepath.Clean(path)); err != nil {
		d.Discard()
		return nil, fmt.Errorf("cannot create the run directory %s: %w", path, files.Cause(err))
	}
	err := d.acquire(os.O_EXCL)
	if errors.Is(err, fs.ErrExist) {
		return nil, inUse(path, lockFile)
	} else if errors.Is(err, ErrInUse) {
		return nil, err
	}
	d.created = append(d.created, lockFile, metricsFile)
	if err == nil {
		err = d.Rewind(0, 0)
	}
	if err != nil {
		d.Discard()
		return nil, fmt.Errorf("cannot write in the run directory %s: %w", path, files.Cause(err))
	}
	return d, nil
}

func (d *Dir) makeDirs(path string) error {
	var missing []string
	for dir := path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	d.folders = missing
	return os.MkdirAll(path, 0o777)
}

// WriteJob stores the job as it runs. It comes after the plugins, since it names them.
func (d *Dir) WriteJob(text []byte) error {
	if err := job.CheckWritten(text); err != nil {
		return err
	}
	return d.write(jobFile, text)
}

// JobPath returns the path of the job file of the run in dir.
func JobPath(dir string) string { return filepath.Join(dir, jobFile) }

// WriteEncoding stores how the data is prepared. The model's file, written later, gets a copy in its metadata.
func (d *Dir) WriteEncoding(text []byte) error {
	d.metadata = map[string]string{data.EncodingKey: string(text)}
	return d.write(encodingFile, text)
}

// WriteModel stores the trained variables. It comes after the last checkpoint, which is larger and may not have fitted.
func (d *Dir) WriteModel(weights map[string]*tensor.Tensor) error {
	if d.elsewhere {
		return nil
	}
	if !d.saved {
		if err := d.write(unsavedFile, nil); err != nil {
			return err
		}
	}
	err := d.replace(modelFile, func(w io.Writer) error { return safetensors.EncodeWithMetadata(w, weights, d.metadata) })
	if err != nil {
		return err
	}
	if d.saved {
		_ = d.root.Remove(unsavedFile)
	}
	return files.SyncDir(d.root)
}

// PluginsPath returns the folder of the run's modules.
func (d *Dir) PluginsPath() string { return filepath.Join(d.Path, pluginsDir) }

// WritePlugin stores a copy of a module, under another name if its own is taken, and returns the copy's path.
func (d *Dir) WritePlugin(name string, wasm []byte) (string, error) {
	folder, err := d.openFolder(pluginsDir)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	// Names that differ only in case would clash once the run is copied to macOS or Windows.
	stem := filepath.Join(pluginsDir, strings.TrimSuffix(strings.TrimSuffix(filepath.Base(name), ".wasm"), ".py"))
	name = stem + ".wasm"
	for n := 2; slices.ContainsFunc(d.created, func(taken string) bool { return strings.EqualFold(taken, name) }); n++ {
		name = fmt.Sprintf("%s-%d.wasm", stem, n)
	}
	d.created = append(d.created, pluginsDir, name)
	if err := files.ReplaceIn(folder, filepath.Base(name), contentOf(wasm)); err != nil {
		return "", err
	}
	return filepath.Join(d.Path, name), files.SyncDir(folder)
}

func contentOf(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

func (d *Dir) write(name string, content []byte) error { return d.replace(name, contentOf(content)) }

func (d *Dir) replace(name string, write func(io.Writer) error) error {
	if err := d.checkHeld(); err != nil {
		return err
	}
	d.created = append(d.created, name)
	return files.ReplaceIn(d.root, name, write)
}

// Close writes the remaining metrics and lets another run have the directory.
func (d *Dir) Close() (err error) {
	if d.Metrics != nil && !d.elsewhere {
		err, d.Metrics = d.Metrics.Close(), nil
	}
	if d.lock != nil {
		_ = d.lock.Close()
	}
	if d.root != nil {
		_ = d.root.Close()
	}
	return err
}

// Discard closes a directory from Create and removes what this run created, so that the same command can be tried again.
func (d *Dir) Discard() {
	moved := d.root != nil && d.Moved()
	if d.root != nil && d.checkHeld() == nil {
		d.removeCreated()
	}
	_ = d.Close()
	if moved {
		return
	}
	for _, folder := range d.folders {
		_ = os.Remove(folder) // this fails, rightly, where someone else has put a file
	}
}

func (d *Dir) removeCreated() {
	if d.Metrics != nil {
		_, d.Metrics = d.Metrics.Close(), nil
		_ = d.root.RemoveAll(checkpointsDir)
	}
	var lockErr error
	for _, name := range slices.Backward(d.created) {
		lockErr = d.root.Remove(name) // the lock file was the first
	}
	if lockErr != nil && d.lock != nil { // Windows removes it only once it is closed
		_ = d.lock.Close()
		_ = d.root.Remove(lockFile)
	}
}
