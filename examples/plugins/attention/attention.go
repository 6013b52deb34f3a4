// Package attention has the two layers that a transformer needs besides the stock ones.
package attention

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

var sequence = []guest.Input{{Name: "x", Shape: []int{3, 4}}}

func init() {
	guest.RegisterLayer("attention", attention{Causal: true}, guest.Info{
		Doc:       "Multi-head self-attention, softmax(q k^T / sqrt(key_dim)) v, with learned projections and no biases.",
		Inputs:    sequence,
		Variables: []string{"query", "key", "value", "output"},
	})
	guest.RegisterLayer("position_embedding", positionEmbedding{}, guest.Info{
		Doc:       "Adds a learned vector to each position of a sequence.",
		Inputs:    sequence,
		Variables: []string{"embeddings"},
	})
}

type attention struct {
	Heads  int  `option:"num_heads,required" min:"1" example:"2" doc:"The number of heads."`
	KeyDim *int `option:"key_dim" min:"1" doc:"The width of each head. The default is channels / num_heads, rounded up."`
	Causal bool `option:"causal" doc:"Whether a position sees only itself and those before it."`
}

// Forward maps [batch, length, channels] to the same shape.
func (a attention) Forward(x guest.Tensor) guest.Tensor {
	length, channels := sequenceShape(x)
	width := (channels + a.Heads - 1) / a.Heads
	if a.KeyDim != nil {
		width = *a.KeyDim
	}
	heads := func(name string) guest.Tensor { // [batch, heads, length, width]
		return project(name, x, a.Heads*width).Reshape(-1, length, a.Heads, width).Transpose(0, 2, 1, 3)
	}
	q, k, v := heads("query"), heads("key"), heads("value")

	// Products of queries and keys overflow float16, and are too coarse in bfloat16.
	scores := q.Cast(guest.Float32).Scale(1 / math.Sqrt(float64(width))).MatMulT(k.Cast(guest.Float32)) // [batch, heads, length, length]
	if a.Causal {
		positions := guest.Iota(length)
		scores = guest.Select(positions.LessEqual(positions.Reshape(length, 1)), scores, guest.Scalar(math.Inf(-1)))
	}
	mixed := scores.Softmax(-1).Cast(x.DType()).MatMul(v)
	return project("output", mixed.Transpose(0, 2, 1, 3).Reshape(-1, length, a.Heads*width), channels)
}

func project(name string, x guest.Tensor, units int) guest.Tensor {
	return x.MatMul(guest.Weight(name, guest.GlorotUniform, x.Dim(-1), units).Cast(x.DType()))
}

type positionEmbedding struct {
	MaxLength *int `option:"max_length" min:"1" doc:"The number of positions to keep vectors for. The default is the input's length."`
}

// Forward maps [batch, length, channels] to the same shape.
func (p positionEmbedding) Forward(x guest.Tensor) guest.Tensor {
	length, channels := sequenceShape(x)
	rows := length
	if p.MaxLength != nil {
		rows = *p.MaxLength
	}
	if rows < length {
		guest.Fail("the input has %d positions, but max_length is %d; raise it", length, rows)
	}
	return x.Add(guest.Weight("embeddings", guest.Normal(0, 0.02), rows, channels).Slice(0, 0, length).Cast(x.DType()))
}

func sequenceShape(x guest.Tensor) (length, channels int) {
	if x.Rank() != 3 {
		guest.Fail("the input has shape %v, not [batch, length, channels]; put an embedding or a reshape layer before this one", x.Shape())
	}
	return x.Dim(1), x.Dim(2)
}
