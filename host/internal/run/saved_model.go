package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// OpenOptions are the settings of a SavedModel. host.OpenOptions documents them.
type OpenOptions struct {
	Environment
	BatchSize int
	Split     string
	Dialect   data.Dialect
	Seed      *int64
	Device    string
	Outputs   []string

	Probabilities bool
	Keep          []string
}

// SavedModel is the model of a finished run, on one replica. It is not safe for concurrent use.
type SavedModel struct {
	engine    *engine
	weights   *savedWeights
	predictor *model.Predictor
	// tokens is nil unless the model is a pretrained one.
	tokens  *data.Tokens
	options OpenOptions
	log     notices
}

// Open loads the run in dir, which may be a stranger's.
func Open(ctx context.Context, dir string, options OpenOptions) (*SavedModel, error) {
	m, err := openUntraced(ctx, dir, options)
	if err != nil {
		return nil, err
	}
	if err := m.tracePredictor(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// openUntraced returns a model with no variables yet, and no predictor.
func openUntraced(ctx context.Context, dir string, options OpenOptions) (_ *SavedModel, err error) {
	options.Limits, err = options.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	overrides := []job.Override{job.Flag("--device", "strategy.device", cmp.Or(options.Device, "cpu"))}
	if options.BatchSize != 0 {
		overrides = append(overrides, job.Flag("--batch-size", "train.batch_size", options.BatchSize))
	}
	finished, err := rundir.ReadFinished(dir, options.Limits.JobMemory, overrides...)
	if err != nil {
		return nil, err
	}
	spec, log := finished.Job, notices{options.Logger}
	spec.Strategy.Type = "default"
	spec.Strategy.Replicas = 1

	plugins, err := openPlugins(ctx, options.Environment)
	if err != nil {
		return nil, err
	}
	platform, err := openPlatform(ctx, spec, plugins, options.Environment, loneProcess{}, log)
	if err != nil {
		_ = plugins.registry.Close()
		return nil, err
	}
	defer func() {
		if err != nil {
			platform.close()
		}
	}()
	if err := platform.plugins.loadRecorded(ctx, spec.Plugins); err != nil {
		return nil, err
	}
	platform.base, err = reopenBaseModel(ctx, spec, dir, options.Environment, log)
	if err != nil {
		return nil, err
	}
	if err := spec.Bind(platform.plugins.registry.Catalog()); err != nil {
		return nil, err
	}
	tokens, err := platform.tokens(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := checkColumns(finished, platform.plugins); err != nil {
		return nil, err
	}

	engine, err := newEngine(spec, finished.Encoding, platform)
	if err != nil {
		return nil, err
	}
	if options.Seed != nil {
		engine.model.SetSeed(*options.Seed)
	}
	engine.model.SetSavedStep(finished.Weights)
	weights := &savedWeights{Finished: finished, root: options.Root}
	return &SavedModel{engine: engine, weights: weights, tokens: tokens, options: options, log: log}, nil
}

func (m *SavedModel) tracePredictor(ctx context.Context) error {
	outputs, err := findOutputs(m.engine.job, m.options.Outputs)
	if err != nil {
		return err
	}
	err = m.weights.restoreAfter(ctx, m.engine, func(ctx context.Context) (err error) {
		m.predictor, err = m.engine.model.NewPredictor(ctx, outputs, usualRows(m.engine.job))
		return err
	})
	if err != nil || !m.options.Probabilities {
		return err
	}
	if err := m.predictor.CheckProbabilities(); err != nil {
		return job.Position{Origin: "--probabilities"}.Errorf("%w", err)
	}
	return nil
}

// checkColumns refuses a job.yaml that was edited to read a column that the model's encoding does not describe.
func checkColumns(finished *rundir.Finished, plugins *plugins) error {
	needs, err := model.Needs(finished.Job, plugins.registry)
	if err != nil {
		return err
	}
	if need, ok := finished.Encoding.UnmetNeed(needs); ok {
		return job.Position{Origin: finished.ModelPath}.Errorf("it was not trained with that use of the column %.80q, "+
			"so it does not belong with the run's job.yaml", need.Name)
	}
	return nil
}

// findOutputs leaves out repeats.
func findOutputs(spec *job.Job, names []string) ([]job.Ref, error) {
	var outputs []job.Ref
	for _, name := range names {
		output, err := spec.FindOutput(name)
		if err != nil {
			return nil, job.Position{Origin: "--output"}.Errorf("%w", err)
		}
		if !slices.Contains(outputs, output) {
			outputs = append(outputs, output)
		}
	}
	return outputs, nil
}

// usualRows is a batch size to trace when no data says one. A job may have a huge one, to mean all its rows.
func usualRows(spec *job.Job) int { return min(spec.Train.BatchSize, 4096) }

// Close frees the plugins and the device.
func (m *SavedModel) Close() { m.engine.close() }

// IsAbandoned reports whether work that did not stop in time still holds the model, which is then good only for Close.
func (m *SavedModel) IsAbandoned() bool { return m.engine.platform.abandoned != nil }

// Inputs returns the columns that the outputs depend on.
func (m *SavedModel) Inputs() []*data.Column { return m.predictor.Inputs }

// Outputs returns what predictions and exports give.
func (m *SavedModel) Outputs() []model.Output { return m.predictor.Outputs }

// Evaluate measures the model on a source, or on the run's own test split if that is empty.
func (m *SavedModel) Evaluate(ctx context.Context, source string) (Scores, error) {
	split, err := m.openLabelled(ctx, source)
	if err != nil {
		return nil, err
	}
	compile := func(ctx context.Context, batches []data.Signature) error {
		return m.engine.model.Prepare(ctx, nil, batches)
	}
	plan, err := m.fit(ctx, workloadOf(split, compile))
	if err != nil {
		return nil, err
	}
	totals, err := m.engine.measure(ctx, split, plan, context.Context.Err)
	if err != nil {
		return nil, err
	}
	m.engine.nameMetricClasses(m.log)
	return m.engine.model.Scores(totals), nil
}

func (m *SavedModel) openLabelled(ctx context.Context, source string) (*data.Split, error) {
	config, encoding := &m.engine.job.Data, m.engine.encoding
	if source != "" {
		parsed, options, err := m.admitSource(source)
		if err != nil {
			return nil, err
		}
		return encoding.Open(ctx, parsed, *config, options)
	}
	if err := confine(m.options.Root, pathOf(&config.Train), pathOf(&config.Test)); err != nil {
		return nil, err
	}
	split, err := encoding.OpenTest(ctx, *config, m.dataOptions())
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; name the data with --data", err)
	case split == nil:
		return nil, config.Train.Pos.Errorf("the run has no test split; name the data with --data")
	}
	return split, nil
}

// admitSource reads the name of a source that the caller gave, and returns the options to open it with.
func (m *SavedModel) admitSource(name string) (job.Source, data.Options, error) {
	pos := job.Position{Origin: "--data"}
	if name == "" {
		return job.Source{}, data.Options{}, pos.Errorf("the source is empty")
	}
	source := job.ParseSource(name, pos)
	options := m.dataOptions()
	options.Split = m.options.Split
	options.Dialect = m.options.Dialect
	err := confine(m.options.Root, pathOf(&source))
	return source, options, err
}

func (m *SavedModel) dataOptions() data.Options {
	var held int64
	for _, v := range m.engine.model.Variables() {
		dtype := v.DType
		if v.Fixed { // no program need have been compiled yet, so it may not know
			dtype = cmp.Or(m.engine.platform.storedAs(m.engine.job)(v), dtype)
		}
		held += int64(v.Shape.Size() * dtype.Size())
	}
	options := m.options.dataOptions(m.engine.job, held, m.log)
	options.Tokens = m.tokens
	return options
}

// checkOutput refuses a path whose file must not be replaced by one of that kind. source is what the command reads, or empty.
func (m *SavedModel) checkOutput(path string, kind files.Kind, source string) error {
	err := m.checkClearOfBaseModel(path)
	if err == nil {
		err = files.CheckOutput(path, kind, append(m.inputFiles(), source)...)
	}
	if err != nil {
		return job.Position{}.Errorf("the output %s %w", path, err)
	}
	return nil
}

// inputFiles lists what the run has read, and what it consists of.
func (m *SavedModel) inputFiles() []string {
	spec := m.engine.job
	return slices.Concat([]string{spec.Data.Train.Path, spec.Data.Test.Path, spec.Train.Init}, m.weights.Files, startingFiles(spec.Train))
}

// workload is what one call of a SavedModel's method computes.
type workload struct {
	rows int
	// bytes returns the memory of the rows, and of their batches under a plan.
	bytes      func(data.Plan) int
	signatures func(data.Plan) []data.Signature
	// compile makes the programs for such batches.
	compile func(context.Context, []data.Signature) error
}

func workloadOf(split *data.Split, compile func(context.Context, []data.Signature) error) workload {
	bytes := func(plan data.Plan) int { return split.Bytes() + split.StreamBytes(plan) }
	return workload{rows: split.Rows(), bytes: bytes, signatures: split.Signatures, compile: compile}
}

// fit prepares a workload with the job's batch size, or else halves that until it fits in memory.
func (m *SavedModel) fit(ctx context.Context, w workload) (data.Plan, error) {
	unused := m.weights.unusedBytes()
	try := func(plan data.Plan) error {
		if err := m.engine.model.Reserve(model.Use{Data: float64(w.bytes(plan) + unused)}); err != nil {
			return err
		}
		return m.weights.restoreAfter(ctx, m.engine, func(ctx context.Context) error { return w.compile(ctx, w.signatures(plan)) })
	}
	wanted := max(min(m.engine.job.Train.BatchSize, w.rows), 1)
	plan := data.Plan{BatchSize: wanted}
	err := try(plan)
	// The first retry keeps the size, since only the programs of earlier calls may have been in the way.
	for next := wanted; errors.Is(err, model.ErrMemory) && next > 0; next /= 2 {
		if err := m.engine.model.ClosePrograms(); err != nil {
			return plan, err
		}
		plan.BatchSize = next
		err = try(plan)
	}
	if err == nil && plan.BatchSize < wanted {
		m.log.inform("to stay within --max-memory, the batch size is %d and not %d", plan.BatchSize, wanted)
	}
	return plan, err
}
