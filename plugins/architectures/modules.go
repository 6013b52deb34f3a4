// Package architectures holds the stock pretrained models, with the options, formulas, tensor names and layouts of transformers.
//
// Each model has a file that reads from the embeddings to the logits, and the pieces that they share have their own. The comments
// give shapes with these letters:
//
//	B  rows in the batch      C  channels, the model's width      H  heads of queries
//	T  tokens in a row        V  tokens in the vocabulary         G  heads of keys and values, each shared by H/G heads of queries
//	S  keys: T, or in generation all that the cache holds         D  channels in a head
//
// Under mixed precision the products with weights run in 16 bits. The residual stream, the norms and the attention scores stay float32.
package architectures

import (
	"strconv"

	"github.com/trainhost/trainhost/abi/guest"
)

// module is a place in the checkpoint's tree of names, such as model.layers.0.mlp. Its methods are the torch modules that can be there.
type module struct {
	path string
	// isHead marks a part of a classifier's head, which a checkpoint may lack.
	isHead bool
}

func root(name string) module { return module{path: name} }

func head(name string) module { return module{path: name, isHead: true} }

func (m module) at(name string) module { return module{m.path + "." + name, m.isHead} }

func (m module) index(i int) module { return m.at(strconv.Itoa(i)) }

// newWeights is how matrices and embeddings start where no checkpoint has them, as in a new head.
type newWeights struct {
	InitializerRange float64 `option:"initializer_range" min:"0" example:"0.3" doc:"The deviation of the weights that start at random."`
}

func (w newWeights) start() guest.Initializer { return guest.Normal(0, w.InitializerRange) }

// parameter reads the float32 variable of that name.
func (m module) parameter(name string, start guest.Initializer, shape ...int) guest.Tensor {
	spec := guest.VariableSpec{Shape: shape, Initializer: start}
	if m.isHead {
		spec.Collections = []string{guest.HeadCollection}
	}
	return guest.CreateVariable(m.at(name).path, spec).Read()
}

// linear maps [..., in] to [..., out], with a weight of [out, in].
func (w newWeights) linear(m module, x guest.Tensor, out int, hasBias bool) guest.Tensor {
	weight := m.parameter("weight", w.start(), out, x.Dim(-1))
	y := narrow(x).MatMulT(narrow(weight))
	if hasBias {
		y = y.Add(narrow(m.parameter("bias", guest.Zeros, out)))
	}
	return y
}

// table returns the weight [rows, C] of an embedding.
func (w newWeights) table(m module, rows, channels int) guest.Tensor {
	return m.parameter("weight", w.start(), rows, channels)
}

// lookup maps ids [...] to their rows [..., C] of a table. As in torch, the row of padID learns nothing here. A negative padID is none.
func lookup(table, ids guest.Tensor, padID int) guest.Tensor {
	rows := table.Gather(ids)
	if padID < 0 || !guest.Training() {
		return rows
	}
	isPad := ids.Equal(guest.Scalar(float64(padID))).ExpandTo(rows.Rank())
	return guest.Select(isPad, rows.StopGradient(), rows)
}

// checkLength refuses rows of more tokens than a table of positions can serve.
func checkLength(tokens guest.Tokens, limit int) {
	if length := tokens.IDs.Dim(1); length > limit {
		guest.Fail("a row has %d tokens, but the model has positions for only %d; set data.max_length to at most that", length, limit)
	}
}

// layerNorm is weight (x - mean) / sqrt(variance + epsilon) + bias along the last axis, in float32.
func layerNorm(m module, x guest.Tensor, epsilon float64) guest.Tensor {
	x = wide(x)
	mean, variance := x.Moments(-1)
	y := x.Sub(mean).Mul(variance.Shift(epsilon).Rsqrt())
	return y.Mul(m.parameter("weight", guest.Ones, x.Dim(-1))).Add(m.parameter("bias", guest.Zeros, x.Dim(-1)))
}

// rmsNorm is weight x / sqrt(mean(x^2) + epsilon) along the last axis, in float32.
func rmsNorm(m module, x guest.Tensor, epsilon float64) guest.Tensor {
	x = wide(x)
	y := x.Mul(x.Square().MeanKeep(-1).Shift(epsilon).Rsqrt())
	return y.Mul(m.parameter("weight", guest.Ones, x.Dim(-1)))
}

// dropout zeroes each value with probability rate in training, and scales up the rest to keep the mean.
func dropout(x guest.Tensor, rate float64) guest.Tensor {
	if rate == 0 || !guest.Training() {
		return x
	}
	isKept := guest.RandomUniform(x.Shape()...).GreaterEqual(guest.Scalar(rate))
	return guest.Select(isKept, x.Scale(1/(1-rate)), guest.Scalar(0))
}

// narrow casts to the dtype of products, and wide back to float32. Without mixed precision neither does anything.
func narrow(x guest.Tensor) guest.Tensor { return x.Cast(guest.ComputeDType()) }

func wide(x guest.Tensor) guest.Tensor { return x.Cast(guest.Float32) }

// orElse returns an option's value, or fallback if it is unset.
func orElse[T any](option *T, fallback T) T {
	if option == nil {
		return fallback
	}
	return *option
}
