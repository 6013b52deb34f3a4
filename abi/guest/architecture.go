package guest

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi/guest/raw"
)

// Task is what an architecture is asked to do.
type Task string

// The tasks.
const (
	// CausalLM wants logits [batch, time, vocabulary] for the token after each one. A position must not see later ones.
	CausalLM Task = "causal_lm"
	// Classification wants logits [batch, classes]. The host sets the option num_labels, which the architecture must have.
	Classification Task = "classification"
)

// HeadCollection is for the variables of a classifier's head, which a checkpoint may lack.
const HeadCollection = "head"

// Tokens is a batch of texts. The batch may be empty.
type Tokens struct {
	// IDs is int32 [batch, time], padded on the right with 0.
	IDs Tensor
	// Mask is bool [batch, time], and false at padding.
	Mask Tensor
	// Positions is int32 [time]. It counts up from 0, or in generation from the number of tokens that are already cached.
	Positions Tensor
	// Types is int32 [batch, time]: transformers' token_type_ids. It is 0 unless the rows are pairs of texts.
	Types Tensor
}

// Architecture is a whole pretrained model. Its options are the keys of config.json that it reads, and
// its variables have the names and layouts of the checkpoint's tensors.
type Architecture interface {
	Forward(task Task, tokens Tokens) (logits Tensor)
}

// RegisterArchitecture adds an architecture for the models whose config.json has that model_type. info must have ClassNames.
func RegisterArchitecture(modelType string, architecture Architecture, info Info) {
	register(modelType, "architecture", architecture, info, "forward", func(c *component) {
		tokens := Tokens{
			IDs: call.tensor("ids"), Mask: call.tensor("mask"), Positions: call.tensor("positions"), Types: call.tensor("token_types"),
		}
		logits := c.configured(call).(Architecture).Forward(Task(call.string("task")), tokens)
		call.put("outputs", logits.handle)
	}).addGGUFHook()
}

// Cache returns x, whose axis runs over Tokens.Positions. In generation it stores x at those positions, and returns
// all that the cache of that name has room for, from position 0 on. The caller masks what lies past each position.
func (x Tensor) Cache(name string, axis int) Tensor {
	return Tensor{raw.Cache(name, x.handle, int32(axis))}
}

func (info Info) describeArchitecture() object {
	tasks := slices.Sorted(maps.Keys(info.ClassNames))
	classNames := object{}
	for _, task := range tasks {
		classNames = append(classNames, member{string(task), info.ClassNames[task]})
	}
	return object{
		{"tasks", tasks}, {"class_names", classNames}, {"base_prefix", info.BasePrefix},
		{"positions_option", info.PositionsOption}, {"reserved_positions", info.ReservedPositions},
	}
}
