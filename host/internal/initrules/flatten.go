package initrules

// PyTorch flattens an image channel by channel, and a model here pixel by pixel. A linear layer that follows has
// its rows in the first order, and so has all that lies between, such as a batch norm's vectors. This file finds each
// reshape between an image and a vector in the model's graph. From the vector it follows the ops that keep every
// feature in its place, in both directions, and notes the variables that it meets on the way and in the products
// where the way ends.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// featureAxis is where a variable has an entry for each of a flattened image's features.
type featureAxis struct {
	variable     string
	axis, offset int
}

// ReorderFlattened brings PyTorch's tensors into the order in which g, the model's forward pass, flattens images.
// inputIsImage says that PyTorch would have had the model's input with its channels first.
func (w Weights) ReorderFlattened(g *graph.Graph, inputIsImage bool) {
	images, consumers := findImages(g, inputIsImage), map[*graph.Value][]*graph.Node{}
	for _, node := range g.Nodes {
		for _, input := range node.Inputs {
			consumers[input] = append(consumers[input], node)
		}
	}
	done := map[featureAxis]bool{} // two images that are added share their variables
	for _, node := range g.Nodes {
		if node.Op.Name != "reshape" {
			continue
		}
		image, vector := node.Inputs[0], node.Outputs[0]
		if len(image.Shape) == 2 {
			image, vector = vector, image
		}
		if !images[image] || len(vector.Shape) != 2 || image.Shape[0] != vector.Shape[0] {
			continue
		}
		s := search{consumers: consumers, seen: map[*graph.Value]bool{}}
		s.follow(vector, 0)
		if !slices.ContainsFunc(s.found, func(f featureAxis) bool { return w.fromPyTorch[f.variable] }) {
			continue
		}
		for _, f := range s.found {
			if !done[f] {
				done[f] = true
				w.reorder(f, image.Shape[1:])
			}
		}
	}
}

// findImages returns the values that have their channels last, as convolution and pooling take and give them.
func findImages(g *graph.Graph, inputIsImage bool) map[*graph.Value]bool {
	images := map[*graph.Value]bool{}
	keepsChannels := func(node *graph.Node, input *graph.Value) bool {
		in, out := input.Shape, node.Outputs[0].Shape
		if node.Op.Name == "transpose" || len(in) < 3 || len(out) < 3 {
			return false
		}
		return node.Op.Name != "reshape" || in[len(in)-1] == out[len(out)-1]
	}
	for _, node := range g.Nodes {
		if len(node.Outputs) == 0 {
			continue
		}
		follows := slices.ContainsFunc(node.Inputs, func(input *graph.Value) bool { return images[input] && keepsChannels(node, input) })
		isInput := node.Op.Name == "input" && len(node.Outputs[0].Shape) == 4
		images[node.Outputs[0]] = node.Op.Window || follows || (isInput && inputIsImage)
	}
	// A vector can also become an image, which shows by where it goes.
	ahead := map[*graph.Value]bool{}
	for _, node := range slices.Backward(g.Nodes) {
		for i, input := range node.Inputs {
			if (node.Op.Window && i == 0) || (len(node.Outputs) > 0 && ahead[node.Outputs[0]] && keepsChannels(node, input)) {
				ahead[input], images[input] = true, true
			}
		}
	}
	return images
}

type search struct {
	consumers map[*graph.Value][]*graph.Node
	seen      map[*graph.Value]bool
	found     []featureAxis
}

// follow visits a value whose last axis has the features, from offset on.
func (s *search) follow(value *graph.Value, offset int) {
	if s.seen[value] {
		return
	}
	s.seen[value] = true
	switch node := value.Node; {
	case node.Op.Name == "variable":
		s.note(value, len(value.Shape)-1, offset)
	case node.Op.Name == "dot" && !graph.ProductOf(node).TransposeB:
		s.note(node.Inputs[1], 1, offset)
	case keepsFeatures(node):
		s.followAll(node, value, offset)
	}
	for _, node := range s.consumers[value] {
		switch {
		case node.Op.Name == "dot" && node.Inputs[0] == value && !graph.ProductOf(node).TransposeB:
			s.note(node.Inputs[1], 0, offset)
		case node.Op.Name == "concat" && node.Attrs.Int("axis") == 1 && len(value.Shape) == 2:
			before := 0
			for _, input := range node.Inputs[:slices.Index(node.Inputs, value)] {
				before += input.Shape[1]
			}
			joined := search{consumers: s.consumers, seen: map[*graph.Value]bool{}}
			joined.follow(node.Outputs[0], before+offset)
			s.found = append(s.found, joined.found...)
		case keepsFeatures(node):
			s.followAll(node, value, offset)
		}
	}
}

func keepsFeatures(node *graph.Node) bool {
	return node.Op.Elementwise || node.Op.KeepsElements || node.Op.Name == "broadcast_to" || node.Op.Name == "all_reduce"
}

// followAll visits those of a node's operands that are as wide as value.
func (s *search) followAll(node *graph.Node, value *graph.Value, offset int) {
	width := value.Shape[len(value.Shape)-1]
	for _, other := range slices.Concat(node.Inputs, node.Outputs) {
		if rank := len(other.Shape); (rank == 1 || rank == 2) && other.Shape[rank-1] == width {
			s.follow(other, offset)
		}
	}
}

// note records value if it is a variable, in any dtype.
func (s *search) note(value *graph.Value, axis, offset int) {
	for value.Node.Op.Name == "cast" {
		value = value.Node.Inputs[0]
	}
	if value.Node.Op.Name == "variable" {
		s.found = append(s.found, featureAxis{variable: value.Node.Attrs.Variable().Name, axis: axis, offset: offset})
	}
}

// reorder leaves alone a tensor of the wrong shape, for loading to refuse.
func (w Weights) reorder(f featureAxis, image tensor.Shape) {
	t, features := w.Tensors[f.variable], image.Size()
	if t == nil || f.axis >= len(t.Shape) || f.offset+features > t.Shape[f.axis] {
		return
	}
	channels := image[len(image)-1]
	pixels := features / channels
	entry := t.Shape[f.axis+1:].Size() * t.DType.Size()
	before := make([]byte, features*entry)
	for line := range slices.Chunk(t.Data, t.Shape[f.axis]*entry) {
		line = line[f.offset*entry:]
		copy(before, line)
		for feature := range features {
			pixel, channel := feature/channels, feature%channels
			copy(line[feature*entry:][:entry], before[(channel*pixels+pixel)*entry:])
		}
	}
}
