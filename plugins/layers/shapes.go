package layers

import (
	"slices"

	"github.com/trainhost/trainhost/abi/guest"
)

func init() {
	anything := []guest.Input{{Name: "x", DType: "any", Shape: []int{2, 3}}}
	several := []guest.Input{{Name: "x"}, {Name: "others", Variadic: true}}
	guest.RegisterLayer("flatten", guest.LayerFunc(flatten), guest.Info{Doc: "Makes each row a vector, in row-major order.", Inputs: anything})
	guest.RegisterLayer("reshape", reshape{}, guest.Info{Doc: "Gives each row another shape, in row-major order.", Inputs: anything})
	guest.RegisterMultiLayer("add", add{}, guest.Info{Doc: "The sum of its inputs. Axes of length 1 are repeated to fit.", Inputs: several})
	guest.RegisterMultiLayer("multiply", multiply{}, guest.Info{
		Doc:    "The product of its inputs. An input with fewer axes gets new ones after the batch, and axes of length 1 are repeated to fit.",
		Inputs: several,
	})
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
	sum := inputs[0]
	for _, x := range inputs[1:] {
		if x.Rank() != sum.Rank() { // Broadcasting would line up the batch axis with another one.
			guest.Fail("inputs of shapes %v and %v do not have the same number of axes", sum.Shape(), x.Shape())
		}
		sum = sum.Add(x)
	}
	return []guest.Tensor{sum}
}

type multiply struct{}

func (multiply) Forward(inputs []guest.Tensor) []guest.Tensor {
	product := inputs[0]
	for _, x := range inputs[1:] {
		rank := max(product.Rank(), x.Rank())
		product = expandAfterBatch(product, rank).Mul(expandAfterBatch(x, rank))
	}
	return []guest.Tensor{product}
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
	return []guest.Tensor{guest.Concat(c.Axis, inputs...)}
}
