// Package rundir writes the directory that holds everything a run produces.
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
	"github.com/trainhost/trainhost/internal/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The names in a run directory.
const (
	modelFile      = "model.safetensors"
	metricsFile    = "metrics.jsonl"
	jobFile        = "job.yaml"
	encodingFile   = "encoding.json"
	pluginsDir     = "plugins"
	checkpointsDir = "checkpoints"
	lockFile       = "run.lock"

	defaultParent = "runs"
)

// ErrInUse is wrapped by the error for a directory that holds something that a run would write.
var ErrInUse = errors.New("choose another directory")

// Dir is a run directory that this process has claimed.
type Dir struct {
	Path    string
	Metrics *Metrics

	elsewhere bool
	lock      *flock.Flock
	metadata  map[string]string // of the model
	created   []string          // in order, so that Discard removes nothing else
}

// Check returns the error that Create would give for a path in use, and writes nothing.
func Check(path string) error {
	if path == "" {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file: %w", path, ErrInUse)
	}
	for _, name := range []string{metricsFile, modelFile, jobFile, encodingFile, pluginsDir, checkpointsDir, lockFile, reportFile} {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return inUse(path, name)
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
	name := filepath.Join(path, lockFile)
	err := d.acquire(os.O_EXCL)
	if errors.Is(err, fs.ErrExist) {
		return nil, inUse(path, lockFile)
	} else if errors.Is(err, ErrInUse) {
		return nil, err
	}
	if d.created = append(d.created, name, filepath.Join(path, metricsFile)); err == nil {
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
	slices.Reverse(missing)
	d.created = append(d.created, missing...)
	return os.MkdirAll(path, 0o777)
}

// WriteJob stores the job as it runs. It comes after the plugins, since it names them.
func (d *Dir) WriteJob(text []byte) error { return d.write(JobPath(d.Path), text) }

// JobPath returns the path of the job file of the run in dir.
func JobPath(dir string) string { return filepath.Join(dir, jobFile) }

// WriteEncoding stores how the data is prepared. The model's file, written later, gets a copy in its metadata.
func (d *Dir) WriteEncoding(text []byte) error {
	d.metadata = map[string]string{data.EncodingKey: string(text)}
	return d.write(filepath.Join(d.Path, encodingFile), text)
}

// WriteModel stores the trained variables.
func (d *Dir) WriteModel(weights map[string]*tensor.Tensor) error {
	if d.elsewhere {
		return nil
	}
	path := filepath.Join(d.Path, modelFile)
	d.created = append(d.created, path)
	if err := safetensors.WriteWithMetadata(path, weights, d.metadata); err != nil {
		return err
	}
	return files.SyncDir(d.Path)
}

// PluginsPath returns the folder of the run's modules.
func (d *Dir) PluginsPath() string { return filepath.Join(d.Path, pluginsDir) }

// WritePlugin stores a copy of a module, under another name if its own is taken, and returns the copy's path.
func (d *Dir) WritePlugin(name string, wasm []byte) (string, error) {
	dir, stem := d.PluginsPath(), strings.TrimSuffix(filepath.Base(name), ".wasm")
	if err := d.makeDirs(dir); err != nil {
		return "", err
	}
	// Names that differ only in case would clash once the run is copied to macOS or Windows.
	path := filepath.Join(dir, stem+".wasm")
	for n := 2; slices.ContainsFunc(d.created, func(taken string) bool { return strings.EqualFold(taken, path) }); n++ {
		path = filepath.Join(dir, fmt.Sprintf("%s-%d.wasm", stem, n))
	}
	return path, d.write(path, wasm)
}

func (d *Dir) write(path string, content []byte) error {
	d.created = append(d.created, path)
	return files.Replace(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// Close writes the remaining metrics and lets another run have the directory.
func (d *Dir) Close() (err error) {
	if d.Metrics != nil && !d.elsewhere {
		err, d.Metrics = d.Metrics.Close(), nil
	}
	if d.lock != nil {
		_ = d.lock.Close()
	}
	return err
}

// Discard closes a directory from Create and removes what this run created, so that the same command can be tried again.
func (d *Dir) Discard() {
	if d.Metrics != nil && !d.elsewhere {
		_, d.Metrics = d.Metrics.Close(), nil
		_ = os.RemoveAll(d.Checkpoints().Path)
	}
	// Windows removes the lock file only once it is closed.
	for range 2 {
		slices.Reverse(d.created)
		// This fails, rightly, on a folder in which someone else has put a file.
		d.created = slices.DeleteFunc(d.created, func(path string) bool {
			err := os.Remove(path)
			return err == nil || errors.Is(err, fs.ErrNotExist)
		})
		slices.Reverse(d.created)
		_ = d.Close()
	}
}
