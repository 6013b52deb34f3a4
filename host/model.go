package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/run"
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
	// The keys are data.encoding, data.separator, data.decimal, data.header, data.date_order and data.sheet.
	Dialect []string
	// Seed, if set, replaces the job's seed for the random numbers that layers draw at inference.
	Seed *int64
	// Device is named as in a job's strategy. The default is "cpu", whatever the run was trained on.
	Device string
	// The rest are as in [Options]. Root confines the sources that the model reads, the run's own too.
	Data     map[string]Dataset
	Root     string
	Threads  int
	Limits   Limits
	Logger   *zap.Logger
	Download func(Download)

	// Outputs names what predictions and exports give, each as LAYER or LAYER:OUTPUT. The default is all that the losses read.
	Outputs []string
	// Probabilities makes [Model.Predict], [Model.PredictColumns] and [Model.PredictFile] give a classifier's probabilities in place
	// of its logits. Its other outputs stay as they are. [Open] refuses a model that has none.
	Probabilities bool
	// Keep names columns of a table that [Model.PredictFile] copies to its .csv or .parquet file, before the predictions.
	Keep []string
}

// ExportOptions are the settings of [Model.Export]. The zero value is ready to use.
type ExportOptions struct {
	// BatchSize, if set, is the only number of rows that the exported model takes. By default it takes any.
	BatchSize int
	// Columns makes the exported model take the columns of the table that it was trained on, by name and unencoded.
	// It then gives probabilities and the class, or a regression's values.
	Columns bool
	// Format is "onnx" for a list of layers. A pretrained model has "hf" (a folder for transformers), "peft" (a folder with
	// its LoRA adapter) and "gguf" (a language model for llama.cpp). The default is "gguf" for a path that ends so, and else "onnx".
	Format string
	// DType is that of a pretrained model's exported weights: "float32", which is the default and exact, "float16" or "bfloat16".
	DType string
}

// Column describes an input or an output of a [Model].
type Column struct {
	// Name is that of the data's column, or of the layer. A model's only output is "y", unless OpenOptions.Outputs named it.
	Name string
	// Shape is that of one row.
	Shape []int
	// Classes names an output's classes in the order of their numbers. It is nil if its labels had no names.
	Classes []string
}

// Model is the trained model of a finished run, on one replica. It is safe for concurrent use, and calls take turns.
//
// A mistake in a source or a path that a method is given is a [*JobError].
type Model struct {
	inputs, outputs []Column
	tableColumns    []string

	mu    sync.Mutex
	saved *run.SavedModel // nil once closed
}

// Open loads the run in dir. It reads only that directory's job.yaml, plugins and model.safetensors,
// and trusts none of them. For a pretrained model it also reads that model's files there, and the frozen weights from their source.
// A missing, unfinished or damaged run is a [*JobError]. Close the model when done.
func Open(ctx context.Context, dir string, options OpenOptions) (*Model, error) {
	dialect, err := parseDialect(options.Dialect)
	if err != nil {
		return nil, publicError(err)
	}
	shared := Options{
		Data: options.Data, Root: options.Root, Threads: options.Threads, Limits: options.Limits, Logger: options.Logger,
		Download: options.Download,
	}
	saved, err := run.Open(ctx, dir, run.OpenOptions{
		Environment: shared.environment(),
		BatchSize:   options.BatchSize,
		Split:       options.Split,
		Dialect:     dialect,
		Seed:        options.Seed,
		Device:      options.Device,
		Outputs:     options.Outputs,

		Probabilities: options.Probabilities,
		Keep:          options.Keep,
	})
	if err != nil {
		return nil, publicError(cmp.Or(ctx.Err(), err))
	}
	m := &Model{saved: saved, tableColumns: saved.TableColumns()}
	for _, input := range saved.Inputs() {
		m.inputs = append(m.inputs, Column{Name: input.Name, Shape: input.Shape})
	}
	for _, output := range saved.Outputs() {
		column := Column{Name: output.Name, Shape: output.Shape}
		if output.Target != nil {
			column.Classes = output.Target.Classes
		}
		m.outputs = append(m.outputs, column)
	}
	return m, nil
}

var dialectKeys = []string{"data.encoding", "data.separator", "data.decimal", "data.header", "data.date_order", "data.sheet"}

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
	return data.Dialect{
		Encoding: d.Encoding, Separator: d.Table.Separator, Decimal: d.Table.Decimal, Header: d.Table.Header,
		DateOrder: d.Table.DateOrder, Sheet: d.Table.Sheet,
	}, nil
}

// Inputs returns the columns that the outputs depend on.
func (m *Model) Inputs() []Column { return cloneColumns(m.inputs) }

// Outputs returns what predictions and exports give, in the order of the job's losses or of OpenOptions.Outputs.
func (m *Model) Outputs() []Column { return cloneColumns(m.outputs) }

func cloneColumns(columns []Column) []Column {
	clones := make([]Column, len(columns))
	for i, c := range columns {
		clones[i] = Column{Name: c.Name, Shape: slices.Clone(c.Shape), Classes: slices.Clone(c.Classes)}
	}
	return clones
}

// InputShape returns the shape of one row of the first input.
func (m *Model) InputShape() []int { return slices.Clone(m.inputs[0].Shape) }

// OutputShape returns the shape of one row of the first output.
func (m *Model) OutputShape() []int { return slices.Clone(m.outputs[0].Shape) }

// Classes returns the names of the first output's classes in the order of their numbers, or nil if the labels had no names.
func (m *Model) Classes() []string { return slices.Clone(m.outputs[0].Classes) }

// Evaluate measures the model on a source, which is written as in a job file and prepared as the training data was.
// Of a source that has both splits it takes the test split. An empty source stands for the run's own test split.
func (m *Model) Evaluate(ctx context.Context, source string) (result Evaluation, err error) {
	err = m.use(ctx, func() error {
		scores, err := m.saved.Evaluate(ctx, source)
		if err == nil {
			result = *publicEvaluation(scores)
		}
		return err
	})
	return result, err
}

// Predict returns the model's outputs for x, which holds any number of rows of [Model.InputShape] in row-major order.
// It applies the run's scale and standardization, and gives a regression's outputs in the labels' own unit. Images are
// in [0, 1], token ids are whole numbers, and a table's categories are one-hot. It computes in float32 and keeps neither slice.
// Random numbers that a layer draws follow from the seed and the row's position in x.
//
// A model with several inputs or outputs needs [Model.PredictColumns].
func (m *Model) Predict(ctx context.Context, x []float32) (y []float32, err error) {
	if len(m.inputs) > 1 || len(m.outputs) > 1 {
		return nil, publicError(fmt.Errorf("the model has %s and %s, and Predict is for one of each; use PredictColumns",
			english.Plural(len(m.inputs), "input", ""), english.Plural(len(m.outputs), "output", "")))
	}
	outputs, err := m.PredictColumns(ctx, map[string][]float32{m.inputs[0].Name: x})
	return outputs[m.outputs[0].Name], err
}

// PredictColumns is [Model.Predict] by name. It takes the same number of rows for each of [Model.Inputs],
// ignores any other column, and returns those of each of [Model.Outputs].
func (m *Model) PredictColumns(ctx context.Context, inputs map[string][]float32) (outputs map[string][]float32, err error) {
	err = m.use(ctx, func() (err error) {
		outputs, err = m.saved.Predict(ctx, inputs)
		return err
	})
	return outputs, err
}

// PredictFile writes the outputs for each row of a source to a .csv, .parquet, .npy or .safetensors file, and returns how many
// rows there were. A .npy file holds only one output. The source is as for [Model.Evaluate], and needs only [Model.Inputs].
// The file appears whole or not at all.
func (m *Model) PredictFile(ctx context.Context, source, path string) (rows int, err error) {
	err = m.use(ctx, func() (err error) {
		rows, err = m.saved.PredictFile(ctx, source, path)
		return err
	})
	return rows, err
}

// Export writes the model as an ONNX file whose inputs and outputs are those of [Model.PredictColumns], except that token ids
// are int32, and that an output with an input's name gets the suffix "_output". An error names the layer that cannot be exported.
// [ExportOptions] can ask for a table's own columns instead. The file appears whole or not at all.
//
// A pretrained model is written in another of the formats of [ExportOptions], with its tokenizer. For "hf" and "peft", path is
// a folder, which must be new, empty, or an earlier export in that format.
func (m *Model) Export(ctx context.Context, path string, options ExportOptions) error {
	return m.use(ctx, func() error { return m.saved.Export(ctx, path, run.ExportOptions(options)) })
}

// Close waits for a call that is at work, and frees the model's plugins, threads and memory.
func (m *Model) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.saved != nil {
		m.saved.Close()
		m.saved = nil
	}
	return nil
}

// use does a method's work when it is its turn.
func (m *Model) use(ctx context.Context, work func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.saved == nil {
		return errors.New("the model is closed")
	}
	err := work()
	if m.saved.IsAbandoned() {
		m.saved.Close()
		m.saved = nil
	}
	if err != nil {
		return publicError(cmp.Or(ctx.Err(), err))
	}
	return nil
}
