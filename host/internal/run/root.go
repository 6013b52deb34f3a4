package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// confineJob refuses a job that names anything outside the root, if there is one. It leaves the paths in the form that it checked.
func confineJob(spec *job.Job, root string, prior priorRun) error {
	return withinRoot(root, func(f *fence) {
		for i := range spec.Plugins {
			plugin := &spec.Plugins[i]
			if !prior.ownsPlugin(plugin.Path) {
				f.admit(&plugin.Path, plugin.Pos)
			}
		}
		f.admitSources(&spec.Data.Train, &spec.Data.Test)
		f.admit(&spec.Train.Init, spec.Train.InitPos)
	})
}

// confineSources is confineJob for data alone.
func confineSources(root string, sources ...*job.Source) error {
	return withinRoot(root, func(f *fence) { f.admitSources(sources...) })
}

func withinRoot(path string, check func(*fence)) error {
	if path == "" {
		return nil
	}
	base, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return fmt.Errorf("cannot open the root %s: %w", path, files.Cause(err))
	}
	defer root.Close()
	f := &fence{root: root}
	check(f)
	return f.err
}

// fence checks paths against a root, and keeps the first error.
type fence struct {
	root *os.Root
	// linked lists the folders that were reached by a link, since links can form a cycle.
	linked []fs.FileInfo
	err    error
}

func (f *fence) admitSources(sources ...*job.Source) {
	for _, source := range sources {
		f.admit(&source.Path, source.Pos)
	}
}

func (f *fence) admit(path *string, pos job.Position) {
	if *path == "" || f.err != nil {
		return
	}
	// The system would follow a link before the ".." after it, so what is opened later must be the cleaned path.
	absolute, err := filepath.Abs(*path)
	if err != nil {
		f.err = err
		return
	}
	name, err := filepath.Rel(f.root.Name(), absolute)
	if err != nil || !filepath.IsLocal(name) {
		f.err = pos.Errorf("%s is outside %s, the folder that this job may read", *path, f.root.Name())
	} else if err := f.walk(filepath.ToSlash(name)); err != nil {
		f.err = pos.Errorf("%w; this job may read only what is in %s, and follow only relative links that stay there", err, f.root.Name())
	}
	*path = absolute
}

// walk has the root resolve name and every link below it. What does not exist is left for its reader to report.
func (f *fence) walk(name string) error {
	return fs.WalkDir(f.root.FS(), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 { // the latter is a Windows junction
			var target fs.FileInfo
			target, err = f.root.Stat(name)
			isTarget := func(seen fs.FileInfo) bool { return os.SameFile(seen, target) }
			if err == nil && target.IsDir() && !slices.ContainsFunc(f.linked, isTarget) {
				f.linked = append(f.linked, target)
				return f.walk(name)
			}
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return fmt.Errorf("%s: %w", name, files.Cause(err))
	})
}
