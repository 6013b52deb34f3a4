package rundir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainhost/trainhost/internal/files"
)

// Root returns the open directory, which lasts until Close.
func (d *Dir) Root() *os.Root { return d.root }

// checkHeld comes before each write. The handle alone is not enough, as a new run can start in a directory that was emptied.
func (d *Dir) checkHeld() error {
	lock, err := d.root.Stat(lockFile)
	if err == nil && os.SameFile(lock, d.lockInfo) {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		// Someone who took the lock file for a stale one has not ended the run.
		metrics, _ := d.root.Stat(metricsFile)
		if os.SameFile(metrics, d.metricsInfo) {
			return nil
		}
	} else if err != nil {
		return err
	}
	return fmt.Errorf("the run's files in %s were deleted, moved to another disk or taken over by another run", d.Path)
}

// openFolder opens a folder of the run, and makes it if need be.
func (d *Dir) openFolder(name string) (*os.Root, error) {
	if err := d.checkHeld(); err != nil {
		return nil, err
	}
	err := d.root.Mkdir(name, 0o777)
	if err == nil {
		err = files.SyncDir(d.root)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, &fs.PathError{Op: "mkdir", Path: filepath.Join(d.Path, name), Err: files.Cause(err)}
	}
	// The user may have made the folder a link to a larger disk, which the handle would not follow.
	target, err := d.root.Readlink(name)
	switch {
	case err == nil && filepath.IsAbs(target):
		return os.OpenRoot(target)
	case err == nil && !d.Moved():
		return os.OpenRoot(filepath.Join(d.Path, name))
	}
	return d.root.OpenRoot(name)
}

// open is for reading. It follows a link out of the directory, as long as that has not moved.
func (d *Dir) open(name string) (*os.File, error) {
	if d.Moved() {
		return d.root.Open(name)
	}
	return os.Open(filepath.Join(d.Path, name))
}

// Moved reports whether Path no longer names the directory.
func (d *Dir) Moved() bool { return !d.isAt(d.Path) }

func (d *Dir) isAt(path string) bool {
	held, _ := d.root.Stat(".")
	named, _ := os.Stat(path)
	return os.SameFile(held, named)
}

// Follow sets Path to where the directory has moved, and reports whether it did. Only Linux tells that.
func (d *Dir) Follow() bool {
	if !d.Moved() {
		return false
	}
	dir, err := d.root.Open(".")
	if err != nil {
		return false
	}
	defer dir.Close()
	path, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", dir.Fd()))
	if err != nil || !d.isAt(path) {
		return false
	}
	d.Path = path
	return true
}
