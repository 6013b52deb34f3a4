package compare

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/trainhost/trainhost/host/internal/report"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
)

const mostJobBytes = 4 << 20

// run is what one directory holds.
type run struct {
	// dir is as the user reaches it, and name is without the folders that all runs share.
	dir, name string
	isInSweep bool
	// isStandIn says that the run left no job file, so that its description is borrowed from another of its sweep.
	isStandIn bool

	state rundir.State
	// step is the last one taken, and failedAt the one that diverged.
	step, failedAt int64

	jobText []byte
	// settings lacks the seed and the plugins. Its model is a map of layers, and layers has their order.
	settings tree
	layers   []string
	modules  []module
	seed     int64
	// conditions is nil for a run that stored none.
	conditions *rundir.Conditions
	encoding   encoding
	// trainRows is the fingerprint in its checkpoints, if it has any.
	trainRows     string
	hasValidation bool

	// scores are those of the saved model, which is from modelStep. Only a finished run has any.
	scores    map[string]float64
	modelStep int64
	// isLogCut says that metrics.jsonl ends before the step at which the run finished.
	isLogCut bool
	curves   map[string]*report.Curve
	clock    report.Clock
	// sharedTime says that another of the runs trained at the same time.
	sharedTime bool

	// testRows is the same for runs that were scored on the same rows. It is nil for a run without a test split.
	testRows *testRows
}

// encoding is what matters here of encoding.json.
type encoding struct {
	sum string
	// columns has their names and types.
	columns string
	// units says of each target what was done to its values before a loss saw them.
	units map[string]string
	// heldOut is the rule of validation_split, and splitsBySeed says that the run's seed is part of it.
	heldOut      string
	splitsBySeed bool
}

func (r *run) path(name string) string { return filepath.Join(r.dir, name) }

func (r *run) isFinished() bool { return r.state == rundir.StateFinished }

func (r *run) read(ctx context.Context) error {
	// A live run may end meanwhile. Asking first means that one which counts as finished has written all its logs.
	outcome, err := rundir.ReadOutcome(r.dir)
	if err != nil {
		return fmt.Errorf("%w; restore the file, or leave the run out", err)
	}
	r.state = outcome.State
	if r.state == rundir.StateDiverged {
		r.failedAt = outcome.Step
	}
	if !has(r.dir, files.RunJob) {
		r.isStandIn = true
		return nil
	}
	if err := r.readDescription(); err != nil {
		return err
	}
	last := r.lastCheckpoint()
	if last != nil {
		r.trainRows = last.Data
	}
	if err := r.readMetrics(ctx, last); err != nil {
		return err
	}
	if r.state == rundir.StateUnfinished {
		r.readOlderFailure()
	}
	r.clock = report.ReadClock(ctx, r.dir)
	return nil
}

// readDescription reads the files that a run writes before its first step.
func (r *run) readDescription() error {
	text, err := rundir.ReadFile(r.path(files.RunJob), mostJobBytes)
	if err != nil {
		return err
	}
	if err := r.setJob(text); err != nil {
		return err
	}
	if r.settings.at("optimizer", "type") == nil || r.settings.at("data", "train") == nil {
		return fmt.Errorf("%s lacks the optimizer or the data, so no run has written it; restore the run's own file", r.path(files.RunJob))
	}
	if r.conditions, err = rundir.ReadConditions(r.dir); err != nil {
		return err
	}
	return r.readEncoding()
}

func (r *run) setJob(text []byte, overrides ...job.Override) error {
	stored, err := job.Settings(r.path(files.RunJob), text, overrides...)
	if err != nil {
		return err
	}
	r.jobText = text
	if train, ok := stored["train"].(map[string]any); ok {
		r.seed, _ = train["seed"].(int64)
		delete(train, "seed")
	}
	r.modules = modulesOf(stored["plugins"])
	delete(stored, "plugins")
	r.settings, r.layers = normalize(stored)
	return nil
}

func (r *run) readEncoding() error {
	path := r.path(files.RunEncoding)
	text, err := rundir.ReadFile(path, safetensors.MaxHeaderBytes) // the model's header holds a copy
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	e, err := data.ParseEncoding(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	r.encoding = encoding{sum: fmt.Sprintf("%x", sha256.Sum256(text)), units: map[string]string{}, heldOut: keyOf(e.HeldOut)}
	r.encoding.splitsBySeed = r.holdsOut() && e.BeganWithVersion1() && !e.Columns[0].Text
	for _, c := range e.Columns {
		r.encoding.columns += keyOf([]any{c.Name, c.Row})
		isScaled := (c.Scale != 0 && c.Scale != 1) || c.Standardize != nil || c.LabelScale != nil || c.Resize != nil
		if c.Target && isScaled {
			r.encoding.units[c.Name] = unitOf(c)
		}
	}
	return nil
}

// unitOf rounds a fitted scale, since the order of the training rows changes its last digits.
func unitOf(c *data.Column) string {
	if s := c.LabelScale; s != nil {
		return fmt.Sprintf("%.6g %.6g %g %v", s.Mean, s.Std, c.Scale, c.Resize)
	}
	return keyOf([]any{c.Scale, c.Standardize, c.Resize})
}

func (r *run) holdsOut() bool { return !isZero(r.settings.at("data", "validation_split")) }

// lastCheckpoint returns the newest one's header, or nil. A comparison can do without, so damage is left for a resume to report.
func (r *run) lastCheckpoint() *checkpoint.State {
	paths, _ := checkpoint.Store{Path: r.path(files.RunCheckpoints)}.Files()
	if len(paths) == 0 {
		return nil
	}
	file, err := files.OpenRegular(paths[len(paths)-1])
	if err != nil {
		return nil
	}
	defer file.Close()
	state, _ := checkpoint.DecodeHeader(file)
	return state
}

func (r *run) readOlderFailure() {
	switch failed, divergedAt := report.ReadFailure(r.dir); {
	case divergedAt > 0:
		r.state, r.failedAt = rundir.StateDiverged, divergedAt
	case failed:
		r.state = rundir.StateFailed
	}
}
