package rundir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// ErrReference is for a run whose own list of modules has a reference.
var ErrReference = errors.New("a run uses only its own copies of modules and never a registry, so no run has written this; " +
	"restore the run's own job.yaml")

// Finished is what a run that has written its model holds.
type Finished struct {
	Job       *job.Job
	ModelPath string
	Weights   map[string]*tensor.Tensor
	Encoding  *data.Encoding
	// Files lists the paths of all that the model needs.
	Files []string
}

// ReadFinished reads the run in dir, which may be a stranger's. Its model may take mostBytes. Every error is a *job.Error.
func ReadFinished(dir string, mostBytes int64, overrides ...job.Override) (*Finished, error) {
	jobPath, f := filepath.Join(dir, jobFile), &Finished{ModelPath: filepath.Join(dir, modelFile)}
	err := checkFinished(dir, mostBytes)
	if err != nil {
		return nil, job.Position{Origin: dir}.Errorf("%w", err)
	}
	if f.Job, err = job.Load(jobPath, overrides...); err != nil {
		return nil, err
	}
	if len(f.Job.Plugins) == 0 {
		return nil, job.Position{Origin: jobPath}.Errorf("it lists no plugins, so no run has written it; restore the run's own file")
	}
	f.Files = []string{jobPath, f.ModelPath}
	for _, plugin := range f.Job.Plugins {
		if plugin.IsInRegistry() {
			return nil, plugin.Pos.Errorf("%w", ErrReference)
		}
		if err := checkInside(dir, plugin.Path); err != nil {
			return nil, plugin.Pos.Errorf("the plugin %s: %w", plugin.Path, files.Cause(err))
		}
		f.Files = append(f.Files, plugin.Path)
	}
	if err := f.readModel(); err != nil {
		return nil, job.Position{Origin: dir}.Errorf("the run is damaged: %w", err)
	}
	return f, nil
}

func checkFinished(dir string, mostBytes int64) error {
	if isPublishedModel(dir) {
		return fmt.Errorf("this is a published model, and no run; make a run of it without training, "+
			"with `trainhost run --pretrained %s --data FILE --steps 0`", dir)
	}
	switch info, err := os.Stat(dir); {
	case err != nil:
		return fmt.Errorf("cannot open the run directory: %w", files.Cause(err))
	case !info.IsDir():
		return errors.New("this is a file; name the run directory, which holds " + jobFile + " and " + modelFile)
	}
	switch _, err := statRegular(filepath.Join(dir, jobFile)); {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("this is not a run directory, as it has no " + jobFile + "; name one that `trainhost run` has written")
	case err != nil:
		return fmt.Errorf("%s: %w", jobFile, err)
	}
	switch info, err := statRegular(filepath.Join(dir, modelFile)); {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("the run has not finished, as it has no " + modelFile + "; wait for it, or continue it with `trainhost run --resume --out DIR`")
	case err != nil:
		return fmt.Errorf("%s: %w", modelFile, err)
	case info.Size() > mostBytes:
		return fmt.Errorf("%s is larger than %s; if that is expected, raise --max-memory", modelFile, humanize.IBytes(uint64(mostBytes)))
	}
	return nil
}

func isPublishedModel(dir string) bool {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	return !has(jobFile) && (strings.HasPrefix(dir, job.HubPrefix) || has("config.json"))
}

// statRegular gives an error that does not repeat the path.
func statRegular(path string) (fs.FileInfo, error) {
	info, err := files.StatRegular(path)
	return info, files.Cause(err)
}

// checkInside refuses a path that leaves dir, by its name or through a link.
func checkInside(dir, path string) error {
	for _, resolve := range []func(string) (string, error){filepath.Abs, filepath.EvalSymlinks} {
		var err error
		if dir, err = resolve(dir); err != nil {
			return err
		}
		if path, err = resolve(path); err != nil {
			return err
		}
		if relative, err := filepath.Rel(dir, path); err != nil || !filepath.IsLocal(relative) {
			return errors.New("it lies outside the run directory; a run may use only its own copies")
		}
	}
	_, err := statRegular(path)
	return err
}

func (f *Finished) readModel() error {
	metadata, err := safetensors.ReadMetadata(f.ModelPath)
	if err != nil {
		return err
	}
	if metadata[data.EncodingKey] == "" {
		return fmt.Errorf("%s does not say how its data is prepared, so no run has written it; "+
			"to use other weights, start a run from them with --init and --steps 0", f.ModelPath)
	}
	if f.Encoding, err = data.ParseEncoding([]byte(metadata[data.EncodingKey])); err != nil {
		return fmt.Errorf("%s: %w", f.ModelPath, err)
	}
	f.Weights, err = safetensors.Read(f.ModelPath)
	return err
}
