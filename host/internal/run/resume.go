package run

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/pluginbuild/python"
)

// priorRun is what a run finds in its directory. The zero value stands for none, and passes every check.
type priorRun struct {
	dir *rundir.Dir
	// resumed is nil if that run has no checkpoint.
	resumed *resumed
}

// resumed is the checkpoint that a run continues from.
type resumed struct {
	*checkpoint.State
	// job is the one that it was made with.
	job *job.Job
	// encoding is the run's own. A new fit could differ, as the rules change between releases.
	encoding *data.Encoding
	// modelFiles holds the run's copies of a pretrained model's files.
	modelFiles map[string][]byte
	// damaged lists the newer checkpoints that could not be read.
	damaged []checkpoint.Damaged
}

func newResumed(dir *rundir.Dir, state *checkpoint.State, encoding *data.Encoding, damaged []checkpoint.Damaged) (*resumed, error) {
	spec, err := job.Parse(rundir.JobPath(dir.Path), []byte(state.Job))
	if err != nil {
		return nil, err
	}
	return &resumed{State: state, job: spec, encoding: encoding, damaged: damaged}, nil
}

func (p priorRun) exists() bool { return p.dir != nil }

func (p priorRun) close() {
	if p.exists() {
		_ = p.dir.Close()
	}
}

// state returns the checkpoint, or the state of a run before its first batch.
func (p priorRun) state() *checkpoint.State {
	if p.resumed == nil {
		return &checkpoint.State{}
	}
	return p.resumed.State
}

// heldBytes returns the memory of the checkpoint's tensors.
func (p priorRun) heldBytes() (bytes int64) {
	state := p.state()
	for _, copies := range state.Variables {
		for _, value := range copies {
			bytes += int64(len(value.Data))
		}
	}
	for _, value := range state.BestWeights {
		bytes += int64(len(value.Data))
	}
	return bytes
}

// ownsPlugin reports whether path is in the run's plugins folder, which the host wrote itself.
func (p priorRun) ownsPlugin(path string) bool {
	return p.exists() && path == filepath.Join(p.dir.PluginsPath(), filepath.Base(path))
}

// checkSamePlugins lets a resumed job list any of the modules that its run started with, and no other.
func (p priorRun) checkSamePlugins(ctx context.Context, listed []job.Plugin, plugins *plugins, log notices) error {
	recorded := p.resumed.job.Plugins
	for _, source := range listed {
		if own, isKept := p.copyOf(source); isKept {
			if own.From != "" && !strings.Contains(source.Path, "@") {
				log.inform("the run began with %s and keeps that module, whichever one the tag names now", own.From)
			}
			continue
		}
		if source.Wasm == nil && isPythonFile(source.Path) {
			if err := p.checkSameSource(ctx, source.Path, plugins); err != nil {
				return err
			}
			continue
		}
		_, sum, err := plugins.read(ctx, source)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(recorded, func(own job.Plugin) bool { return own.SHA256 == sum }) {
			continue
		}
		differences := []string{fmt.Sprintf("%s has SHA-256 %s", source.Path, sum)}
		for _, own := range recorded {
			differences = append(differences, fmt.Sprintf("the run's %s has %s", filepath.Base(own.Path), own.SHA256))
		}
		return p.cannotResume("with another plugin", differences...)
	}
	return nil
}

// checkSameSource builds nothing, so that the command which started a run also resumes it where there is no Python.
func (p priorRun) checkSameSource(ctx context.Context, path string, plugins *plugins) error {
	for _, own := range p.resumed.job.Plugins {
		wasm, _, err := plugins.read(ctx, own)
		if err != nil || python.IsBuiltFrom(wasm, path) {
			return err
		}
	}
	return p.cannotResume("with another plugin", path+", or a file that it imports, is not what the run's modules were built from")
}

// mayChange matches the settings that neither the variables nor the position in the data depend on.
// The training rows and a pretrained model's weights are compared by their content, and train.init has done its work.
var mayChange = regexp.MustCompile(`^(strategy|metrics|pretrained\.from|model\.[^.]+\.partitions|data\.(train|test)` +
	`|optimizer\.((groups\.\d+\.)?learning_rate|clipvalue|clipnorm|global_clipnorm)` +
	`|train\.(epochs|steps|checkpoint_every|keep_checkpoints|early_stopping|refit_statistics|recompute|init))(\.|$)`)

// checkSameJob binds the checkpoint's job to the catalog of spec, and compares them.
func (p priorRun) checkSameJob(spec *job.Job, catalog job.Catalog) error {
	if p.resumed == nil {
		return nil
	}
	if (spec.Pretrained == nil) != (p.resumed.job.Pretrained == nil) {
		return p.cannotResume("with a changed job", "only one of the two has a pretrained model")
	}
	if err := p.resumed.job.Bind(catalog); err != nil {
		return err
	}
	changes, err := job.Compare(p.resumed.job, spec)
	if err != nil {
		return err
	}
	var refused []string
	for _, change := range changes {
		if !mayChange.MatchString(change.Path) {
			refused = append(refused, change.String())
		}
	}
	if len(refused) > 0 {
		return p.cannotResume("with a changed job", refused...)
	}
	return nil
}

func (p priorRun) checkSameData(train *data.Split, source job.Source) error {
	if p.resumed == nil {
		return nil
	}
	fingerprint, err := train.Fingerprint()
	if err != nil || fingerprint == p.resumed.Data {
		return err
	}
	before := fmt.Sprintf("%v had %s", p.resumed.job.Data.Train, p.resumed.Data)
	return p.cannotResume("on other training data", before, fmt.Sprintf("%v has %s", source, fingerprint))
}

func (p priorRun) cannotResume(how string, differences ...string) error {
	const mostShown = 20
	message := fmt.Sprintf("cannot resume %s %s:\n", p.dir.Path, how)
	for _, difference := range differences[:min(len(differences), mostShown)] {
		message += difference + "\n"
	}
	return job.Position{}.Errorf("%sUndo the change, or start a new run in another directory.", message)
}
