package graph_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

var publicOps = slices.DeleteFunc(graph.Ops(), func(op *graph.Op) bool { return op.Internal })

func TestAnyUseOfAnOpIsRefusedOrSound(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	for i, op := range publicOps {
		accepted := 0
		for range 100 << min(len(op.Attrs)+len(op.Inputs), 7) {
			data := make([]byte, 100)
			_, _ = source.Read(data) // never fails
			if data[0] = byte(i); tryOp(t, data) {
				accepted++
			}
		}
		if accepted < 5 {
			t.Errorf("only %d uses of %s were accepted, too few to test its gradient and kernel", accepted, op.Name)
		}
	}
}

func FuzzApply(f *testing.F) {
	for i := range publicOps {
		f.Add([]byte{byte(i)})
	}
	f.Fuzz(func(t *testing.T, data []byte) { tryOp(t, data) })
}

// choices turns bytes into decisions. Most are ordinary, so that a lone odd one gets past the other checks.
type choices struct{ rest []byte }

func (c *choices) below(n int) int {
	if len(c.rest) == 0 {
		return 0
	}
	choice := int(c.rest[0]) % n
	c.rest = c.rest[1:]
	return choice
}

func (c *choices) rarely() bool { return c.below(12) == 11 }

func oneOf[T any](c *choices, options ...T) T { return options[c.below(len(options))] }

func (c *choices) integer() int {
	if c.rarely() {
		return oneOf(c, -1, -1, -2, -17, 16, 1<<20, 1<<20, 1<<20+1, 1<<31, 1<<39, 1<<40, -1<<40, 1<<40+1, math.MaxInt, math.MinInt)
	}
	return oneOf(c, 1, 1, 1, 1, 1, 2, 2, 0)
}

func (c *choices) integers(length int) []int {
	if c.rarely() {
		length = oneOf(c, 0, 1, 2, 3, 4, 5, 15, 16, 17, 32)
	}
	values := make([]int, length)
	for i := range values {
		values[i] = c.integer()
	}
	return values
}

func (c *choices) attr(attr graph.Attr, rank int) any {
	kind := attr.Kind
	if c.rarely() {
		kind = oneOf(c, graph.KindInt, graph.KindInts, graph.KindFloat, graph.KindFloats, graph.KindString, "nothing")
	}
	if attr.Name == "equation" && !c.rarely() {
		return oneOf(c, "...", "...i->...", "ii...", "...ij,...kj", "i...,...j->j...i", "ij,jk,kl->li", ",", "i.j->->", "é\n")
	}
	switch kind {
	case graph.KindInt:
		return c.integer()
	case graph.KindInts:
		return c.integers(oneOf(c, 1, 2, rank, 2*rank))
	case graph.KindFloat:
		return oneOf(c, 0.5, 0, -1, 1e300, math.NaN(), math.Inf(-1))
	case graph.KindFloats:
		return make([]float64, c.below(3))
	case graph.KindString:
		return oneOf(c, "same", "valid", "same", "", "int64", "float64")
	case graph.KindBool:
		return c.below(2)
	case graph.KindDType:
		return c.below(8)
	}
	return nil
}

// inputs are often alike, as most ops need.
func (c *choices) inputs(op *graph.Op, rank int) (types []tensor.Type) {
	anyDType := func() tensor.DType { return f32 + tensor.DType(c.below(6)) }
	dtype, dims, count := oneOf(c, f32, f32, anyDType()), shape(c.integers(rank)), len(op.Inputs)
	if c.rarely() {
		count = c.below(5)
	}
	for i := range count {
		t := tensor.Type{DType: dtype, Shape: oneOf[shape](c, dims, dims, c.integers(rank), c.integers(1), dims[:max(len(dims)-1, 0)])}
		if op.Indices != nil && op.Indices.Input == i || op.Name == "take_along_axis" && i == 1 {
			t.DType = tensor.Int32
		}
		if i < len(op.Inputs) && op.Inputs[i] == "offset" && !c.rarely() {
			t.Shape = nil
		}
		if c.rarely() {
			t.DType = anyDType()
		}
		if t.Shape.Check() != nil {
			t.Shape = shape{1 << 20, 1 << 19, 2, 0}
		}
		types = append(types, t)
	}
	return types
}

// tryOp applies the op that data describes and reports whether it was accepted.
// If so it must have valid gradients, and must run when its tensors are small.
func tryOp(t *testing.T, data []byte) bool {
	choose := &choices{data}
	op, rank := oneOf(choose, publicOps...), oneOf(choose, 4, 4, 4, 2, 2, 1, 3, 0, 16)
	types, given := choose.inputs(op, rank), attrs{}
	for _, attr := range op.Attrs {
		if required := attr.Default == nil && !attr.Optional; required && !choose.rarely() || choose.below(3) == 2 {
			given[attr.Name] = choose.attr(attr, rank)
		}
	}
	finished := false
	defer func() {
		if !finished {
			t.Logf("in %s of %v with %v", op.Name, types, given)
		}
	}()
	c := graphtest.NewCase(1)
	var inputs []*graph.Value
	for _, input := range types {
		inputs = append(inputs, c.Op("per_replica", c.Fill(input, 1)))
	}
	outputs, err := c.ApplyRandom(op, inputs, given, c.RandomSource)
	must(t, c.Err())
	if err == nil {
		differentiateAndRun(t, c, inputs, outputs)
	} else if strings.Contains(err.Error(), "\n") {
		t.Fatalf("the error is not one line: %v", err)
	}
	finished = true
	return err == nil
}

func differentiateAndRun(t *testing.T, c *graphtest.Case, inputs, outputs []*graph.Value) {
	results := slices.Clone(outputs)
	for _, output := range outputs {
		gradients, err := c.Gradients(output, c.Fill(output.Type, 1), inputs)
		must(t, err)
		for i, gradient := range gradients {
			if gradient == nil {
				continue
			}
			if !gradient.Equal(inputs[i].Type) {
				t.Fatalf("input %d has a gradient of %v", i, gradient.Type)
			}
			results = append(results, gradient)
		}
	}
	g, err := c.Finish(results, nil)
	must(t, err)
	largest := 0
	for _, node := range g.Nodes {
		for _, output := range node.Outputs {
			must(t, output.Shape.Check())
			largest = max(largest, output.Shape.Size())
		}
		if node.Op.Lower != nil {
			node.Op.Lower(&c.Builder, node.Inputs, node.Attrs)
			must(t, c.Err())
		}
	}
	if largest <= 1<<10 {
		it := c.Interpreter()
		it.Start(g)
		err := it.Run(t.Context(), g.Nodes)
		if !errors.As(err, new(*graph.RangeError)) && !errors.As(err, new(*graph.MatrixError)) {
			must(t, err)
		}
	}
}
