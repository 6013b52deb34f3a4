// Package job reads job files: Load or Parse gives a Job, Bind checks it against
// the plugins' descriptions, and YAML writes it back with every default filled in.
package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/initializer"
)

// InputName is what a Ref calls the model's inputs. Its outputs are the columns of the data.
const InputName = "input"

// The columns that a job reads unless it names others.
const (
	DefaultInput  = "x"
	DefaultTarget = "y"
)

// Job is everything that decides the result of a run. Its paths are ready to open.
type Job struct {
	Plugins []Plugin
	// Pretrained is nil for a list of layers. Otherwise Bind sets Model to its architecture.
	Pretrained *Pretrained
	Model      []Layer
	Losses     []Loss // at least one, unless the method has its own
	Metrics    []Metric
	Optimizer  Optimizer
	// Method is nil for the plain step.
	Method   *Method
	Data     Data
	Train    Train
	Strategy Strategy
	// Path is that of the job's file, or the name of a job that has none.
	Path string
	// SwitchedOff holds the names, those of components among them, that the job had until an override took them away.
	SwitchedOff map[string]bool

	pending []Override // of a draft
}

// ComponentTypes lists, without repeats, the types of the job's layers, losses, optimizers, method and metrics, in that order.
func (j *Job) ComponentTypes() []string {
	var types []string
	add := func(c Component) {
		if !slices.Contains(types, c.Type) {
			types = append(types, c.Type)
		}
	}
	for _, layer := range j.Model {
		add(layer.Component)
	}
	for _, loss := range j.Losses {
		add(loss.Component)
	}
	add(j.Optimizer.Component)
	for _, group := range j.Optimizer.Groups {
		if group.Type != "" {
			add(Component{Type: group.Type})
		}
	}
	if j.Method != nil {
		add(j.Method.Component)
	}
	for _, metric := range j.Metrics {
		if !metric.IsBuiltin {
			add(metric.Component)
		}
	}
	return types
}

// Plugin is a module to load. If SHA256 is set, in lower-case hex, the file must match it.
type Plugin struct {
	// Path is a file's, or starts with RegistryPrefix.
	Path   string
	SHA256 string
	// Wasm is set for a module that has no file. Path is then only its name.
	Wasm []byte
	// From is the reference, with its digest, that a run's copy was pulled from. It is a record, and is never contacted.
	From string
	Pos  Position
}

// Component is one use of a plugin's layer, loss, metric, optimizer or method.
type Component struct {
	Type string
	// Options is set by Bind.
	Options Options
	Pos     Position

	given []entry // the keys that only the component's description can make sense of
}

// Layer is one step of the model.
type Layer struct {
	Component
	Name string
	// Inputs is never empty, and names only earlier layers and columns.
	Inputs     []Ref
	Trainable  bool
	Partitions int // at least 1
	// Variables is set by Bind. Its keys lack the "LAYER/" prefix.
	Variables map[string]Variable

	ties map[string]Variable
	// outputs is set by Bind.
	outputs []string
}

// Variable is what a job says about one variable of a layer.
type Variable struct {
	Initializer    *initializer.Spec
	L1, L2         float64
	HasRegularizer bool
	Collections    []string
	// TiedTo is the "LAYER/VARIABLE" of an earlier layer that stands in for this one.
	TiedTo     string
	Transposed bool
	Pos        Position
}

// Optimizer is the update rule. At most one of its clipping limits is above zero.
type Optimizer struct {
	Component
	LearningRate                        Schedule
	ClipValue, ClipNorm, GlobalClipNorm float64
	// Groups apply in order, so a later one wins.
	Groups []Group
	// Omitted is set by Bind. It names the job's options that only other optimizers of its sweep have.
	Omitted []string

	hasRate bool
	// alternatives lists the types of those optimizers.
	alternatives []string
}

// Train holds the settings of the training loop.
type Train struct {
	BatchSize int
	// A run lasts Epochs if that is above zero, and otherwise until global_step is Steps.
	Epochs, Steps int
	Accumulate    int
	// CheckpointEvery is 0 for the end of each epoch.
	CheckpointEvery int
	KeepCheckpoints int
	// EarlyStopping is nil for none.
	EarlyStopping *EarlyStopping
	// RefitStatistics is nil to refit them only for weights that the optimizer supplies.
	RefitStatistics *bool
	// Recompute is nil to recompute activations only as far as the memory limit demands.
	Recompute *bool
	Seed      int64
	Precision string
	Init      string
	InitPos   Position
	InitRules InitRules
}

// HasSteps reports whether the run trains at all, and does not only evaluate and save.
func (t Train) HasSteps() bool { return t.Epochs+t.Steps > 0 }

// Position is where a value came from: a line of a file, or a flag, whose Line is 0.
type Position struct {
	Origin string
	Line   int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.Origin
	}
	return fmt.Sprintf("%s:%d", p.Origin, p.Line)
}

// Errorf returns an *Error at p. The format may use %w.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{Pos: p, Err: fmt.Errorf(format, args...)}
}

// Error is a mistake in a job file or in a flag that changes it.
type Error struct {
	Pos Position
	Err error
}

func (e *Error) Error() string {
	if e.Pos.Origin == "" {
		return e.Err.Error()
	}
	if e.Pos.Origin == "--pretrained" { // the flag has named the section
		return e.Pos.String() + ": " + strings.TrimPrefix(e.Err.Error(), "pretrained: ")
	}
	return e.Pos.String() + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }
