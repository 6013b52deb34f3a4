package abi

// Description is what a module says of itself, as JSON, through the describe
// function. Fields that this host does not know are ignored unless Requires names them.
type Description struct {
	// Minor is the lowest minor version of the ABI that the module works with.
	Minor int `json:"abi_minor,omitempty"`
	// Requires lists fields that a host must understand to use the module.
	Requires   []string    `json:"requires,omitempty"`
	Components []Component `json:"components"`
}

// Kind says where in a job a component can be used.
type Kind string

// The kinds of component.
const (
	KindLayer     Kind = "layer"
	KindLoss      Kind = "loss"
	KindMetric    Kind = "metric"
	KindOptimizer Kind = "optimizer"
	KindMethod    Kind = "method"
	// KindArchitecture is a whole pretrained model, named after the model_type of its config.json.
	KindArchitecture Kind = "architecture"
)

// The tasks that an architecture can have.
const (
	// TaskCausalLM gives logits [batch, time, vocabulary] for the token after each one.
	TaskCausalLM = "causal_lm"
	// TaskClassification gives logits [batch, classes].
	TaskClassification = "classification"
)

const (
	// OptionNumLabels is the option through which an architecture learns the number of classes.
	OptionNumLabels = "num_labels"
	// HeadCollection holds the variables of a classifier's head, which a checkpoint may lack.
	HeadCollection = "head"
)

// The hooks that the host can call.
const (
	HookForward           = "forward"
	HookTally             = "tally"
	HookResult            = "result"
	HookUpdate            = "update"
	HookStep              = "step"
	HookEvaluationWeights = "evaluation_weights"
	HookGGUF              = "gguf"
	HookKernel            = "kernel"
)

// Component is one layer, loss, metric, optimizer, method or architecture.
type Component struct {
	Name    string   `json:"name"`
	Kind    Kind     `json:"kind"`
	Doc     string   `json:"doc,omitempty"`
	Options []Option `json:"options,omitempty"`
	// Inputs defaults to one float input for a layer, and to float predictions
	// and labels of the same shape for a loss or a metric. One that lists
	// only the predictions takes no target. A method lists the columns
	// of the data that it reads, if the model and the losses may not.
	Inputs []Input `json:"inputs,omitempty"`
	// Outputs names a layer's results. The default is one, called "output".
	Outputs []string `json:"outputs,omitempty"`
	// Variables names the variables that a layer may create, for documentation
	// and for checking a job's VARIABLE_initializer keys before tracing.
	Variables []string `json:"variables,omitempty"`
	// Hooks lists optional hooks. The kind's main hook is always called.
	Hooks []string `json:"hooks,omitempty"`
	// Tally declares a metric that has the hooks tally and result in place of forward.
	Tally bool `json:"tally,omitempty"`
	// Better is "higher" or "lower" for a metric that says which way early stopping should go.
	Better string `json:"better,omitempty"`
	// Sparse asks for an optimizer's sparse gradients as indices and values too.
	Sparse bool `json:"sparse,omitempty"`
	// LazySparse declares a sparse rule that, on purpose, leaves out what the dense one does to rows without a gradient.
	LazySparse bool `json:"lazy_sparse,omitempty"`
	// PerReplicaStatistics declares that a row's result depends on the other rows of its replica.
	PerReplicaStatistics bool `json:"per_replica_statistics,omitempty"`
	// SurrogateGradient declares a gradient that is not the derivative, on purpose.
	SurrogateGradient bool `json:"surrogate_gradient,omitempty"`
	// RandomInference declares that it draws random numbers in inference on purpose, as Monte Carlo dropout does.
	RandomInference bool `json:"random_inference,omitempty"`
	// OwnLoss declares a method that computes its own losses, so that a job with it needs none.
	OwnLoss bool `json:"own_loss,omitempty"`
	// ExampleJob is for a method that needs a particular model: the YAML of the job's keys that the conformance suite trains it with.
	ExampleJob string `json:"example_job,omitempty"`
	// Tasks lists what an architecture can do. ClassNames has transformers' class for each, for an exported config.json.
	Tasks      []string          `json:"tasks,omitempty"`
	ClassNames map[string]string `json:"class_names,omitempty"`
	// BasePrefix, with a dot, starts the names of an architecture's variables outside the head. A checkpoint may leave it out.
	BasePrefix string `json:"base_prefix,omitempty"`
	// PositionsOption names the option that holds an architecture's number of positions.
	// A text may have that many tokens, less ReservedPositions.
	PositionsOption   string `json:"positions_option,omitempty"`
	ReservedPositions int    `json:"reserved_positions,omitempty"`
	// LearningRate is an optimizer's default rate.
	LearningRate float64  `json:"learning_rate,omitempty"`
	Requires     []string `json:"requires,omitempty"`
}

// OptionType is the type of an option's value.
type OptionType string

// The types of option. A list type also accepts a single value, as a list of one.
const (
	TypeInt     OptionType = "int"
	TypeFloat   OptionType = "float"
	TypeBool    OptionType = "bool"
	TypeString  OptionType = "string"
	TypeInts    OptionType = "ints"
	TypeFloats  OptionType = "floats"
	TypeStrings OptionType = "strings"
	TypeRecord  OptionType = "record"
	// TypeLayer is an option that is itself a layer, with its type and options, for call_component.
	TypeLayer OptionType = "layer"
)

// Option is a setting that a job can give a component. One with neither a
// default nor Required is absent unless the job sets it.
type Option struct {
	Name     string     `json:"name"`
	Type     OptionType `json:"type"`
	Doc      string     `json:"doc,omitempty"`
	Default  any        `json:"default,omitempty"`
	Required bool       `json:"required,omitempty"`
	// Null is the value that a job's null stands for. Without it, null is the same as leaving the option out.
	Null any `json:"null,omitempty"`
	// Example is the value that the conformance suite uses; a required option needs one.
	Example any `json:"example,omitempty"`
	// Min and Max are inclusive bounds, Above and Below exclusive ones. They apply to each number of a list.
	Min   *float64 `json:"min,omitempty"`
	Max   *float64 `json:"max,omitempty"`
	Above *float64 `json:"above,omitempty"`
	Below *float64 `json:"below,omitempty"`
	// Choices lists the values that a string may have, or the words that may stand in place of ints.
	Choices []string `json:"choices,omitempty"`
	// Fields are the options inside a record.
	Fields []Option `json:"fields,omitempty"`
}

// Input describes a tensor that a component takes.
type Input struct {
	Name string `json:"name"`
	// DType is "float" (the default), "int" or "any".
	DType string `json:"dtype,omitempty"`
	// Shape is an example of one row, without the batch axis. Null leaves the choice to the host.
	Shape []int64 `json:"shape"`
	// Min and Max bound the values of examples, inclusively.
	Min *float64 `json:"min,omitempty"`
	Max *float64 `json:"max,omitempty"`
	// Variadic lets the last input repeat; Optional lets it and those after it be left out.
	Variadic bool `json:"variadic,omitempty"`
	Optional bool `json:"optional,omitempty"`
}
