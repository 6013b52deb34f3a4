package host

import (
	_ "embed"
	"os"
	"slices"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
)

//go:embed builtin.yaml
var builtinJob []byte

const builtinName = "built-in job"

// Job is a job file that has been read. Training does not change it.
type Job struct {
	spec *job.Job
}

// Override changes a job as it is loaded. Paths in one are relative to the working directory.
type Override struct {
	change job.Override
}

// Set takes PATH=VALUE, such as "model.bn1.momentum=0.9". The value is YAML.
func Set(assignment string) Override { return Override{job.Set(assignment)} }

// SetValue gives the key at path a Go value, or removes it if that is nil. Errors about the value start with origin.
func SetValue(origin, path string, value any) Override {
	return Override{job.Flag(origin, path, value)}
}

// AddPlugin loads the module at path, which may be an oci:// reference, after those that the job lists.
func AddPlugin(path string) Override { return Override{job.AddPlugin(path)} }

// LoadJob reads a job file and applies the overrides in order. An empty path stands for the built-in
// job, a small network that learns generated images; if the overrides give it other data, the run chooses
// a model that suits them. Its errors are of type [*JobError].
func LoadJob(path string, overrides ...Override) (*Job, error) {
	if path == "" {
		return newJob(job.ParseBuiltin(builtinName, builtinJob, changesOf(overrides)...))
	}
	return newJob(job.Load(path, changesOf(overrides)...))
}

// ParseJob is LoadJob for text in memory. It acts as the file at path, which need not exist:
// errors name it, and the job's paths are relative to its folder.
func ParseJob(path string, text []byte, overrides ...Override) (*Job, error) {
	return newJob(job.Parse(path, text, changesOf(overrides)...))
}

func newJob(spec *job.Job, err error) (*Job, error) {
	if err != nil {
		return nil, publicError(err)
	}
	return &Job{spec: spec}, nil
}

func changesOf(overrides []Override) []job.Override {
	changes := make([]job.Override, len(overrides))
	for i, override := range overrides {
		changes[i] = override.change
	}
	return changes
}

// RunJobFile returns the path of the job file that the run in dir has recorded, or "" if dir holds none.
// Load that to resume a run without its first job file.
func RunJobFile(dir string) string {
	if _, err := os.Lstat(rundir.JobPath(dir)); err != nil || !rundir.Exists(dir) {
		return ""
	}
	return rundir.JobPath(dir)
}

// clone returns a copy that one run can bind to its own plugins.
func (j *Job) clone() *job.Job {
	spec := *j.spec
	spec.Plugins = slices.Clone(spec.Plugins)
	spec.Model = slices.Clone(spec.Model)
	if spec.Pretrained != nil {
		spec.Pretrained = new(*spec.Pretrained)
	}
	return &spec
}
