// Package modeltest prepares a model from a job's text and tensors in memory, for tests.
package modeltest

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/strategies"
)

// Devices names the devices that a test of behaviour should run on.
var Devices = []string{"reference", "cpu"}

// Config describes a model under test.
type Config struct {
	// Job is a job file's text. Its data and train.batch_size are not used, and may be left out.
	Job string
	// X and Y are the first and largest batch.
	X, Y *tensor.Tensor
	// More holds that batch's other columns.
	More map[string]*tensor.Tensor
	// Labels, Classes and LabelScale describe y, as in data.Column. Other float targets are values.
	Labels     data.LabelKind
	Classes    []string
	LabelScale *data.LabelScale
	// Padded masks y wherever it is Padding or NaN.
	Padded bool
	// Device defaults to "reference".
	Device string
	// Replicas, when set, replaces the job's strategy with Strategy, which defaults to "mirrored".
	Replicas int
	Strategy string
	Modules  []*Module
	// Init gives starting values by variable name, as train.init does.
	Init map[string][]float64
	// Logger receives what debug_print writes.
	Logger *zap.Logger
}

// Model is a prepared model. Its own methods end the test on an error.
type Model struct {
	*model.Model
	Strategy *strategies.Strategy
	t        testing.TB
	config   Config
	needs    []data.Need
	device   *spy
}

// New prepares a model for training on config.X, and closes it with the test.
func New(t testing.TB, config Config) *Model {
	t.Helper()
	m, err := Prepare(t, config)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// Prepare is New for a test that expects the job to be refused.
func Prepare(t testing.TB, config Config) (*Model, error) {
	t.Helper()
	overrides := []job.Override{job.Set("data.train=shapes")}
	if config.Replicas > 0 {
		overrides = append(overrides,
			job.Flag("test", "strategy.type", cmp.Or(config.Strategy, "mirrored")), job.Flag("test", "strategy.replicas", config.Replicas))
	}
	j, err := job.Parse("job.yaml", []byte(config.Job), overrides...)
	if err != nil {
		return nil, err
	}
	registry := Registry(t, config.Modules...)
	if err := j.Bind(registry.Catalog()); err != nil {
		return nil, err
	}
	m := &Model{t: t, config: config, device: openDevice(t, config.Device, j.Strategy.Replicas)}
	m.Strategy, err = strategies.New(strategies.Config{Name: j.Strategy.Type, Replicas: j.Strategy.Replicas, Device: m.device, Seed: j.Train.Seed})
	if err != nil {
		return nil, err
	}
	m.needs, err = model.Needs(j, registry)
	if err != nil {
		return nil, err
	}
	batch := m.Batch(config.X, config.Y)
	m.Model, err = model.New(model.Config{
		Job: j, Plugins: registry, Strategy: m.Strategy, Columns: m.columns(batch), Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	if err := m.Prepare(t.Context(), []data.Signature{batch.Signature()}, nil); err != nil {
		return nil, err
	}
	for name, values := range config.Init {
		m.Set(name, values...)
	}
	return m, nil
}

// Step trains on the configured batch.
func (m *Model) Step() model.Step {
	m.t.Helper()
	return m.StepOn(m.config.X, m.config.Y)
}

// StepOn trains on one batch.
func (m *Model) StepOn(x, y *tensor.Tensor) model.Step {
	m.t.Helper()
	step, err := m.Train(m.t.Context(), m.Batch(x, y))
	m.must(err)
	return step
}

// Variable returns the variable of that name.
func (m *Model) Variable(name string) *strategies.Variable {
	m.t.Helper()
	v := m.Strategy.Lookup(name)
	if v == nil {
		m.t.Fatalf("there is no variable %q among %q", name, m.Names())
	}
	return v
}

// Names lists all variables in the order of their creation.
func (m *Model) Names() []string {
	var names []string
	for _, v := range m.Variables() {
		names = append(names, v.Name)
	}
	return names
}

// Value returns a variable's elements, aggregated over the replicas.
func (m *Model) Value(name string) []float64 {
	m.t.Helper()
	value, err := m.Strategy.Value(m.t.Context(), m.Variable(name))
	m.must(err)
	return value.Float64s()
}

// Copies returns each replica's own copy of a variable.
func (m *Model) Copies(name string) [][]float64 {
	m.t.Helper()
	m.Value(name) // initializes it
	copies := make([][]float64, m.Strategy.Replicas())
	for replica := range copies {
		own, err := m.device.Read(m.device.written[name], replica)
		m.must(err)
		copies[replica] = own.Float64s()
	}
	return copies
}

// Set restores a variable's aggregate value.
func (m *Model) Set(name string, values ...float64) {
	m.t.Helper()
	v := m.Variable(name)
	m.must(m.Strategy.Restore(v, tensor.FromFloat64s(v.DType, v.Shape, values)))
}

// Stored counts the variables that the device has been given a value for.
func (m *Model) Stored() int { return len(m.device.written) }

func (m *Model) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// spy remembers the storage behind each variable's name.
type spy struct {
	devices.Device
	written map[string]*graph.Variable
}

func (s *spy) Write(v *graph.Variable, copies []*tensor.Tensor) error {
	s.written[v.Name] = v
	return s.Device.Write(v, copies)
}

func openDevice(t testing.TB, name string, replicas int) *spy {
	t.Helper()
	s := &spy{written: map[string]*graph.Variable{}}
	switch name {
	case "", "reference":
		s.Device = reference.New()
	case "cpu":
		var err error
		if s.Device, err = cpu.New(cpu.Config{}); err != nil {
			t.Fatal(err)
		}
	case "pjrt":
		var err error
		if s.Device, _, err = pjrt.New(pjrt.Config{Library: tooltest.PJRT(t), Replicas: replicas}); err != nil {
			t.Fatal(err)
		}
	default:
		t.Fatalf("there is no device %q", name)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Floats returns a float32 tensor with the given number of rows, and the values spread evenly over them.
func Floats(rows int, values ...float64) *tensor.Tensor {
	return tensor.FromFloat64s(tensor.Float32, tensor.Shape{rows, len(values) / rows}, values)
}

// Near fails the test unless each element is within tolerance of the wanted one, relative to it where that exceeds 1.
func Near(t testing.TB, what string, got, want []float64, tolerance float64) {
	t.Helper()
	near := func(g, w float64) bool {
		return g == w || !math.IsInf(w, 0) && math.Abs(g-w) <= tolerance*max(1, math.Abs(w))
	}
	if !slices.EqualFunc(got, want, near) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
