package host

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/job"
)

// resumed is the checkpoint that a run continues from.
type resumed struct {
	*checkpoint.State
	// job is the one that it was made with, and changes what differs now and may.
	job     *job.Job
	changes []job.Change
	damaged []checkpoint.Damaged
	// encoding is the run's own. A new fit could differ, as the rules change between releases.
	encoding *data.Encoding
}

func (r *run) reopen() (err error) {
	if r.dir, err = rundir.Reopen(r.options.Dir); err != nil {
		return err
	}
	r.reopened = true
	if err := r.checkCheckpointSize(); err != nil {
		return err
	}
	state, damaged, err := r.dir.Checkpoints().Latest()
	switch {
	case err != nil:
		return err
	case state == nil && r.dir.HasModel():
		return fmt.Errorf("%s has a model but no checkpoint to resume from: give the model to --init, and %w", r.dir.Path, ErrDirInUse)
	case state == nil:
		r.inform("%s has no checkpoint yet, so the run starts from the beginning", r.dir.Path)
		return nil
	}
	for _, d := range damaged {
		r.warn("the checkpoint %s is damaged: %v; falling back to an earlier one", d.Path, d.Cause)
	}
	r.resumed = &resumed{State: state, damaged: damaged}
	if r.resumed.encoding, err = r.dir.ReadEncoding(); err != nil {
		return job.Position{Origin: r.dir.Path}.Errorf("the run is damaged: %w", err)
	}
	r.resumed.job, err = job.Parse(rundir.JobPath(r.dir.Path), []byte(state.Job))
	return err
}

// loadPlugins gives a resumed run the modules that it started with. The job may list any of them, and no other.
func (r *run) loadPlugins(ctx context.Context) error {
	if r.resumed == nil {
		return r.plugins.loadAll(ctx, r.job.Plugins)
	}
	recorded := r.resumed.job.Plugins
	for _, source := range r.job.Plugins {
		_, sum, err := r.plugins.read(source)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(recorded, func(p job.Plugin) bool { return p.SHA256 == sum }) {
			differences := []string{fmt.Sprintf("%s has SHA-256 %s", source.Path, sum)}
			for _, p := range recorded {
				differences = append(differences, fmt.Sprintf("the run's %s has %s", filepath.Base(p.Path), p.SHA256))
			}
			return r.cannotResume("with another plugin", differences...)
		}
	}
	r.job.Plugins = recorded
	return r.plugins.loadRecorded(ctx, recorded)
}

// mayChange matches the settings that neither the variables nor the position in the data depend on.
// The training rows are compared by their content, and train.init has done its work.
var mayChange = regexp.MustCompile(`^(strategy|metrics|model\.[^.]+\.partitions|data\.(train|test)` +
	`|optimizer\.((groups\.\d+\.)?learning_rate|clipvalue|clipnorm|global_clipnorm)` +
	`|train\.(epochs|steps|checkpoint_every|keep_checkpoints|early_stopping|refit_statistics|init))(\.|$)`)

func (r *run) checkSameJob() (err error) {
	if r.resumed == nil {
		return nil
	}
	if err := r.resumed.job.Bind(r.plugins.registry.Catalog()); err != nil {
		return err
	}
	if r.resumed.changes, err = job.Compare(r.resumed.job, r.job); err != nil {
		return err
	}
	var refused []string
	for _, change := range r.resumed.changes {
		if !mayChange.MatchString(change.Path) {
			refused = append(refused, change.String())
		}
	}
	if len(refused) > 0 {
		return r.cannotResume("with a changed job", refused...)
	}
	return nil
}

func (r *run) checkSameData() error {
	if r.resumed == nil {
		return nil
	}
	now, err := r.train.Fingerprint()
	if err == nil && now != r.resumed.Data {
		return r.cannotResume("on other training data",
			fmt.Sprintf("%v had %s", r.resumed.job.Data.Train, r.resumed.Data), fmt.Sprintf("%v has %s", r.job.Data.Train, now))
	}
	return err
}

func (r *run) cannotResume(how string, differences ...string) error {
	const mostShown = 20
	message := fmt.Sprintf("cannot resume %s %s:\n", r.options.Dir, how)
	for _, difference := range differences[:min(len(differences), mostShown)] {
		message += difference + "\n"
	}
	return job.Position{}.Errorf("%sUndo the change, or start a new run in another directory.", message)
}

// isComplete reports whether a resumed run has nothing left to do, and if so takes over its result.
func (l *loop) isComplete(ctx context.Context) (bool, error) {
	if l.resumed == nil || l.resumed.End == nil {
		return false, nil
	}
	end := l.resumed.End
	if reached, err := l.anyRank(ctx, l.leads() && (l.left(end.Batches) == 0 || l.outOfPatience()) && l.dir.Reached(end)); !reached {
		return false, err
	}
	l.progress.Epoch, l.modelStep = int((end.Batches+l.perEpoch-1)/l.perEpoch), l.progress.Step
	if l.progress.Test = l.evaluationOf(end.Test); end.Test != nil {
		l.modelStep, l.saved = end.Test.Step, end.Test
	}
	l.inform("the run in %s has already finished, at step %d", l.dir.Path, l.progress.Step)
	return true, nil
}

// begin readies the directory for the first step of this process.
func (l *loop) begin() error {
	if l.left(l.batches) < 0 {
		return job.Position{}.Errorf("the run in %s is at step %d in epoch %d, which is past the job's end; raise --epochs or --steps",
			l.dir.Path, l.progress.Step, l.progress.Epoch)
	}
	if err := l.checkRateAtEnd(); err != nil {
		return err
	}
	l.checkpoints = checkpointer{dir: l.dir, data: sync.OnceValues(l.train.Fingerprint), step: l.progress.Step, batches: l.batches}
	if !l.leads() {
		return nil
	}
	text, err := l.record()
	if err != nil {
		return err
	}
	l.checkpoints.keep, l.checkpoints.job = l.job.Train.KeepCheckpoints, string(text)
	switch {
	case l.resumed != nil:
		return l.rewind()
	case l.reopened:
		return l.dir.Rewind(0, 0)
	}
	return nil
}

func (l *loop) rewind() error {
	from := l.resumed
	l.inform("resuming %s from step %d", l.dir.Path, from.Step)
	for _, change := range from.changes {
		l.inform("%v", change)
	}
	for _, d := range from.damaged {
		if err := d.SetAside(); err != nil {
			return err
		}
	}
	if err := l.dir.Rewind(from.Step, from.Records); err != nil {
		return err
	}
	if lost := from.Records - l.dir.Metrics.Records(); lost > 0 {
		l.warn("the metrics lack %d records from before the checkpoint", lost)
	}
	return nil
}
