package graph

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	define(Op{
		Name: "rank_data", Inputs: names("x"), Attrs: []Attr{{Name: "axis", Kind: KindInt, Default: -1}},
		Doc: "The float32 rank of each element along axis, from 1 for the smallest. Equal elements share the mean of their ranks. " +
			"A NaN is passed over, and has the rank NaN. A metric's result sorts, but a step compares all pairs. No gradient.",
		Traits: Traits{NoGradient: true},
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			_, err := bindAxis(a, len(in[0].Shape))
			return []tensor.Type{{DType: tensor.Float32, Shape: in[0].Shape}}, cmp.Or(err, floats.check(in...))
		},
		reference: referenceRanks, Lower: lowerRanks, checkLowering: checkPairs,
	})
}

// placed is an element, and where it was before the sort.
type placed struct {
	value float64
	at    int
}

func referenceRanks(n *Node, in, out [][]float64) error {
	outer, length, inner := split(n.Inputs[0].Shape, n.Attrs.Int("axis"))
	elements := make([]placed, 0, length)
	for line := range outer * inner {
		first := line/inner*length*inner + line%inner
		elements = elements[:0]
		for i := range length {
			at := first + i*inner
			if math.IsNaN(in[0][at]) {
				out[0][at] = math.NaN()
				continue
			}
			elements = append(elements, placed{in[0][at], at})
		}
		writeRanks(out[0], elements)
	}
	return nil
}

// writeRanks sorts elements, and gives each run of equal ones the mean of its positions.
func writeRanks(ranks []float64, elements []placed) {
	slices.SortFunc(elements, func(a, b placed) int { return cmp.Compare(a.value, b.value) })
	for begin := 0; begin < len(elements); {
		end := begin + 1
		for end < len(elements) && elements[end].value == elements[begin].value {
			end++
		}
		for _, e := range elements[begin:end] {
			ranks[e.at] = float64(begin+1+end) / 2
		}
		begin = end
	}
}

func checkPairs(in []*Value, a Attrs) error {
	outer, length, inner := split(in[0].Shape, a.Int("axis"))
	if err := (tensor.Shape{outer, length, length, inner}).Check(); err != nil {
		return fmt.Errorf("a step compares all pairs along the axis, and their %w; only a metric's result can rank so many", err)
	}
	return nil
}

// lowerRanks counts, for each element, those that are smaller and those that are not larger. Its ties lie between the two counts.
func lowerRanks(b *Builder, in []*Value, a Attrs) []*Value {
	x := b.Cast(in[0], tensor.Float32)
	outer, length, inner := split(x.Shape, a.Int("axis"))
	own := b.Reshape(x, tensor.Shape{outer, length, 1, inner})
	others := b.Reshape(x, tensor.Shape{outer, 1, length, inner})
	count := func(comparison string) *Value {
		holds := b.Cast(b.Op(comparison, others, own), tensor.Float32)
		return b.Reshape(b.Call("sum", Attrs{"axes": 2}, holds), x.Shape)
	}
	below := count("less")
	upTo := count("less_equal")
	ranks := b.Scale(b.Add(b.Add(below, b.Like(x, 1)), upTo), 0.5)
	isNumber := b.Op("not_equal", upTo, b.Like(x, 0)) // only a NaN does not count itself
	return list(b.Select(isNumber, ranks, b.Like(x, math.NaN())))
}
