package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The width makes the order of names that of steps.
const nameFormat = "step-%013d.ckpt"

var namePattern = regexp.MustCompile(`^step-\d{13}\.ckpt$`)

// Store is a folder of checkpoints, which need not exist yet. One process at a time may use it.
type Store struct {
	Path string
	// Open, if set, gives the folder for each write, since Path may have come to name another by then.
	Open func() (*os.Root, error)
}

func (s Store) open() (*os.Root, error) {
	if s.Open != nil {
		return s.Open()
	}
	if err := os.MkdirAll(s.Path, 0o777); err != nil {
		return nil, err
	}
	return os.OpenRoot(s.Path)
}

// Files lists the paths of the checkpoints, oldest first.
func (s Store) Files() ([]string, error) {
	entries, err := os.ReadDir(s.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var paths []string
	for _, name := range checkpointNames(entries) {
		paths = append(paths, filepath.Join(s.Path, name))
	}
	return paths, nil
}

func checkpointNames(entries []fs.DirEntry) (names []string) {
	for _, entry := range entries {
		if namePattern.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Save adds a checkpoint, and only when that is on the disk removes all but the newest keep.
func (s Store) Save(state *State, keep int) error { return s.save(state.Step, state.Encode, keep) }

func (s Store) save(step int64, encode func(io.Writer) error, keep int) error {
	folder, err := s.open()
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := files.ReplaceIn(folder, fmt.Sprintf(nameFormat, step), encode); err != nil {
		return err
	}
	if err := files.SyncDir(folder); err != nil {
		return err
	}
	entries, err := fs.ReadDir(folder.FS(), ".")
	names := checkpointNames(entries)
	for _, name := range names[:max(len(names)-max(keep, 1), 0)] {
		_ = folder.Remove(name) // Windows refuses while it is being copied; the next save tries again
	}
	return err
}

// Damaged is a checkpoint that cannot be used.
type Damaged struct {
	Path  string
	Cause error

	store Store
}

// SetAside renames the file, so that it does not count among those kept.
func (d Damaged) SetAside() error {
	folder, err := d.store.open()
	if err != nil {
		return err
	}
	defer folder.Close()
	name := filepath.Base(d.Path)
	return folder.Rename(name, name+".damaged")
}

// Latest returns the newest whole checkpoint, and the damaged ones after it. The state is nil for an empty store.
func (s Store) Latest() (*State, []Damaged, error) { return s.latest(read) }

func (s Store) latest(read func(path string) (*State, error)) (*State, []Damaged, error) {
	paths, err := s.Files()
	if err != nil {
		return nil, nil, err
	}
	var damaged []Damaged
	for i := len(paths) - 1; i >= 0; i-- {
		switch state, err := read(paths[i]); {
		case err == nil:
			return state, damaged, nil
		case errors.Is(err, ErrNewer), errors.Is(err, fs.ErrPermission): // going back would throw good work away
			return nil, nil, fmt.Errorf("%s: %w", paths[i], files.Cause(err))
		default:
			damaged = append(damaged, Damaged{Path: paths[i], Cause: files.Cause(err), store: s})
		}
	}
	if len(damaged) > 0 {
		return nil, nil, fmt.Errorf("every checkpoint is damaged; %s: %w; restore one from a backup, or remove %s to start again",
			damaged[0].Path, damaged[0].Cause, s.Path)
	}
	return nil, nil, nil
}

func read(path string) (*State, error) {
	return readChosen(path, func(string, tensor.Type, int64) bool { return true })
}

func readChosen(path string, load func(key string, t tensor.Type, offset int64) bool) (*State, error) {
	info, err := files.StatRegular(path)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return decode(file, info.Size(), load)
}
