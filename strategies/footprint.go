package strategies

import "github.com/trainhost/trainhost/internal/tensor"

// Footprint returns the bytes that a variable's copies take in one memory, and
// the most that initializing or reading it takes besides.
func (s *Strategy) Footprint(v *Variable) (stored, staging float64) {
	wide := func(of tensor.Type) float64 { return float64(of.Shape.Size() * tensor.Float64.Size()) }
	stored, staging = float64(v.Bytes()), float64(v.Bytes())
	if v.Local {
		stored *= float64(s.config.Replicas)
	}
	if v.Local || v.DType != tensor.Float32 || v.recipe != nil { // these go through a wider dtype
		staging += wide(v.Type)
	}
	if v.recipe != nil {
		for _, node := range v.recipe.Nodes {
			for _, output := range node.Outputs {
				staging += wide(output.Type)
			}
		}
	}
	return stored, staging
}

// RecipeWeight returns the weight of the nodes that the variable keeps for its traced initial value.
func (v *Variable) RecipeWeight() (weight int) {
	if v.recipe != nil {
		for _, node := range v.recipe.Nodes {
			weight += node.Weight()
		}
	}
	return weight
}
