package guest

// Layer maps one tensor to another. The first axis is the batch, and may be empty.
type Layer interface {
	Forward(x Tensor) Tensor
}

// MultiLayer is a layer with the inputs and outputs that its Info lists.
type MultiLayer interface {
	Forward(inputs []Tensor) []Tensor
}

// Loss returns a loss for each row, or for each position of each row. The host reduces them.
type Loss interface {
	Loss(predictions, labels Tensor) Tensor
}

// UnsupervisedLoss is a Loss of the predictions alone. It takes no target, so a job with it needs no labels.
type UnsupervisedLoss interface {
	Loss(predictions Tensor) Tensor
}

// Metric returns scalars whose totals over a data set the host divides.
type Metric interface {
	Measure(predictions, labels Tensor) (sum, count Tensor)
}

// UnsupervisedMetric is a Metric of the predictions alone.
type UnsupervisedMetric interface {
	Measure(predictions Tensor) (sum, count Tensor)
}

// Info is what a component says about itself, besides its options.
type Info struct {
	Doc string
	// Inputs defaults to one float input for a layer or an unsupervised loss or metric,
	// and to float predictions and labels of one shape otherwise. A method lists the columns of the data that it reads,
	// if the model and the losses may not.
	Inputs []Input
	// Outputs names the results of a layer that has several.
	Outputs []string
	// Variables names the variables that a layer may create.
	Variables []string
	// Better is "higher" or "lower" for a metric that says which way early stopping should go.
	Better string
	// PerReplicaStatistics declares that a row's result depends on the other rows of its replica.
	PerReplicaStatistics bool
	// SurrogateGradient declares a gradient that is not the derivative, on purpose.
	SurrogateGradient bool
	// RandomInference declares that it draws random numbers in inference on purpose, as Monte Carlo dropout does.
	RandomInference bool
	// OwnLoss declares a method that computes its own losses, so that a job with it needs none.
	OwnLoss bool
	// ExampleJob is for a method that needs a particular model: the YAML of the job's keys that `trainhost plugin test` trains it with.
	ExampleJob string
	// LazySparse declares a sparse rule that, on purpose, skips the rows without a gradient, as in lazy Adam.
	LazySparse bool
	// LearningRate is an optimizer's default rate.
	LearningRate float64
	// ClassNames has an entry for each task of an architecture: the name of transformers' class, such as GPT2LMHeadModel.
	ClassNames map[Task]string
	// BasePrefix is an architecture's base_model_prefix in transformers. A checkpoint may leave it out of its names.
	BasePrefix string
	// PositionsOption names the option that holds an architecture's number of positions.
	// A text may have that many tokens, less ReservedPositions.
	PositionsOption   string
	ReservedPositions int
}

// Input describes a tensor that a component takes.
type Input struct {
	Name string
	// DType is "float" (the default), "int" or "any".
	DType string
	// Shape is an example of one row. Nil leaves the choice to the host.
	Shape []int
	// Range, when set, is the least and the greatest value for examples.
	Range []float64
	// Variadic lets the last input repeat; Optional lets it and those after it be left out.
	Variadic, Optional bool
}

type component struct {
	name, kind string
	info       Info
	// prototype holds the options' defaults.
	prototype any
	sparse    bool
	hooks     map[string]func(*component)
}

var components []*component

func register(name, kind string, prototype any, info Info, hook string, run func(*component)) *component {
	c := &component{name: name, kind: kind, info: info, prototype: prototype, hooks: map[string]func(*component){hook: run}}
	components = append(components, c)
	return c
}

// registerForward registers a component that maps the call's inputs to its outputs.
func registerForward[T any](name, kind string, prototype T, info Info, forward func(T, []Tensor) []Tensor) {
	register(name, kind, prototype, info, "forward", func(c *component) {
		for _, output := range forward(c.configured(call).(T), call.tensors("inputs")) {
			call.put("outputs", output.handle)
		}
	})
}

// RegisterLayer adds a layer to the module. Its fields with an `option` tag are its
// options, and their values in layer are the defaults, as the package documentation says.
func RegisterLayer(name string, layer Layer, info Info) {
	registerForward(name, "layer", layer, info, func(l Layer, in []Tensor) []Tensor { return []Tensor{l.Forward(in[0])} })
}

// RegisterMultiLayer adds a layer with several inputs or outputs.
func RegisterMultiLayer(name string, layer MultiLayer, info Info) {
	registerForward(name, "layer", layer, info, MultiLayer.Forward)
}

// RegisterLoss adds a loss to the module. If info lists one input, the loss gets the zero Tensor for labels.
func RegisterLoss(name string, loss Loss, info Info) {
	registerForward(name, "loss", loss, info, func(l Loss, in []Tensor) []Tensor { return []Tensor{l.Loss(in[0], labelsOf(in))} })
}

// RegisterUnsupervisedLoss adds a loss that takes no target.
func RegisterUnsupervisedLoss(name string, loss UnsupervisedLoss, info Info) {
	registerForward(name, "loss", loss, withoutTarget(info), func(l UnsupervisedLoss, in []Tensor) []Tensor {
		return []Tensor{l.Loss(in[0])}
	})
}

// RegisterMetric adds a metric to the module. If info lists one input, the metric gets the zero Tensor for labels.
func RegisterMetric(name string, metric Metric, info Info) {
	registerForward(name, "metric", metric, info, func(m Metric, in []Tensor) []Tensor {
		sum, count := m.Measure(in[0], labelsOf(in))
		return []Tensor{sum, count}
	})
}

// RegisterUnsupervisedMetric adds a metric that takes no target.
func RegisterUnsupervisedMetric(name string, metric UnsupervisedMetric, info Info) {
	registerForward(name, "metric", metric, withoutTarget(info), func(m UnsupervisedMetric, in []Tensor) []Tensor {
		sum, count := m.Measure(in[0])
		return []Tensor{sum, count}
	})
}

func labelsOf(inputs []Tensor) Tensor {
	if len(inputs) < 2 {
		return Tensor{}
	}
	return inputs[1]
}

// withoutTarget lists the predictions as the only input, which tells the host that no labels are needed.
func withoutTarget(info Info) Info {
	if len(info.Inputs) == 0 {
		info.Inputs = []Input{{Name: "predictions"}}
	}
	return info
}

// LayerFunc is a layer without options.
type LayerFunc func(x Tensor) Tensor

// Forward calls f.
func (f LayerFunc) Forward(x Tensor) Tensor { return f(x) }

// LossFunc is a loss without options.
type LossFunc func(predictions, labels Tensor) Tensor

// Loss calls f.
func (f LossFunc) Loss(predictions, labels Tensor) Tensor { return f(predictions, labels) }

// UnsupervisedLossFunc is an unsupervised loss without options.
type UnsupervisedLossFunc func(predictions Tensor) Tensor

// Loss calls f.
func (f UnsupervisedLossFunc) Loss(predictions Tensor) Tensor { return f(predictions) }
