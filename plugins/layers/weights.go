package layers

// The host reads the keys VARIABLE_initializer and VARIABLE_regularizer of any layer. Where Keras calls such a key
// otherwise, as with recurrent_initializer, or means several variables by it, it is an option of these types.

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

// initializer is an option that names one.
type initializer string

// withFans returns the initializer for a weight through which fanIn values feed fanOut.
func (name initializer) withFans(fanIn, fanOut int) guest.Initializer {
	const truncatedStddev = 0.87962566103423978 // of a unit normal that is cut off at -2 and 2
	glorot := math.Sqrt(2 / float64(max(fanIn+fanOut, 1)))
	he := math.Sqrt(2 / float64(max(fanIn, 1)))
	return choose("initializer", map[initializer]guest.Initializer{
		"zeros":            guest.Zeros,
		"ones":             guest.Ones,
		"orthogonal":       guest.Orthogonal(1),
		"random_uniform":   guest.Uniform(-0.05, 0.05),
		"random_normal":    guest.Normal(0, 0.05),
		"truncated_normal": guest.TruncatedNormal(0, 0.05),
		"glorot_uniform":   guest.Uniform(-math.Sqrt(3)*glorot, math.Sqrt(3)*glorot),
		"glorot_normal":    guest.TruncatedNormal(0, glorot/truncatedStddev),
		"he_uniform":       guest.Uniform(-math.Sqrt(3)*he, math.Sqrt(3)*he),
		"he_normal":        guest.TruncatedNormal(0, he/truncatedStddev),
	}, name)
}

type regularizer struct {
	L1 float64 `option:"l1" min:"0" doc:"The factor on the sum of absolute values."`
	L2 float64 `option:"l2" min:"0" doc:"The factor on the sum of squares."`
}

// weight is guest.Weight with this regularizer.
func (r regularizer) weight(name string, start guest.Initializer, shape ...int) guest.Tensor {
	return guest.CreateVariable(name, guest.VariableSpec{Shape: shape, Initializer: start, L1: r.L1, L2: r.L2}).Read()
}
