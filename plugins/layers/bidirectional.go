package layers

import (
	"cmp"
	"strings"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	guest.RegisterMultiLayer("bidirectional", bidirectional{MergeMode: "concat"}, guest.Info{
		Doc: "Runs a recurrent layer over [batch, time, features], and a second one from the end, and merges their outputs. " +
			"Their variables are forward_TYPE/VARIABLE and backward_TYPE/VARIABLE. Further inputs are their initial states, in that order.",
		Inputs: []guest.Input{
			sequences[0],
			{Name: "forward_state", Shape: []int{3}, Optional: true},
			{Name: "backward_state", Shape: []int{3}, Variadic: true},
		},
		Outputs: []string{"output", "backward", "forward_h", "forward_c", "backward_h", "backward_c"},
	})
}

type bidirectional struct {
	Layer         guest.InnerLayer  `option:"layer,required" example:"{\"type\": \"gru\", \"units\": 3}" doc:"Any recurrent layer."`
	BackwardLayer *guest.InnerLayer `option:"backward_layer" doc:"The layer that starts at the end. Unless set, it is like layer."`
	MergeMode     string            `option:"merge_mode" choices:"concat sum mul ave none" null:"none" doc:"With none, they stay apart."`
}

func (b bidirectional) Forward(inputs []guest.Tensor) []guest.Tensor {
	x, mask := splitSequences(inputs[0])
	states := inputs[1:]
	if len(states)%2 != 0 {
		guest.Fail("the %d inputs after the first are initial states, and cannot be shared evenly; give as many for each direction", len(states))
	}
	if b.Layer.Flag("go_backwards") {
		guest.Fail("layer is the forward direction, so it cannot have go_backwards: true; remove that")
	}
	half := len(states) / 2
	forward := callRecurrent(b.Layer, "forward_"+b.stem("forward_"), x, mask, states[:half])

	// Reversing the input, and not asking for go_backwards, works with anyone's layer.
	layer, name := b.backwardLayer()
	backwardX, backwardMask := x, mask
	if !layer.Flag("go_backwards") {
		backwardX = x.Reverse(1)
		if mask.Exists() {
			backwardMask = mask.Reverse(1)
		}
	}
	backward := callRecurrent(layer, name, backwardX, backwardMask, states[half:])

	outputs := b.merge(forward[0], backward[0], x.Dim(1), mask)
	outputs = append(outputs, lastStates(forward[1:], "forward_h", "forward_c")...)
	return append(outputs, lastStates(backward[1:], "backward_h", "backward_c")...)
}

// stem is what follows a direction's prefix in the name of its layer.
func (b bidirectional) stem(prefix string) string {
	return strings.TrimPrefix(cmp.Or(b.Layer.Name(), b.Layer.Type()), prefix)
}

func (b bidirectional) backwardLayer() (layer guest.InnerLayer, name string) {
	if b.BackwardLayer == nil {
		return b.Layer, "backward_" + b.stem("backward_")
	}
	return *b.BackwardLayer, cmp.Or(b.BackwardLayer.Name(), "backward_"+b.BackwardLayer.Type())
}

// callRecurrent returns a layer's output without its mask, and then its states. The host refuses a layer that ignores the mask.
func callRecurrent(layer guest.InnerLayer, name string, x, mask guest.Tensor, states []guest.Tensor) []guest.Tensor {
	outputs := layer.Call(name, append([]guest.Tensor{x.WithMask(mask)}, states...)...)
	outputs[0], _ = outputs[0].SplitMask()
	return outputs
}

// merge takes two outputs of [batch, units], or of [batch, time, units] with the backward one still reversed.
func (b bidirectional) merge(forward, backward guest.Tensor, time int, mask guest.Tensor) []guest.Tensor {
	switch {
	case forward.Rank() == 2 && backward.Rank() == 2:
		mask = guest.Tensor{}
	case forward.Rank() == 3 && backward.Rank() == 3 && forward.Dim(1) == time && backward.Dim(1) == time:
		forward = forward.FillMasked(mask, 0)
		backward = backward.Reverse(1).FillMasked(mask, 0)
	default:
		guest.Fail("the two directions give %v and %v, but both must give [batch, units], or both [batch, %d, units]; "+
			"use recurrent layers with the same return_sequences", forward.Shape(), backward.Shape(), time)
	}
	if b.MergeMode == "none" {
		return []guest.Tensor{forward.WithMask(mask), backward.WithMask(mask)}
	}
	if b.MergeMode != "concat" && forward.Dim(-1) != backward.Dim(-1) {
		guest.Fail("merge_mode %s needs outputs of one width, not %d and %d; use concat", b.MergeMode, forward.Dim(-1), backward.Dim(-1))
	}
	var merged guest.Tensor
	switch b.MergeMode {
	case "concat":
		merged = guest.Concat(-1, forward, backward)
	case "sum":
		merged = forward.Add(backward)
	case "mul":
		merged = forward.Mul(backward)
	case "ave":
		merged = forward.Add(backward).Scale(0.5)
	}
	guest.Omit("backward")
	return []guest.Tensor{merged.WithMask(mask)}
}

// lastStates returns those of a direction's states that exist, and omits the names of the others.
func lastStates(states []guest.Tensor, names ...string) []guest.Tensor {
	var given []guest.Tensor
	for i, name := range names {
		if i < len(states) && states[i].Exists() {
			given = append(given, states[i])
		} else {
			guest.Omit(name)
		}
	}
	return given
}
