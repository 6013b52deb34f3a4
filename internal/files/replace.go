package files

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// mostLinks is the longest chain of symbolic links that Linux follows.
const mostLinks = 40

// Replace gives path what write produces. After a failure or a crash, the file is whole: old or new.
// It keeps its mode. If path is a symbolic link, the link stays and its target is replaced.
func Replace(path string, write func(io.Writer) error) error { return replace(path, buffered(write)) }

// ReplaceAt is Replace for content whose parts are not written in order. It buffers nothing.
func ReplaceAt(path string, write func(io.WriterAt) error) error {
	return replace(path, func(file *os.File) error { return write(file) })
}

// ReplaceIn is Replace for a name in an open folder, whatever that is called by now. It follows no link.
func ReplaceIn(folder *os.Root, name string, write func(io.Writer) error) error {
	return replaceIn(folder, name, buffered(write))
}

func buffered(write func(io.Writer) error) func(*os.File) error {
	return func(file *os.File) error {
		buffer := bufio.NewWriter(file)
		if err := write(buffer); err != nil {
			return err
		}
		return buffer.Flush()
	}
}

func replace(path string, write func(*os.File) error) (err error) {
	defer func() {
		if err != nil {
			err = &fs.PathError{Op: "write", Path: path, Err: Cause(err)}
		}
	}()
	target, err := resolve(path)
	if err != nil {
		return err
	}
	folder, err := os.OpenRoot(filepath.Dir(target))
	if err != nil {
		return err
	}
	defer folder.Close()
	return replaceIn(folder, filepath.Base(target), write)
}

func replaceIn(folder *os.Root, name string, write func(*os.File) error) (err error) {
	scratch := "." + rand.Text() + ".tmp"
	defer func() {
		if err != nil {
			_ = folder.Remove(scratch)
			err = &fs.PathError{Op: "write", Path: filepath.Join(folder.Name(), name), Err: Cause(err)}
		}
	}()
	file, err := createLike(folder, scratch, name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	for _, finish := range []func() error{file.Sync, file.Close} {
		if err := finish(); err != nil {
			return err
		}
	}
	return folder.Rename(scratch, name)
}

// createLike creates a file with the permissions of the one called model, or with the umask's if there is none.
func createLike(folder *os.Root, name, model string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	old, err := folder.Lstat(model)
	if err != nil || !old.Mode().IsRegular() {
		return folder.OpenFile(name, flags, 0o666)
	}
	file, err := folder.OpenFile(name, flags, old.Mode().Perm())
	if err == nil {
		_ = file.Chmod(old.Mode().Perm()) // restores what the umask took; some file systems have no modes
	}
	return file, err
}

// resolve returns the path, free of symbolic links, of the file that writing to path reaches. Only its folder must exist.
func resolve(path string) (string, error) {
	for range mostLinks {
		// filepath.Dir and Join would drop a ".." together with the link before it, which the system follows first.
		dir, name := filepath.Split(path)
		dir, err := filepath.EvalSymlinks(dir + ".")
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil // it is no link
		}
		path = target
		if !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target
		}
	}
	return "", errors.New("too many levels of symbolic links")
}
