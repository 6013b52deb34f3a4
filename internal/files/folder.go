package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// FolderKind is a kind of folder that a command writes.
type FolderKind struct {
	// Name has its article, as in "an exported adapter".
	Name string
	// Main is the file without which the folder is of no use, and Others lists all that may lie beside it.
	Main   string
	Others []string
	// Matches reports whether the command has written the Main file at path.
	Matches func(path string) bool
}

// Contents has a writer for each file of a folder.
type Contents map[string]func(io.Writer) error

// Contains reports whether path, which need not exist, is dir or lies below it, whichever links lead there.
func Contains(dir, path string) bool {
	folder, err := os.Stat(dir)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(placesOf(path), func(place string) bool {
		info, err := os.Stat(place)
		return err == nil && os.SameFile(info, folder)
	})
}

// IsPartOf reports whether writing to path reaches dir itself, or a file that lies directly in it, perhaps as a link.
func IsPartOf(dir, path string) bool {
	path = resolveExisting(path)
	entries, _ := os.ReadDir(dir)
	return isSameFile(dir, path) || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return !entry.IsDir() && isSameFile(filepath.Join(dir, entry.Name()), path)
	})
}

// placesOf returns what writing to path reaches, and the folders above that. If path is a link, its own folders follow.
func placesOf(path string) []string {
	var places []string
	dir, _ := filepath.Split(path)
	for _, start := range []string{path, dir + "."} {
		place := resolveExisting(start)
		for ; place != filepath.Dir(place); place = filepath.Dir(place) {
			places = append(places, place)
		}
		places = append(places, place)
	}
	return places
}

// resolveExisting is resolve for a path whose folders may have yet to be made. The result is absolute.
func resolveExisting(path string) string {
	if !filepath.IsAbs(path) {
		if current, err := os.Getwd(); err == nil {
			path = current + string(filepath.Separator) + path
		}
	}
	if target, err := resolve(path); err == nil {
		return target
	}
	dir, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	if name == "" || !filepath.IsAbs(dir) {
		return filepath.Clean(path)
	}
	path = filepath.Join(resolveExisting(dir), name)
	if target, err := resolve(path); err == nil {
		return target
	}
	return path
}

// CheckOutputFolder is CheckOutput for ReplaceFolder. The folder must be new, empty, or hold only what the command wrote earlier.
func CheckOutputFolder(path string, kind FolderKind, inputs ...string) error {
	for _, place := range placesOf(path) {
		if run := runOf(place); run != "" {
			return fmt.Errorf("would be among the files of the run in %s; %w", run, ErrRefused)
		}
	}
	path = resolveExisting(path)
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil // a new folder, or one whose writing will give the error
	case !info.IsDir():
		return fmt.Errorf("exists and is not a folder; %w or remove it", ErrRefused)
	case IsRun(path):
		return fmt.Errorf("is a run directory; %w, such as a new folder in it", ErrRefused)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("exists and cannot be read (%w); %w or remove it", Cause(err), ErrRefused)
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return isIncidental(entry.Name()) })
	for _, entry := range entries {
		if name := entry.Name(); !entry.Type().IsRegular() || (name != kind.Main && !slices.Contains(kind.Others, name)) {
			return fmt.Errorf("holds %.80q, which is no part of %s; %w or remove that", name, kind.Name, ErrRefused)
		}
		for _, input := range inputs {
			if isSameFile(input, filepath.Join(path, entry.Name())) {
				return fmt.Errorf("would replace %s, which the run or this command reads; %w", input, ErrRefused)
			}
		}
	}
	if len(entries) > 0 && !kind.Matches(filepath.Join(path, kind.Main)) {
		return fmt.Errorf("exists and is not %s; %w or remove it", kind.Name, ErrRefused)
	}
	return nil
}

// isIncidental holds for what a killed writer leaves, and for what systems put in folders unasked.
func isIncidental(name string) bool {
	return scratchName.MatchString(name) || name == ".DS_Store" || name == "lost+found"
}

func isSameFile(a, b string) bool {
	first, errOfFirst := os.Stat(a)
	second, errOfSecond := os.Stat(b)
	return errOfFirst == nil && errOfSecond == nil && os.SameFile(first, second)
}

// ReplaceFolder gives the folder at path the contents, in place of all files of its kind. It writes them aside first, so a failure
// changes nothing. A new folder appears at once. An existing one stays, since it may be a mount or a shell's directory.
func ReplaceFolder(path string, kind FolderKind, contents Contents) (err error) {
	defer func() {
		if err != nil {
			err = &fs.PathError{Op: "write", Path: path, Err: Cause(err)}
		}
	}()
	target := resolveExisting(path)
	_, err = os.Stat(target)
	isNew, home := err != nil, target
	if isNew {
		home = filepath.Dir(target)
	}
	if err := os.MkdirAll(home, 0o777); err != nil {
		return err
	}
	folder, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer folder.Close()
	if !isNew {
		removeScratchFolders(folder)
	}
	scratch := "." + rand.Text() + ".tmp"
	defer func() { _ = folder.RemoveAll(scratch) }()
	if err := writeFolder(folder, scratch, contents); err != nil {
		return err
	}
	if isNew {
		err = folder.Rename(scratch, filepath.Base(target))
	} else {
		err = moveFiles(folder, scratch, kind, contents)
	}
	if err != nil {
		return err
	}
	return SyncDir(folder)
}

// removeScratchFolders removes what a killed ReplaceFolder has left, which may be as large as a model.
func removeScratchFolders(folder *os.Root) {
	entries, _ := fs.ReadDir(folder.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() && scratchName.MatchString(entry.Name()) {
			_ = folder.RemoveAll(entry.Name())
		}
	}
}

func writeFolder(parent *os.Root, name string, contents Contents) error {
	if err := parent.Mkdir(name, 0o777); err != nil {
		return err
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	for name, write := range contents {
		if err := ReplaceIn(folder, name, write); err != nil {
			return err
		}
	}
	return SyncDir(folder)
}

// moveFiles takes the main file away first and brings it back last, so that no reader can load a mix of old and new.
func moveFiles(folder *os.Root, scratch string, kind FolderKind, contents Contents) error {
	for name := range contents {
		if old, err := folder.Lstat(name); err == nil {
			_ = folder.Chmod(filepath.Join(scratch, name), old.Mode().Perm()) // some file systems have no modes
		}
	}
	for _, name := range slices.Concat([]string{kind.Main}, kind.Others) {
		if err := folder.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for name := range contents {
		if name == kind.Main {
			continue
		}
		if err := folder.Rename(filepath.Join(scratch, name), name); err != nil {
			return err
		}
	}
	return folder.Rename(filepath.Join(scratch, kind.Main), kind.Main)
}
