// Package initrules applies the rules of train.init, which fit another framework's tensors to a model's variables.
package initrules

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Weights is a file's tensors after the rules.
type Weights struct {
	Tensors map[string]*tensor.Tensor
	// Sources gives each tensor's name in the file.
	Sources map[string]string
	// History says, for each tensor that a rule changed, what it was in the file and which rules those were.
	History map[string]string
	// Idle describes each rule that matched nothing.
	Idle []string

	// fromPyTorch names the tensors that were transposed from PyTorch's layout.
	fromPyTorch map[string]bool
}

// Adapt applies the rules. It shares the tensors that it does not transpose. Its errors are at a rule's position.
func Adapt(tensors map[string]*tensor.Tensor, rules job.InitRules) (Weights, error) {
	w := Weights{Tensors: map[string]*tensor.Tensor{}, History: map[string]string{}, fromPyTorch: map[string]bool{}}
	w.Sources = map[string]string{}
	used := map[job.Pattern]bool{}
	matches := func(p job.Pattern, name string) bool {
		matched := p.Regexp.MatchString(name)
		used[p] = used[p] || matched
		return matched
	}
	for _, source := range slices.Sorted(maps.Keys(tensors)) {
		skipped := false
		for _, rule := range rules.Skip {
			skipped = matches(rule, source) || skipped
		}
		if skipped {
			continue
		}
		t, name, steps := tensors[source], source, ""
		var renamedAt job.Position
		for _, rule := range rules.Rename {
			if !matches(rule.Pattern, name) {
				continue
			}
			if name, renamedAt = rule.Regexp.ReplaceAllString(name, rule.Template), rule.Pos; len(name) > len(source)+mostGrowth {
				return w, rule.Pos.Errorf("the rename rule %q makes the name of tensor %q over %d bytes longer", rule.Text, source, mostGrowth)
			}
			steps += fmt.Sprintf(", renamed at %v", rule.Pos)
		}
		if other, taken := w.Sources[name]; taken {
			return w, renamedAt.Errorf("tensors %q and %q both get the name %q%s%s; change a rename rule or skip one",
				other, source, name, within(w.History[name]), within(describe(source, t, steps)))
		}
		var last *job.Transpose
		for i, rule := range rules.Transpose {
			if matches(rule.Pattern, name) {
				last = &rules.Transpose[i]
			}
		}
		if last != nil {
			permutation := last.Permutation
			if permutation == nil {
				permutation, w.fromPyTorch[name] = fromPyTorch(len(t.Shape)), true
			}
			if len(permutation) != len(t.Shape) {
				return w, last.Pos.Errorf("the transpose rule %q has %d axes, but tensor %q has the shape %v", last.Text, len(permutation), source, t.Shape)
			}
			t, steps = transpose(t, permutation), steps+fmt.Sprintf(", transposed at %v", last.Pos)
		}
		w.Tensors[name], w.History[name], w.Sources[name] = t, describe(source, tensors[source], steps), source
	}
	note := func(kind string, p job.Pattern) {
		if !used[p] {
			w.Idle = append(w.Idle, fmt.Sprintf("%v: the %s rule %q matches no tensor", p.Pos, kind, p.Text))
		}
	}
	for _, rule := range rules.Skip {
		note("skip", rule)
	}
	for _, rule := range rules.Rename {
		note("rename", rule.Pattern)
	}
	for _, rule := range rules.Transpose {
		note("transpose", rule.Pattern)
	}
	return w, nil
}

// HasPyTorchLayout reports whether a rule converted any tensor from it.
func (w Weights) HasPyTorchLayout() bool { return len(w.fromPyTorch) > 0 }

// mostGrowth stops rules that double a name again and again.
const mostGrowth = 4096

func describe(source string, t *tensor.Tensor, steps string) string {
	if steps == "" {
		return ""
	}
	return fmt.Sprintf("the file's %q %v%s", source, t.Shape, steps)
}

func within(history string) string {
	if history == "" {
		return ""
	}
	return " (" + history + ")"
}

// Advise explains why the tensor of that name may not have the shape of its variable.
func (w Weights) Advise(name string, want tensor.Shape) string {
	have := w.Tensors[name].Shape
	advice := "list it under train.init.skip to start that variable afresh"
	if permuted(have, fromPyTorch(len(have))).Equal(want) {
		advice = "`transpose: pytorch` under train.init converts PyTorch's layout"
	}
	return within(w.History[name]) + "; " + advice
}

// fromPyTorch is the permutation from [out, in, window...] to [window..., in, out].
func fromPyTorch(rank int) []int {
	var permutation []int
	for axis := 2; axis < rank; axis++ {
		permutation = append(permutation, axis)
	}
	for axis := min(rank, 2) - 1; axis >= 0; axis-- {
		permutation = append(permutation, axis)
	}
	return permutation
}

func permuted(values, permutation []int) tensor.Shape {
	result := make(tensor.Shape, len(permutation))
	for i, axis := range permutation {
		result[i] = values[axis]
	}
	return result
}

// transpose makes axis i of the result from axis permutation[i] of t. A tensor without data gives one without.
func transpose(t *tensor.Tensor, permutation []int) *tensor.Tensor {
	if t.Data == nil {
		return &tensor.Tensor{DType: t.DType, Shape: permuted(t.Shape, permutation)}
	}
	result := tensor.New(t.DType, permuted(t.Shape, permutation))
	strides, index := permuted(t.Shape.Strides(), permutation), make([]int, len(permutation))
	size, from := t.DType.Size(), 0
	for element := range slices.Chunk(result.Data, size) {
		copy(element, t.Data[from*size:])
		for axis := len(index) - 1; axis >= 0; axis-- {
			index[axis]++
			if from += strides[axis]; index[axis] < result.Shape[axis] {
				break
			}
			from, index[axis] = from-index[axis]*strides[axis], 0
		}
	}
	return result
}
