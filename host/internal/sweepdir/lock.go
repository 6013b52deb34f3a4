package sweepdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/files"
)

const lockFile = "sweep.lock"

// Lock is this process's hold on a sweep's directory. The system releases it however the process ends.
type Lock struct {
	dir  string
	file *flock.Flock
	info fs.FileInfo
	// made lists the folders that Acquire made, from the inside out.
	made []string
}

// Acquire makes the directory if need be. It fails with rundir.ErrInUse if another sweep holds it.
func Acquire(dir string) (*Lock, error) {
	l := &Lock{dir: dir}
	for folder := filepath.Clean(dir); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(folder); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		l.made = append(l.made, folder)
	}
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		err = l.take()
	}
	if err == nil {
		return l, nil
	}
	l.removeFolders()
	if errors.Is(err, rundir.ErrInUse) {
		return nil, err
	}
	return nil, fmt.Errorf("cannot write in the sweep's directory %s: %w", dir, files.Cause(err))
}

func (l *Lock) path() string { return filepath.Join(l.dir, lockFile) }

func (l *Lock) take() error {
	l.file = flock.New(l.path(), flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(0o666))
	locked, err := l.file.TryLock()
	switch {
	case errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK):
		err = nil // some cluster file systems have no locks
	case err == nil && !locked:
		err = fmt.Errorf("another sweep is using %s: wait for it to end, or %w", l.dir, rundir.ErrInUse)
	}
	if err == nil {
		l.info, err = os.Stat(l.path())
	}
	if err != nil {
		l.Release()
	}
	return err
}

// Check fails if the directory's path no longer leads to it. Runs that started then would be apart from the manifest.
func (l *Lock) Check() error {
	if info, err := os.Stat(l.path()); err != nil || !os.SameFile(info, l.info) {
		return fmt.Errorf("%s was moved or deleted while the sweep went on; give its new place to --out, with --resume", l.dir)
	}
	return nil
}

// Release lets another sweep have the directory.
func (l *Lock) Release() { _ = l.file.Close() }

// Discard is Release for a directory that got no manifest. It removes what Acquire made.
func (l *Lock) Discard() {
	l.Release()
	_ = os.Remove(l.path())
	l.removeFolders()
}

func (l *Lock) removeFolders() {
	for _, folder := range l.made {
		_ = os.Remove(folder) // this fails, rightly, where someone else has put a file
	}
}
