package basemodel

// A model with tied embeddings has one variable for two tensors, and its checkpoint may hold either of them or both.

import (
	"context"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// TieKey is the key of config.json that makes the embeddings serve as headTensor too.
	TieKey     = "tie_word_embeddings"
	headTensor = "lm_head.weight"
)

// tiedHead is the headTensor of a tied model's checkpoint. It is the zero value if there is none.
type tiedHead struct {
	// loneShape is set if the embeddings are stored under this name alone, as safetensors' save_model leaves them.
	loneShape tensor.Shape
	isCopy    bool
}

// findTiedHead refuses a head that differs from the embeddings, which transformers 4 drops and transformers 5 uses.
func (m *Model) findTiedHead(ctx context.Context) (tiedHead, error) {
	headers := m.weights.Headers()
	head := headers[headTensor]
	if head == nil {
		return tiedHead{}, nil
	}
	alike := slices.DeleteFunc(m.weights.Names(), func(name string) bool {
		return name == headTensor || !headers[name].Shape.Equal(head.Shape)
	})
	if len(alike) == 0 {
		return tiedHead{loneShape: head.Shape}, nil
	}
	if m.spec.Task != abi.TaskCausalLM || m.spec.Overrides(TieKey) {
		return tiedHead{}, nil
	}
	for _, name := range alike {
		if isCopy, err := m.weights.Equal(ctx, name, headTensor); isCopy || err != nil {
			return tiedHead{isCopy: isCopy}, err
		}
	}
	return tiedHead{}, fmt.Errorf("the weights of %s have an %s that differs from the embeddings, but its config.json ties the two; "+
		"to use the head, set %s to false there or in a job's pretrained.config, where true drops it", m.spec.From, headTensor, TieKey)
}
