package pretrained

import (
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Ends says at which of its ends a model gets weights that were trained on the data's encoding.
type Ends struct {
	Inputs, Labels bool
	// Outputs is the length of the last axis of the last layer's matrix, or 0.
	Outputs int
}

// LoadedEnds looks at the layers between each end of the model and the first layer that mixes features. The tensors
// are those of the file, and need no data. hasVariables may answer false where it does not know.
func LoadedEnds(layers []job.Layer, tensors map[string]*tensor.Tensor, rules job.InitRules, hasVariables func(job.Layer) bool) (Ends, error) {
	rules.Transpose = nil
	weights, err := Adapt(tensors, rules)
	if err != nil {
		return Ends{}, err
	}
	stored, loaded := ranksByLayer(tensors), ranksByLayer(weights.Tensors)
	isLoaded := func(layer job.Layer) bool {
		_, found := loaded[layer.Name]
		return found
	}
	// Vectors, such as a normalization's, leave each feature in its place. A new layer's variables are unknown.
	mixes := func(layer job.Layer) bool {
		rank, found := loaded[layer.Name]
		if !found {
			rank, found = stored[layer.Name]
		}
		return rank > 1 || (!found && hasVariables(layer))
	}
	var ends Ends
	unmixed := map[string]bool{job.InputName: true}
	for _, layer := range layers {
		if slices.ContainsFunc(layer.Inputs, func(ref job.Ref) bool { return unmixed[ref.Layer] }) {
			ends.Inputs = ends.Inputs || isLoaded(layer)
			unmixed[layer.Name] = !mixes(layer)
		}
	}
	reachesOutput := map[string]bool{layers[len(layers)-1].Name: true}
	for _, layer := range slices.Backward(layers) {
		if !reachesOutput[layer.Name] {
			continue
		}
		ends.Labels = ends.Labels || isLoaded(layer)
		for _, ref := range layer.Inputs {
			reachesOutput[ref.Layer] = reachesOutput[ref.Layer] || !mixes(layer)
		}
	}
	for name, t := range weights.Tensors {
		if strings.HasPrefix(name, layers[len(layers)-1].Name+"/") && len(t.Shape) > 1 {
			ends.Outputs = max(ends.Outputs, t.Shape[len(t.Shape)-1])
		}
	}
	return ends, nil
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
