package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// OpenOptions are the settings of a [Model]. The zero value is ready to use.
type OpenOptions struct {
	// BatchSize is the most rows that are computed at once. The default is the job's.
	// Batches are smaller where Limits.JobMemory requires it.
	BatchSize int
	// Split chooses the rows of a source that is divided into splits: "train", "val" or "test". The default is "test".
	Split string
	// Dialect says how the files of a source are written, in assignments such as "data.encoding=windows-1251".
	// The keys are data.encoding, data.separator, data.decimal and data.header.
	Dialect []string
	// Seed, if set, replaces the job's seed for the random numbers that layers draw at inference.
	Seed *int64
	// Device is named as in a job's strategy. The default is "cpu", whatever the run was trained on.
	Device string
	// The rest are as in [Options]. Root confines the sources that the model reads, the run's own too.
	Data    map[string]Dataset
	Root    string
	Threads int
	Limits  Limits
	Logger  *zap.Logger
}

// Model is the trained model of a finished run, on one replica. It is safe for concurrent use, and calls take turns.
//
// A mistake in a source or a path that a method is given is a [*JobError].
type Model struct {
	mu  sync.Mutex
	run *run // nil once closed

	saved     *rundir.Finished
	predictor *model.Predictor
	// restored counts the variables, from the first, that have their saved value.
	restored int
	// batchSize is the one that was asked for. The job has that of the latest call.
	batchSize int
	split     string
	dialect   data.Dialect
}

// Open loads the run in dir. It reads only that directory's job.yaml, plugins and model.safetensors,
// and trusts none of them. A missing, unfinished or damaged run is a [*JobError]. Close the model when done.
func Open(ctx context.Context, dir string, options OpenOptions) (*Model, error) {
	m := &Model{run: &run{options: Options{
		Data: options.Data, Root: options.Root, Threads: options.Threads, Limits: options.Limits, Logger: options.Logger,
	}}}
	if err := m.open(ctx, dir, options); err != nil {
		m.run.close()
		return nil, publicError(cmp.Or(ctx.Err(), err))
	}
	return m, nil
}

func (m *Model) open(ctx context.Context, dir string, options OpenOptions) (err error) {
	r := m.run
	if r.options.Limits, err = r.options.Limits.withDefaults(); err != nil {
		return err
	}
	if m.dialect, err = parseDialect(options.Dialect); err != nil {
		return err
	}
	overrides := []job.Override{job.Flag("--device", "strategy.device", cmp.Or(options.Device, "cpu"))}
	if options.BatchSize != 0 {
		overrides = append(overrides, job.Flag("--batch-size", "train.batch_size", options.BatchSize))
	}
	if m.saved, err = rundir.ReadFinished(dir, r.options.Limits.JobMemory, overrides...); err != nil {
		return err
	}
	r.job, r.encoding = m.saved.Job, m.saved.Encoding
	m.batchSize, m.split = r.job.Train.BatchSize, options.Split
	r.job.Strategy.Type, r.job.Strategy.Replicas = "default", 1
	strategy, err := r.openStrategy(ctx)
	if err != nil {
		return err
	}
	if r.plugins, err = openPlugins(ctx, r.options); err != nil {
		return err
	}
	if err := r.plugins.loadRecorded(ctx, r.job.Plugins); err != nil {
		return err
	}
	if err := r.job.Bind(r.plugins.registry.Catalog()); err != nil {
		return err
	}
	if err := r.newModel(strategy); err != nil {
		return err
	}
	if options.Seed != nil {
		r.model.SetSeed(*options.Seed)
	}
	return m.prepare(ctx, func(ctx context.Context) (err error) {
		m.predictor, err = r.model.NewPredictor(ctx, nil, m.usualRows())
		return err
	})
}

var dialectKeys = []string{"data.encoding", "data.separator", "data.decimal", "data.header"}

// parseDialect reads the assignments as the built-in job would, which has none of those keys.
func parseDialect(assignments []string) (data.Dialect, error) {
	var overrides []Override
	for _, assignment := range assignments {
		key, _, _ := strings.Cut(assignment, "=")
		if !slices.Contains(dialectKeys, key) {
			return data.Dialect{}, job.Position{Origin: "--set"}.Errorf("%.80q cannot be set for a finished run; the keys are %s",
				key, english.WordSeries(dialectKeys, "and"))
		}
		overrides = append(overrides, Set(assignment))
	}
	stated, err := LoadJob("", overrides...)
	if err != nil {
		return data.Dialect{}, err
	}
	d := stated.spec.Data
	return data.Dialect{Encoding: d.Encoding, Separator: d.Table.Separator, Decimal: d.Table.Decimal, Header: d.Table.Header}, nil
}

// usualRows is a batch size to trace when no data says one. A job may have a huge one, to mean all its rows.
func (m *Model) usualRows() int { return min(m.batchSize, 4096) }

// prepare runs work that traces, and gives the variables that it has created their saved values.
func (m *Model) prepare(ctx context.Context, work func(context.Context) error) error {
	if err := m.run.supervise(ctx, work); err != nil {
		return err
	}
	pos := job.Position{Origin: m.saved.ModelPath}
	for _, v := range m.run.model.Variables()[m.restored:] {
		value := m.saved.Weights[v.Name]
		switch {
		case value == nil:
			return pos.Errorf("it lacks the variable %q, so it does not belong with the run's job.yaml", v.Name)
		case !value.Type().Equal(v.Type):
			return pos.Errorf("%q is %v, but the variable is %v, so it does not belong with the run's job.yaml", v.Name, value.Type(), v.Type)
		}
		if err := m.run.model.Strategy().Restore(v, value); err != nil {
			return err
		}
		delete(m.saved.Weights, v.Name) // so that it is freed once the device has a copy
		m.restored++
	}
	return nil
}

// use does a method's work when it is its turn.
func (m *Model) use(ctx context.Context, work func(r *run) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.run == nil {
		return errors.New("the model is closed")
	}
	err := work(m.run)
	if m.run.abandoned != nil { // something still holds the device and the plugins
		m.run.close()
		m.run = nil
	}
	if err != nil {
		return publicError(cmp.Or(ctx.Err(), err))
	}
	return nil
}

// Close waits for a call that is at work, and frees the model's plugins, threads and memory.
func (m *Model) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.run != nil {
		m.run.close()
		m.run = nil
	}
	return nil
}

// InputShape returns the shape of one row of input.
func (m *Model) InputShape() []int { return slices.Clone(m.predictor.Inputs[0].Shape) }

// OutputShape returns the shape of one row of output.
func (m *Model) OutputShape() []int { return slices.Clone(m.predictor.Outputs[0].Shape) }

// Classes returns the names of the classes in the order of their numbers, or nil if the labels had no names.
func (m *Model) Classes() []string { return slices.Clone(m.predictor.Outputs[0].Target.Classes) }

func (m *Model) openSource(ctx context.Context, source string, inputs []string) (*data.Split, error) {
	r, pos := m.run, job.Position{Origin: "--data"}
	if source == "" {
		return nil, pos.Errorf("the source is empty")
	}
	parsed := job.ParseSource(source, pos)
	if err := r.confineSources(&parsed); err != nil {
		return nil, err
	}
	options := r.dataOptions()
	options.Split, options.Dialect = m.split, m.dialect
	if inputs != nil {
		return r.encoding.OpenInputs(ctx, parsed, inputs, r.job.Data, options)
	}
	return r.encoding.Open(ctx, parsed, r.job.Data, options)
}

func (m *Model) prepareEvaluation(ctx context.Context, split *data.Split) error {
	return m.fit(ctx, workloadOf(split, func(ctx context.Context, sizes []data.Signature) error { return m.run.model.Prepare(ctx, nil, sizes) }))
}
