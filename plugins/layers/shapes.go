package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	const fitting = "An input with fewer axes gets new ones after the batch, and axes of length 1 are repeated to fit."
	anything := []guest.Input{{Name: "x", DType: "any", Shape: []int{2, 3}}}
	several := []guest.Input{{Name: "x"}, {Name: "others", Variadic: true}}
	guest.RegisterLayer("flatten", guest.LayerFunc(flatten), guest.Info{Doc: "Makes each row a vector, in row-major order.", Inputs: anything})
	guest.RegisterLayer("reshape", reshape{}, guest.Info{Doc: "Gives each row another shape, in row-major order.", Inputs: anything})
	guest.RegisterMultiLayer("add", add{}, guest.Info{Doc: "The sum of its inputs. " + fitting, Inputs: several})
	guest.RegisterMultiLayer("multiply", multiply{}, guest.Info{Doc: "The product of its inputs. " + fitting, Inputs: several})
	guest.RegisterMultiLayer("concat", concat{Axis: -1}, guest.Info{Doc: "Joins its inputs along an axis.", Inputs: several})
}

func flatten(x guest.Tensor) guest.Tensor { return x.Reshape(-1, guest.Product(x.Shape()[1:])) }

type reshape struct {
	TargetShape []int `option:"target_shape,required" min:"-1" example:"[3, 2]" doc:"The shape of a row. One dimension may be -1, for what is left."`
}

func (r reshape) Forward(x guest.Tensor) guest.Tensor {
	row, target := x.Shape()[1:], slices.Clone(r.TargetShape)
	if free := slices.Index(target, -1); free >= 0 {
		if target[free] = 1; slices.Contains(target, -1) {
			guest.Fail("target_shape %v has more than one -1; give the other lengths, and leave out the batch axis", r.TargetShape)
		}
		target[free] = guest.Product(row) / max(guest.Product(target), 1)
	}
	if guest.Product(target) != guest.Product(row) {
		guest.Fail("rows of shape %v have %d values, which do not fit target_shape %v", row, guest.Product(row), r.TargetShape)
	}
	return x.Reshape(append([]int{-1}, target...)...)
}

type add struct{}

func (add) Forward(inputs []guest.Tensor) []guest.Tensor {
	return []guest.Tensor{merge(toOneRank(inputs), guest.Tensor.Add)}
}

type multiply struct{}

// Forward takes an input's padding for 1, as Keras does.
func (multiply) Forward(inputs []guest.Tensor) []guest.Tensor {
	factors := toOneRank(inputs)
	for i, x := range factors {
		factors[i] = x.FillMasked(x.Mask(), 1)
	}
	return []guest.Tensor{merge(factors, guest.Tensor.Mul)}
}

// toOneRank gives all inputs as many axes as the one with the most.
func toOneRank(inputs []guest.Tensor) []guest.Tensor {
	widest := slices.MaxFunc(inputs, func(a, b guest.Tensor) int { return a.Rank() - b.Rank() })
	expanded := make([]guest.Tensor, len(inputs))
	for i, x := range inputs {
		expanded[i] = expandAfterBatch(x, widest.Rank())
	}
	return expanded
}

// merge folds inputs with op, and their masks with either.
func merge(inputs []guest.Tensor, op func(x, y guest.Tensor) guest.Tensor) guest.Tensor {
	merged, mergedMask := inputs[0].SplitMask()
	for _, input := range inputs[1:] {
		x, mask := input.SplitMask()
		merged = op(merged, x)
		mergedMask = either(mergedMask, mask)
	}
	if mergedMask.Exists() {
		mergedMask = mergedMask.BroadcastTo(merged.Shape()[:mergedMask.Rank()]...)
	}
	return merged.WithMask(mergedMask)
}

// expandAfterBatch adds axes of length 1 until x has that rank: [batch, channels] becomes [batch, 1, 1, channels].
// Broadcasting alone would add them in front, and line up the batch axis with another one.
func expandAfterBatch(x guest.Tensor, rank int) guest.Tensor {
	if x.Rank() == rank {
		return x
	}
	ones := slices.Repeat([]int{1}, rank-x.Rank())
	return x.Reshape(slices.Concat([]int{-1}, ones, x.Shape()[1:])...)
}

type concat struct {
	Axis int `option:"axis" doc:"The axis to join along, where 0 is the batch."`
}

func (c concat) Forward(inputs []guest.Tensor) []guest.Tensor {
	if c.Axis == 0 || c.Axis == -inputs[0].Rank() {
		guest.Fail("axis %d is the batch, whose rows must stay in step with their labels", c.Axis)
	}
	masks := make([]guest.Tensor, len(inputs))
	for i, x := range inputs {
		inputs[i], masks[i] = x.SplitMask()
	}
	joined := guest.Concat(c.Axis, inputs...)
	return []guest.Tensor{joined.WithMask(joinMasks(inputs, masks, (c.Axis+joined.Rank())%joined.Rank()))}
}

// joinMasks returns the mask of inputs that are joined along axis. Joined positions keep their own, and joined features share one.
func joinMasks(inputs, masks []guest.Tensor, axis int) guest.Tensor {
	rank := 0
	for _, mask := range masks {
		if mask.Exists() {
			rank = max(rank, mask.Rank())
		}
	}
	if axis >= rank {
		var shared guest.Tensor
		for _, mask := range masks {
			shared = either(shared, mask)
		}
		return shared
	}
	parts := make([]guest.Tensor, len(inputs))
	for i, x := range inputs {
		parts[i] = both(guest.Fill(guest.Bool, 1, x.Shape()[:rank]...), masks[i])
	}
	return guest.Concat(axis, parts...)
}
