package strategies

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Footprint is the bytes of the process's memory that a variable takes.
type Footprint struct {
	// Stored is what the device keeps. Copied is the result of Copies, and Viewed that of Views.
	Stored, Copied, Viewed float64
	// Staging is the most that initializing or reading its value takes besides that value.
	Staging float64
	// Loaded is the starting value while the device copies it.
	Loaded float64
}

// Footprint returns the memory of a variable.
func (s *Strategy) Footprint(v *Variable) Footprint {
	wide := func(of tensor.Type) float64 { return float64(of.Shape.Size() * tensor.Float64.Size()) }
	f := Footprint{Copied: float64(v.Bytes())}
	f.Stored, f.Viewed = s.Device().Footprint(v.storage, s.config.Replicas)
	if v.Stored() != 0 {
		return f
	}
	f.Loaded = float64(v.Bytes())
	if v.Local {
		f.Copied *= float64(s.Replicas())
		f.Viewed *= float64(s.config.Replicas)
		f.Staging = f.Copied
		if s.config.Workers.Size() > 1 { // the copies of all processes are received, joined and split
			f.Viewed += f.Copied
			f.Staging += 3 * f.Copied
		}
	}
	if v.Local || v.DType != tensor.Float32 || v.recipe != nil { // these go through a wider dtype
		f.Staging += wide(v.Type)
	}
	if v.recipe != nil {
		graph.Walk(v.recipe.Nodes, func(node *graph.Node, _ float64) {
			for _, output := range node.Outputs {
				f.Staging += wide(output.Type)
			}
		})
	}
	if v.share != nil {
		return s.footprintOfShares(v, f)
	}
	return f
}

// RecipeWeight returns the weight of the nodes that the variable keeps for its traced initial value.
func (v *Variable) RecipeWeight() (weight int) {
	if v.recipe != nil {
		graph.Walk(v.recipe.Nodes, func(node *graph.Node, _ float64) { weight += node.Weight() })
	}
	return weight
}
