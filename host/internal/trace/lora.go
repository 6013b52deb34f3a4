package trace

// LoRA (Hu et al., 2021) hooks the product. Where a plugin multiplies x by an adapted weight W, in any spelling, the result gains
// (alpha / rank) (x A') B'. So the sum of W and its adapter is never formed, and W needs no gradient.

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// LoraCollection holds the variables of all adapters.
const LoraCollection = "lora"

// Lora says which weights of an architecture have adapters. All its variables but those of its head are frozen.
type Lora struct {
	job.Lora
	// Adapters is keyed by the names of the weights.
	Adapters map[string]Adapter
}

// Adapter is the two factors of a weight's change, named and laid out as in PEFT: A is [rank, inputs], and B is [outputs, rank].
type Adapter struct {
	// Module is the weight's name without ".weight".
	Module string
	// InputAxis is the weight's axis that products contract. The change is B A if that is 1, and its transpose if it is 0.
	InputAxis int
}

// ModuleOf returns the name that PEFT's targets know a weight by.
func ModuleOf(weight string) string { return strings.TrimSuffix(weight, ".weight") }

// A returns the name of the first factor's variable.
func (a Adapter) A() string { return a.Module + ".lora_A.weight" }

// B returns the name of the second factor's variable.
func (a Adapter) B() string { return a.Module + ".lora_B.weight" }

// Scale multiplies the product of the factors.
func (l *Lora) Scale() float64 { return l.Alpha / float64(l.Rank) }

// isFrozenByLora reports whether a variable that the call creates keeps its pretrained value.
func (c *call) isFrozenByLora(spec strategies.VariableSpec) bool {
	return c.tracer.session.Lora != nil && c.root.Component.Kind == abi.KindArchitecture &&
		!slices.Contains(spec.Collections, abi.HeadCollection)
}

// weightView is a matrix that is a variable's read, perhaps cast or transposed.
type weightView struct {
	variable   *strategies.Variable
	transposed bool
}

// noteViews follows the reads of matrices through the newest nodes.
func (t *Tracer) noteViews() {
	for _, n := range t.Nodes()[t.viewed:] {
		if len(n.Inputs) == 0 {
			continue
		}
		view, ok := t.views[n.Inputs[0]]
		switch {
		case !ok:
		case n.Op.Name == "transpose":
			view.transposed = view.transposed != (n.Attrs.Ints("permutation")[0] == 1)
			t.views[n.Outputs[0]] = view
		case n.Op.Name == "gate" || (n.Op.KeepsElements && n.Op.Name != "stop_gradient" && n.Outputs[0].Shape.Equal(n.Inputs[0].Shape)):
			t.views[n.Outputs[0]] = view
		}
	}
	t.viewed = t.Len()
}

// weightOperand finds the operand of a dot node that is a weight, and the variable's axis that the node contracts.
func (t *Tracer) weightOperand(n *graph.Node) (v *strategies.Variable, operand, axis int) {
	p := graph.ProductOf(n)
	for operand, contractsRows := range slices.Backward([]bool{p.TransposeA, !p.TransposeB}) {
		if view, ok := t.views[n.Inputs[operand]]; ok {
			if contractsRows != view.transposed {
				return view.variable, operand, 0
			}
			return view.variable, operand, 1
		}
	}
	return nil, 0, 0
}

// adapting has the products that are made until restore is called gain their adapters' terms. Only a plugin's own ops
// may: the products of gradients already follow from those terms.
func (c *call) adapting() (restore func()) {
	t := c.tracer
	if t.session.Lora != nil {
		t.AfterProduct = c.adapt
	}
	return func() { t.AfterProduct = nil }
}

func (c *call) adapt(product *graph.Value) (*graph.Value, error) {
	t, n := c.tracer, product.Node
	t.noteViews()
	weight, operand, axis := t.weightOperand(n)
	if weight == nil {
		return product, nil
	}
	adapter, ok := t.session.Lora.Adapters[weight.Name]
	if !ok {
		return product, nil
	}
	t.AfterProduct = nil
	defer c.adapting()
	a, b, err := c.readFactors(weight, adapter, product.DType)
	if err != nil {
		return nil, err
	}
	x, err := c.loraDropout(n.Inputs[1-operand])
	if err != nil {
		return nil, err
	}
	// A plugin may also multiply by the weight the other way round.
	first, second, isForward := a, b, axis == adapter.InputAxis
	if !isForward {
		first, second = b, a
	}
	dot := func(left *graph.Value, transposeLeft bool, right *graph.Value, transposeRight bool) *graph.Value {
		return t.Call("dot", graph.Attrs{"transpose_a": transposeLeft, "transpose_b": transposeRight}, left, right)
	}
	p, scale := graph.ProductOf(n), t.session.Lora.Scale()
	if operand == 0 {
		narrow := t.Scale(dot(first, !isForward, x, p.TransposeB), scale)
		return t.Add(product, dot(second, !isForward, narrow, false)), nil
	}
	narrow := t.Scale(dot(x, p.TransposeA, first, isForward), scale)
	return t.Add(product, dot(narrow, false, second, isForward)), nil
}

// readFactors creates them as PEFT does, so that the adapter starts as no change.
func (c *call) readFactors(weight *strategies.Variable, adapter Adapter, dtype tensor.DType) (a, b *graph.Value, err error) {
	read := func(name string, shape tensor.Shape, start initializer.Spec) (*graph.Value, error) {
		v, err := c.pass.CreateVariable(strategies.VariableSpec{
			Type: tensor.Type{DType: tensor.Float32, Shape: shape}, Name: name, Role: strategies.RoleModel, Initializer: start,
			Trainable: true, Collections: []string{LoraCollection},
		})
		if err != nil {
			return nil, err
		}
		value, err := c.pass.Read(v)
		if err != nil {
			return nil, err
		}
		return c.tracer.Cast(c.gated(&tensorRef{}, value), dtype), nil
	}
	rank, inputs, outputs := c.tracer.session.Lora.Rank, weight.Shape[adapter.InputAxis], weight.Shape[1-adapter.InputAxis]
	bound := 1 / math.Sqrt(float64(max(inputs, 1)))
	uniform := initializer.Spec{Type: "random_uniform", Options: map[string]float64{"minval": -bound, "maxval": bound}}
	a, err = read(adapter.A(), tensor.Shape{rank, inputs}, uniform)
	if err != nil {
		return nil, nil, err
	}
	b, err = read(adapter.B(), tensor.Shape{outputs, rank}, initializer.Spec{Type: "zeros"})
	return a, b, err
}

func (c *call) loraDropout(x *graph.Value) (*graph.Value, error) {
	t, rate := c.tracer, c.tracer.session.Lora.Dropout
	if rate == 0 || !c.pass.mode.Training {
		return x, nil
	}
	noise, err := t.ApplyRandom(graph.Lookup("random_uniform"), nil, graph.Attrs{"shape": x.Shape}, c.pass.Draw)
	if err != nil {
		return nil, fmt.Errorf("the adapter's dropout: %w", err)
	}
	isKept := t.Op("greater_equal", noise[0], t.Like(noise[0], rate))
	return t.Mask(isKept, t.Scale(x, 1/(1-rate))), nil
}

// WeightUse is what a trace does with a matrix that it has read.
type WeightUse struct {
	Variable *strategies.Variable
	// InputAxis is the axis that its first product contracts.
	InputAxis int
	// Other names an op that takes it and is no product, or is empty.
	Other string
}

// MultipliedWeights lists the matrices that a trace under Lora has multiplied by, in the order of their first products.
func (t *Tracer) MultipliedWeights() []WeightUse {
	t.noteViews()
	var uses []WeightUse
	others, isListed := map[*strategies.Variable]string{}, map[*strategies.Variable]bool{}
	for _, n := range t.Nodes() {
		if n.Body() != nil { // its nodes are among the trace's too
			continue
		}
		multiplied := -1
		if n.Op.Name == "dot" {
			if v, operand, axis := t.weightOperand(n); v != nil {
				multiplied = operand
				if !isListed[v] {
					uses = append(uses, WeightUse{Variable: v, InputAxis: axis})
				}
				isListed[v] = true
			}
		}
		for i, input := range n.Inputs {
			view, isWeight := t.views[input]
			isView := len(n.Outputs) > 0 && t.views[n.Outputs[0]].variable != nil
			if isWeight && i != multiplied && !isView {
				others[view.variable] = n.Op.Name
			}
		}
	}
	for i := range uses {
		uses[i].Other = others[uses[i].Variable]
	}
	return uses
}
