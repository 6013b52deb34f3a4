package basemodel

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// Weights opens the checkpoint, and fetches it if need be. It must have the job's digest, and gives the job one if that has none.
func (m *Model) Weights(ctx context.Context) (*safetensors.Set, error) {
	if m.weights != nil {
		return m.weights, nil
	}
	if err := m.openRepository(ctx); err != nil {
		return nil, m.blame(ctx, err)
	}
	weights, err := m.repository.Weights(ctx)
	if err != nil {
		return nil, m.blame(ctx, err)
	}
	if m.SkipsDigest {
		m.weights = weights
		return weights, nil
	}
	digest, err := weights.Digest(ctx)
	if err == nil && m.spec.SHA256 != "" && digest != m.spec.SHA256 {
		err = fmt.Errorf("the weights of %s have changed: their SHA-256 is %s, but the job expects %s; "+
			"set pretrained.from to a copy of the earlier ones", m.spec.From, digest, m.spec.SHA256)
	}
	if err != nil {
		_ = weights.Close()
		return nil, m.blame(ctx, err)
	}
	m.weights = weights
	m.spec.SHA256 = digest
	return weights, nil
}

// formerEndings holds the names that early checkpoints give to a norm's variables, which transformers still reads.
var formerEndings = map[string]string{"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}

// storedName returns what the checkpoint calls a variable, or nothing. One that was saved without a head lacks the prefix.
func storedName(weights *safetensors.Set, variable, basePrefix string) string {
	names := []string{variable, strings.TrimPrefix(variable, basePrefix+".")}
	for ending, former := range formerEndings {
		for _, name := range names[:2] {
			if stem, ok := strings.CutSuffix(name, ending); ok {
				names = append(names, stem+former)
			}
		}
	}
	at := slices.IndexFunc(names, weights.Has)
	if at < 0 {
		return ""
	}
	return names[at]
}

// StoredAs returns the dtype of a variable's tensor, if the weights are open and it is worth reading in place, and else 0.
// Vectors are not: they are small, and would be converted in every step.
func (m *Model) StoredAs(v *strategies.Variable, basePrefix string) tensor.DType {
	if m.weights == nil || len(v.Shape) < 2 {
		return 0
	}
	stored, err := m.weights.Type(storedName(m.weights, v.Name, basePrefix))
	if err != nil { // Bind will say so
		return 0
	}
	return stored.DType
}

// Binding says how the variables of an architecture get their values.
type Binding struct {
	Strategy   *strategies.Strategy
	BasePrefix string
	// NewClasses is the number of classes of a classifier that does not keep the checkpoint's, or 0.
	NewClasses int
	// IsTied is the architecture's option TieKey.
	IsTied bool
}

// Bound is what Bind did.
type Bound struct {
	// Fresh lists the head's variables that keep their initializers, and Unused the tensors that no variable took.
	Fresh, Unused []string
}

// Bind supplies the variables with the checkpoint's tensors, which are read when the device takes them. Adapters start afresh.
func (m *Model) Bind(ctx context.Context, b Binding, variables []*strategies.Variable) (Bound, error) {
	weights, err := m.Weights(ctx)
	if err != nil {
		return Bound{}, err
	}
	var bound Bound
	var head tiedHead
	if b.IsTied {
		if head, err = m.findTiedHead(ctx); err != nil {
			return Bound{}, m.blame(ctx, err)
		}
	}
	used := map[string]bool{headTensor: head.isCopy}
	for _, v := range variables {
		if !v.IsOfLayers() || slices.Contains(v.Collections, trace.LoraCollection) {
			continue
		}
		name := storedName(weights, v.Name, b.BasePrefix)
		if name == "" && len(head.loneShape) > 0 && head.loneShape.Equal(v.Shape) && !used[headTensor] {
			name = headTensor
		}
		used[name] = true
		// Only the part of a head that has an axis of classes depends on what they mean.
		isOfOtherClasses := b.NewClasses > 0 && slices.Contains(v.Shape, b.NewClasses)
		if slices.Contains(v.Collections, abi.HeadCollection) && (name == "" || isOfOtherClasses) {
			if v.Fixed {
				return Bound{}, m.blame(ctx, fmt.Errorf("%s is new, and the job freezes it, so it would stay untrained; let it train", v.Name))
			}
			bound.Fresh = append(bound.Fresh, v.Name)
			continue
		}
		if err := m.checkTensor(name, v); err != nil {
			return Bound{}, m.blame(ctx, err)
		}
		b.Strategy.Supply(v, func() (*tensor.Tensor, error) {
			if v.Stored() != 0 {
				return weights.Map(name)
			}
			return readAs(weights, name, v.DType)
		})
	}
	b.Strategy.WatchFrozen(weights.CheckMapped)
	bound.Unused = slices.DeleteFunc(slices.Clone(weights.Names()), func(name string) bool { return used[name] })
	return bound, nil
}

func (m *Model) checkTensor(name string, v *strategies.Variable) error {
	const conclusion = "so they do not belong with its config.json, as the job has it"
	if name == "" {
		return fmt.Errorf("the weights of %s lack %s, %s", m.spec.From, v.Name, conclusion)
	}
	stored, err := m.weights.Type(name)
	switch {
	case err != nil:
		return err
	case !stored.Shape.Equal(v.Shape):
		return fmt.Errorf("in the weights of %s, %.200s has the shape %v and not %v, %s", m.spec.From, name, stored.Shape, v.Shape, conclusion)
	case stored.DType.IsFloat() != v.DType.IsFloat():
		return fmt.Errorf("in the weights of %s, %.200s is %v and not %v; quantized weights are not implemented",
			m.spec.From, name, stored.DType, v.DType)
	}
	return nil
}

func readAs(weights *safetensors.Set, name string, dtype tensor.DType) (*tensor.Tensor, error) {
	value, err := weights.Read(name)
	if err != nil || value.DType == dtype {
		return value, err
	}
	return value.Cast(dtype), nil
}
