package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// Train runs a job to its end and writes the run directory. A run that fails before its first step leaves none;
// one that fails later also returns how far it got.
//
// A mistake in the job is a [*JobError], a plugin that fails a [*PluginError], and a loss that is not finite a [*DivergedError].
// Cancelling ctx stops even a running step, so it saves no checkpoint, and the error wraps the context's.
// Options.Stop is the gentler way.
func Train(ctx context.Context, j *Job, options Options) (Result, error) {
	r := &run{job: j.clone(), options: options}
	defer r.close()
	result, err := r.execute(ctx)
	return result, r.conclude(ctx, err)
}

func (r *run) execute(ctx context.Context) (Result, error) {
	if err := r.start(ctx); err != nil {
		return Result{}, publicError(err)
	}
	l := newLoop(r)
	err := l.complete(ctx)
	if err != nil && l.progress.Step == 0 && !r.reopened {
		l.discardEvents()
		r.dir.Discard()
		return Result{}, publicError(err)
	}
	l.publish(err)
	err = cmp.Or(err, r.dir.Close())
	result := Result{Progress: l.progress, ModelStep: l.modelStep, StoppedEarly: l.outOfPatience(), Dir: r.dir.Path, Profile: l.profile()}
	return result, publicError(err)
}

// start prepares the run and claims its directory. It changes nothing in one that holds a run.
func (r *run) start(ctx context.Context) (err error) {
	if err := r.enlist(); err != nil {
		return err
	}
	switch dir := r.options.Dir; {
	case !r.leads():
	case r.options.Resume && dir == "":
		err = errors.New("resuming needs the directory of the run")
	case r.options.Resume && rundir.Exists(dir):
		err = r.reopen()
	default:
		err = rundir.Check(dir)
	}
	if err == nil {
		err = r.prepareUnlessStopped(ctx)
	}
	if err == nil && r.dir == nil {
		r.dir, err = rundir.Create(r.options.Dir)
	}
	return err
}

// run is what one call of Train holds.
type run struct {
	job     *job.Job
	options Options
	ranks

	plugins     *plugins
	device      devices.Device
	train, test *data.Split // test may be nil
	// validation is set if early stopping watches other rows than the test split.
	validation *data.Split
	encoding   *data.Encoding
	set        *data.Set
	needs      []data.Need
	model      *model.Model
	// inherited is what the encoding takes over from the model of train.init.
	inherited data.Inheritance
	// refitter is set if the moving statistics are measured anew for evaluations and the saved model.
	refitter *model.Refitter
	// abandoned is closed when work that supervise gave up on has ended.
	abandoned <-chan struct{}

	// goal says what early stopping watches. A resumed run with another goal starts to watch afresh.
	goal string

	dir *rundir.Dir
	// reopened says that dir held a run before, and resumed is its checkpoint if it has one.
	reopened bool
	resumed  *resumed
}

func (r *run) close() {
	if r.dir != nil {
		_ = r.dir.Close()
		r.dir = nil
	}
	if ended := r.abandoned; ended != nil {
		r.abandoned = nil
		go func() {
			<-ended
			r.close()
		}()
		return
	}
	if r.device != nil {
		_ = r.device.Close()
	}
	if r.plugins != nil {
		_ = r.plugins.registry.Close()
	}
}

func (r *run) inform(format string, args ...any) {
	if r.leads() {
		r.options.logger().Info(safetext.Line(fmt.Sprintf(format, args...)))
	}
}

func (r *run) warn(format string, args ...any) {
	if r.leads() {
		r.options.logger().Warn(safetext.Line(fmt.Sprintf(format, args...)))
	}
}

func (r *run) trainPlan() data.Plan {
	plan := r.encoding.TrainingPlan(r.job.Data, r.job.Train)
	plan.Share = r.share()
	return plan
}

// largestBatch returns the signature of the largest training batch, which is an epoch's first.
func (r *run) largestBatch() data.Signature { return r.train.Signatures(r.trainPlan())[0] }

func (r *run) testPlan() data.Plan {
	return data.Plan{BatchSize: r.job.Train.BatchSize, Share: r.share()}
}

// record stores the modules, the encoding, and the job as it runs with them. It returns the job's text.
func (r *run) record() ([]byte, error) {
	recorded := *r.job
	if r.resumed == nil {
		recorded.Plugins = nil
		for _, module := range r.plugins.modules {
			path, err := r.dir.WritePlugin(module.Name, module.Wasm)
			if err != nil {
				return nil, err
			}
			recorded.Plugins = append(recorded.Plugins, job.Plugin{Path: path, SHA256: module.SHA256})
		}
	}
	encoding, err := r.encoding.JSON()
	if err == nil {
		err = r.dir.WriteEncoding(encoding)
	}
	if err != nil {
		return nil, err
	}
	text := recorded.YAML(r.dir.Path)
	return text, r.dir.WriteJob(text)
}
