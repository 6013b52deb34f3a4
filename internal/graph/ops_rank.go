package graph

import (
	"cmp"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/tensor"
)

func init() {
	define(Op{
		Name: "rank_data", Inputs: names("x"), Attrs: []Attr{lastAxisAttr},
		Doc: "The float32 rank of each element along axis, from 1 for the smallest. Equal elements share the mean of their ranks. " +
			"A NaN is passed over, and has the rank NaN. No gradient.",
		Traits: Traits{AlongAxis: true, Sorts: true, NoGradient: true},
		infer: func(in []*Value, a Attrs) ([]tensor.Type, error) {
			_, err := bindNumberedAxis(in[0], a)
			return []tensor.Type{{DType: tensor.Float32, Shape: in[0].Shape}}, cmp.Or(err, floats.check(in...))
		},
		reference: referenceRanks, Lower: lowerRanks,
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
		first := lineStart(line, length, inner)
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

// lowerRanks finds each element's place in the ascending order and in the descending one. Both keep ties in their order, so
// an element is as far from the start of its ties in one as from their end in the other, and the mean is the middle of them.
func lowerRanks(b *Builder, in []*Value, a Attrs) []*Value {
	x, axis := in[0], a.Int("axis")
	place := func(descending bool) *Value {
		order := b.Call("argsort", Attrs{"axis": axis, "descending": descending}, x)
		return b.Call("argsort", Attrs{"axis": axis}, order)
	}
	lead := b.Cast(b.Sub(place(false), place(true)), tensor.Float32)
	twice := b.Add(b.Add(lead, b.Like(lead, float64(x.Shape[axis]))), b.Like(lead, 1))
	return list(b.Select(b.Op("equal", x, x), b.Scale(twice, 0.5), b.Like(lead, math.NaN())))
}
