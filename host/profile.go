package host

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
)

// Profile says where the time of training went. Its times are means over the batches, without evaluation.
type Profile struct {
	// Layers are in the order in which they first run, and include the loss and the optimizer.
	Layers []ProfiledLayer
	// Kernels start with the slowest.
	Kernels []ProfiledKernel
}

// ProfiledLayer is the time of one layer. Layers that were fused into one kernel share its time equally.
type ProfiledLayer struct {
	// Name is empty for the host's own work, such as copies.
	Name string
	// Backward is the time of its gradients, and Forward that of the rest.
	Forward, Backward time.Duration
}

// ProfiledKernel is the time of all the kernels that do the same work.
type ProfiledKernel struct {
	ExplainedKernel
	// Backward marks kernels that compute a gradient.
	Backward bool
	Count    int
	Elapsed  time.Duration
}

// newProfile returns nil for a run that has profiled no batch.
func newProfile(kernels []devices.Kernel, batches int64) *Profile {
	if batches == 0 {
		return nil
	}
	for i := range kernels {
		kernels[i].Elapsed /= time.Duration(batches)
	}
	return &Profile{Layers: profileLayers(kernels), Kernels: profileKernels(kernels, batches)}
}

func profileLayers(kernels []devices.Kernel) []ProfiledLayer {
	var layers []ProfiledLayer
	places := map[string]int{}
	for _, k := range kernels {
		origins := k.Origins
		if len(origins) == 0 {
			origins = []graph.Origin{{}}
		}
		for _, origin := range origins {
			if _, found := places[origin.Scope]; !found {
				places[origin.Scope], layers = len(layers), append(layers, ProfiledLayer{Name: origin.Scope})
			}
			layer, share := &layers[places[origin.Scope]], k.Elapsed/time.Duration(len(origins))
			if origin.Backward {
				layer.Backward += share
			} else {
				layer.Forward += share
			}
		}
	}
	return layers
}

func profileKernels(kernels []devices.Kernel, batches int64) []ProfiledKernel {
	var profiled []ProfiledKernel
	var calls []int64 // of each of those
	places := map[string]int{}
	for i, k := range explainKernels(kernels) {
		backward := slices.ContainsFunc(kernels[i].Origins, func(o graph.Origin) bool { return o.Backward })
		work := fmt.Sprint(k.Name, k.Shape, k.Ops, k.Depth, k.Turns, backward)
		place, found := places[work]
		if !found {
			place = len(profiled)
			places[work] = place
			profiled = append(profiled, ProfiledKernel{ExplainedKernel: k, Backward: backward})
			calls = append(calls, 0)
		}
		same := &profiled[place]
		same.Count++
		same.Elapsed += kernels[i].Elapsed
		calls[place] += kernels[i].Calls
		if k.Depth > 0 {
			same.Turns = float64(calls[place]) / float64(batches) / float64(same.Count)
		}
		for _, scope := range k.Scopes {
			if !slices.Contains(same.Scopes, scope) {
				same.Scopes = append(same.Scopes, scope)
			}
		}
	}
	slices.SortStableFunc(profiled, func(a, b ProfiledKernel) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	return profiled
}
