package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/sweepdir"
	"github.com/trainhost/trainhost/internal/files"
)

const (
	mostRuns = 2 * sweepdir.MostRuns
	// The search goes mostDepth folders down, and looks at no more than mostEntries names.
	mostDepth   = 4
	mostEntries = 1_000_000
)

// finder collects runs, each once, by whichever paths it is reached.
type finder struct {
	runs   []*run
	sweeps []*sweep
	// waiting counts the runs that have not started.
	waiting int
	// files has the names of the arguments that are no folders.
	files []string

	// seen says of each folder that was visited, by its real path, whether it has a run.
	seen    map[string]bool
	byPath  map[string]*run
	entries int
}

func findRuns(ctx context.Context, dirs []string) (*finder, error) {
	f := &finder{seen: map[string]bool{}, byPath: map[string]*run{}}
	for _, dir := range dirs {
		switch info, err := os.Stat(dir); {
		case err != nil:
			return nil, fmt.Errorf("cannot open %s: %w", dir, files.Cause(err))
		case !info.IsDir(): // as a shell's pattern gives beside the runs
			f.files = append(f.files, filepath.Base(dir))
			continue
		}
		hasRuns, err := f.visit(ctx, filepath.Clean(dir), 0)
		if err != nil {
			return nil, err
		}
		if !hasRuns {
			return nil, fmt.Errorf("%s holds no run, down to %d folders deep; name what `trainhost run` or `trainhost sweep` has written",
				dir, mostDepth)
		}
	}
	if len(f.files) > 0 && len(f.files) == len(dirs) {
		return nil, fmt.Errorf("%s is a file; name a run directory, a sweep or a folder of runs", dirs[0])
	}
	if len(f.runs) == 0 {
		return nil, errors.New("there is nothing to compare, as no run has started yet")
	}
	return f, nil
}

func realPath(dir string) (string, error) {
	path, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func has(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// isRun takes a copy that lacks the large files too.
func isRun(dir string) bool {
	return has(dir, files.RunJob) && (files.IsRun(dir) || has(dir, files.RunMetrics))
}

func (f *finder) visit(ctx context.Context, dir string, depth int) (hasRuns bool, err error) {
	path, err := realPath(dir)
	if err != nil {
		return false, fmt.Errorf("cannot open %s: %w", dir, files.Cause(err))
	}
	if hasRuns, seen := f.seen[path]; seen {
		return hasRuns, nil
	}
	switch {
	case isRun(dir):
		_, err = f.add(dir)
		return true, err
	case sweepdir.Exists(dir):
		f.seen[path] = true
		return true, f.addSweep(dir)
	case has(dir, files.RunFailure) && sweepdir.Exists(filepath.Dir(path)):
		return true, f.addFromSweep(dir, path)
	case has(dir, files.RunLock):
		f.seen[path] = true
		return true, f.addWaiting(dir)
	case depth == mostDepth:
		return false, nil
	}
	f.seen[path] = false // for a link that leads back here
	hasRuns, err = f.visitChildren(ctx, dir, depth)
	if f.seen[path] = hasRuns; !hasRuns {
		delete(f.seen, path) // a later argument may reach further down
	}
	return hasRuns, err
}

func (f *finder) visitChildren(ctx context.Context, dir string, depth int) (hasRuns bool, err error) {
	names, err := f.listFolders(dir)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		found, err := f.visit(ctx, filepath.Join(dir, name), depth+1)
		if err != nil {
			return false, err
		}
		hasRuns = hasRuns || found
	}
	return hasRuns, nil
}

// listFolders follows links, and leaves out hidden folders.
func (f *finder) listFolders(dir string) (names []string, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; name the runs' own folders", dir, files.Cause(err))
	}
	defer folder.Close()
	entries, err := folder.ReadDir(mostEntries - f.entries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot list %s: %w", dir, files.Cause(err))
	}
	if f.entries += len(entries); f.entries > mostEntries {
		return nil, fmt.Errorf("the search for runs has passed %d files, in %s; name the runs' own folders", mostEntries, dir)
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.IsDir() {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return names, nil
}

// add returns the run in dir, which may have been found before.
func (f *finder) add(dir string) (*run, error) {
	path, err := realPath(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", dir, files.Cause(err))
	}
	if f.byPath[path] == nil {
		if len(f.runs) == mostRuns {
			return nil, fmt.Errorf("there are more than %d runs; name fewer", mostRuns)
		}
		f.byPath[path] = &run{dir: dir}
		f.runs = append(f.runs, f.byPath[path])
	}
	return f.byPath[path], nil
}

// addWaiting is for a folder without a job file. A run writes that before its first step.
func (f *finder) addWaiting(dir string) error {
	info, err := os.Stat(filepath.Join(dir, files.RunMetrics))
	if err == nil && info.Size() > 0 && !has(dir, files.RunJob) {
		return fmt.Errorf("the run in %s is damaged, as it has no %s; restore that, or leave the run out", dir, files.RunJob)
	}
	f.waiting++
	return nil
}

// nameRuns gives each run its path below the folder that holds them all, and returns that folder's name.
func nameRuns(runs []*run) string {
	paths := make([][]string, len(runs))
	var shared []string
	for i, r := range runs {
		path, _ := filepath.Abs(r.dir) // the finder has done so
		paths[i] = strings.Split(filepath.ToSlash(path), "/")
		parent := paths[i][:len(paths[i])-1]
		if i == 0 {
			shared = parent
		}
		shared = shared[:commonPrefix(shared, parent)]
	}
	for i, r := range runs {
		// The way down from near the root would be an absolute path, or name the user.
		first := len(shared)
		if first <= 1 {
			first = max(len(paths[i])-2, 1)
		}
		if isHome(paths[i]) {
			first = max(first, homeDepth)
		}
		r.name = strings.Join(paths[i][min(first, len(paths[i])-1):], "/")
	}
	if len(shared) <= 1 || (isHome(shared) && len(shared) <= homeDepth) {
		return "Runs"
	}
	return shared[len(shared)-1]
}

// homeDepth is the number of parts in /home/NAME and in C:/Users/NAME.
const homeDepth = 3

func isHome(parts []string) bool {
	return len(parts) > 1 && (parts[1] == "home" || parts[1] == "Users")
}

func commonPrefix(a, b []string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
