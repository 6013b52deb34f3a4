package run

import (
	"errors"
	"fmt"
	"os"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/job"
)

// findPriorRun locks the run that is to be resumed, or else checks that the directory is free. Only the leading rank looks.
func findPriorRun(strategy job.Strategy, options Options, leads bool, log notices) (priorRun, error) {
	switch {
	case !leads:
		return priorRun{}, nil
	case options.Resume && options.Dir == "":
		return priorRun{}, errors.New("resuming needs the directory of the run")
	case !options.Resume || !rundir.Exists(options.Dir):
		return priorRun{}, rundir.Check(options.Dir)
	}
	dir, err := rundir.Reopen(options.Dir)
	if err != nil {
		return priorRun{}, err
	}
	holders := 1
	if strategy.ShardOptimizer && options.Group != nil {
		holders = options.Group.Size()
	}
	from, err := readCheckpoint(dir, options.Limits, holders, log)
	if err != nil {
		_ = dir.Close()
		return priorRun{}, err
	}
	return priorRun{dir: dir, resumed: from}, nil
}

// readCheckpoint returns the newest one that is whole, or nil if there is none yet.
// If several ranks are to hold shares of it, its variables stay in the file until they have been divided.
func readCheckpoint(dir *rundir.Dir, limits Limits, holders int, log notices) (*resumed, error) {
	if err := checkCheckpointSize(dir, limits, holders); err != nil {
		return nil, err
	}
	latest := dir.Checkpoints().Latest
	if holders > 1 {
		latest = dir.Checkpoints().LatestStreamed
	}
	state, damaged, err := latest()
	switch {
	case err != nil:
		return nil, err
	case state == nil && dir.HasModel():
		return nil, fmt.Errorf("%s has a model but no checkpoint to resume from: give the model to --init, and %w",
			dir.Path, rundir.ErrInUse)
	case state == nil:
		log.inform("%s has no checkpoint yet, so the run starts from the beginning", dir.Path)
		return nil, nil
	}
	for _, d := range damaged {
		log.warn("the checkpoint %s is damaged: %v; falling back to an earlier one", d.Path, d.Cause)
	}
	encoding, err := dir.ReadEncoding()
	if err != nil {
		return nil, job.Position{Origin: dir.Path}.Errorf("the run is damaged: %w", err)
	}
	from, err := newResumed(dir, state, encoding, damaged)
	if err != nil {
		return nil, err
	}
	from.modelFiles, err = readModelFiles(from.job, dir.Path)
	return from, err
}

// checkCheckpointSize refuses to read a checkpoint whose share for each of its holders is larger than the limit.
func checkCheckpointSize(dir *rundir.Dir, limits Limits, holders int) error {
	limits, err := limits.withDefaults()
	if err != nil {
		return err
	}
	paths, err := dir.Checkpoints().Files()
	if err != nil || len(paths) == 0 {
		return err
	}
	latest := paths[len(paths)-1]
	info, err := os.Stat(latest)
	if err == nil && info.Size()/int64(holders) > limits.JobMemory {
		return job.Position{Origin: latest}.Errorf("the checkpoint takes %s of memory, and the limit is %s; raise --max-memory",
			model.FormatBytes(float64(info.Size())/float64(holders)), model.FormatBytes(float64(limits.JobMemory)))
	}
	return nil
}

// claimDirectory returns the directory of a prepared run. That of a rank that does not lead drops what it is given.
func claimDirectory(path string, prior priorRun, leads bool) (*rundir.Dir, error) {
	switch {
	case prior.exists():
		return prior.dir, nil
	case leads:
		return rundir.Create(path)
	}
	return rundir.Elsewhere(path), nil
}

// readyDirectory comes before the first step of this process. It returns the text of job.yaml, which checkpoints hold too.
func readyDirectory(dir *rundir.Dir, e *engine, prior priorRun, log notices) (string, error) {
	text, err := recordJob(dir, e, prior.resumed != nil)
	switch {
	case err != nil:
	case prior.resumed != nil:
		err = rewind(dir, prior.resumed, e.job, log)
	case prior.exists():
		err = dir.Rewind(0, 0)
	}
	return string(text), err
}

// recordJob stores the modules, a pretrained model's files, the encoding, and the job as it runs with them. It returns the job's text.
func recordJob(dir *rundir.Dir, e *engine, isResumed bool) ([]byte, error) {
	recorded := *e.job
	if !isResumed {
		recorded.Plugins = nil
		for _, module := range e.platform.plugins.modules {
			path, err := dir.WritePlugin(module.Name, module.Wasm)
			if err != nil {
				return nil, err
			}
			recorded.Plugins = append(recorded.Plugins, job.Plugin{Path: path, SHA256: module.SHA256, From: module.source.From})
		}
	}
	if base := e.platform.base; base != nil && !isResumed {
		if err := dir.WriteModelFiles(base.Files); err != nil {
			return nil, err
		}
	}
	encoding, err := e.encoding.JSON()
	if err != nil {
		return nil, err
	}
	if err := dir.WriteEncoding(encoding); err != nil {
		return nil, err
	}
	text := recorded.YAML(dir.Path)
	return text, dir.WriteJob(text)
}

// rewind takes the directory back to the checkpoint, and tells how the job has changed since.
func rewind(dir *rundir.Dir, from *resumed, spec *job.Job, log notices) error {
	changes, err := job.Compare(from.job, spec)
	if err != nil {
		return err
	}
	log.inform("resuming %s from step %d", dir.Path, from.Step)
	for _, change := range changes {
		log.inform("%v", change)
	}
	for _, d := range from.damaged {
		if err := d.SetAside(); err != nil {
			return err
		}
	}
	if err := dir.Rewind(from.Step, from.Records); err != nil {
		return err
	}
	lost := from.Records - dir.Metrics.Records()
	if lost > 0 {
		log.warn("the metrics lack %d records from before the checkpoint", lost)
	}
	return nil
}
