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
	return &Profile{Layers: profileLayers(kernels), Kernels: profileKernels(kernels)}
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

func profileKernels(kernels []devices.Kernel) []ProfiledKernel {
	var profiled []ProfiledKernel
	places := map[string]int{}
	for i, k := range explainKernels(kernels) {
		backward := slices.ContainsFunc(kernels[i].Origins, func(o graph.Origin) bool { return o.Backward })
		work := fmt.Sprint(k.Name, k.Shape, k.Ops, backward)
		if _, found := places[work]; !found {
			places[work], profiled = len(profiled), append(profiled, ProfiledKernel{ExplainedKernel: k, Backward: backward})
		}
		same := &profiled[places[work]]
		same.Count, same.Elapsed = same.Count+1, same.Elapsed+kernels[i].Elapsed
		for _, scope := range k.Scopes {
			if !slices.Contains(same.Scopes, scope) {
				same.Scopes = append(same.Scopes, scope)
			}
		}
	}
	slices.SortStableFunc(profiled, func(a, b ProfiledKernel) int { return cmp.Compare(b.Elapsed, a.Elapsed) })
	return profiled
}
