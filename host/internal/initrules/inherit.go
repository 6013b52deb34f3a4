package initrules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Inherit returns what a job keeps of the encoding of the model that it starts from: each column that meets loaded weights
// before any layer has mixed its features. The tensors are those of the model's file, and need no data.
// hasVariables may answer false where it does not know.
func Inherit(j *job.Job, e *data.Encoding, tensors map[string]*tensor.Tensor, hasVariables func(job.Layer) bool) (data.Inheritance, error) {
	ends, err := loadedEnds(j, tensors, hasVariables)
	if err != nil {
		return data.Inheritance{}, err
	}
	inherited, err := data.InheritEnds(e, ends)
	if err != nil {
		return data.Inheritance{}, j.Train.InitPos.Errorf("starting weights: %w", err)
	}
	return inherited, nil
}

func loadedEnds(j *job.Job, tensors map[string]*tensor.Tensor, hasVariables func(job.Layer) bool) (data.Ends, error) {
	rules := j.Train.InitRules
	rules.Transpose = nil
	weights, err := Adapt(tensors, rules)
	if err != nil {
		return data.Ends{}, err
	}
	m := loadedModel{layers: j.Model, stored: ranksByLayer(tensors), loaded: ranksByLayer(weights.Tensors), hasVariables: hasVariables}
	ends := data.Ends{Inputs: m.loadedInputs(), Targets: map[string]int{}}
	for _, loss := range j.Losses {
		// The losses of a job that has just been chosen are not bound yet.
		target, output := loss.Target, cmp.Or(loss.Output.Layer, j.Model[len(j.Model)-1].Name)
		if loss.Output.Layer == "" {
			target = loss.StatedTarget()
		}
		if target != "" && m.isLoadedHead(output) {
			ends.Targets[target] = max(ends.Targets[target], matrixWidth(weights.Tensors, output))
		}
	}
	return ends, nil
}

// loadedModel is a model's layers, with the ranks of what the file has for each and of what is loaded of that.
type loadedModel struct {
	layers         []job.Layer
	stored, loaded map[string]int
	hasVariables   func(job.Layer) bool
}

func (m loadedModel) isLoaded(layer job.Layer) bool {
	_, found := m.loaded[layer.Name]
	return found
}

// mixes is false for vectors, such as a normalization's, which leave each feature in its place. A new layer's variables are unknown.
func (m loadedModel) mixes(layer job.Layer) bool {
	rank, found := m.loaded[layer.Name]
	if !found {
		rank, found = m.stored[layer.Name]
	}
	return rank > 1 || (!found && m.hasVariables(layer))
}

// loadedInputs returns the columns that reach a loaded layer unmixed.
func (m loadedModel) loadedInputs() (inputs []string) {
	unmixed := map[string][]string{} // by layer: the columns whose features its outputs still are
	for _, layer := range m.layers {
		var columns []string
		for _, ref := range layer.Inputs {
			columns = append(columns, unmixed[ref.Layer]...)
			if name, ok := ref.Column(); ok {
				columns = append(columns, name)
			}
		}
		columns = slices.Compact(slices.Sorted(slices.Values(columns)))
		if m.isLoaded(layer) {
			inputs = append(inputs, columns...)
		}
		if !m.mixes(layer) {
			unmixed[layer.Name] = columns
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(inputs)))
}

// isLoadedHead reports whether a loaded layer's results reach that layer's output unmixed.
func (m loadedModel) isLoadedHead(output string) bool {
	reaches := map[string]bool{output: true}
	for _, layer := range slices.Backward(m.layers) {
		if !reaches[layer.Name] {
			continue
		}
		if m.isLoaded(layer) {
			return true
		}
		for _, ref := range layer.Inputs {
			reaches[ref.Layer] = reaches[ref.Layer] || !m.mixes(layer)
		}
	}
	return false
}

// matrixWidth returns the length of the last axis of a layer's matrix, or 0.
func matrixWidth(tensors map[string]*tensor.Tensor, layer string) (width int) {
	for name, t := range tensors {
		if strings.HasPrefix(name, layer+"/") && len(t.Shape) > 1 {
			width = max(width, t.Shape[len(t.Shape)-1])
		}
	}
	return width
}

// ranksByLayer returns the highest rank among each layer's tensors.
func ranksByLayer(tensors map[string]*tensor.Tensor) map[string]int {
	ranks := map[string]int{}
	for name, t := range tensors {
		layer, _, _ := strings.Cut(name, "/")
		ranks[layer] = max(ranks[layer], len(t.Shape))
	}
	return ranks
}
