package architectures

// Rotary embeddings tell attention where a token is. Channels i and i + D/2 of a head form a pair, which is turned by the
// angle position * frequency[i]. The product of a query and a key then depends only on the distance between them.

import (
	"math"

	"github.com/trainhost/trainhost/abi/guest"
)

// rotaryOptions has both spellings: rope_theta and rope_scaling, and the rope_parameters that transformers writes since version 5.
type rotaryOptions struct {
	MaxPositions      int             `option:"max_position_embeddings" min:"1" example:"16" doc:"The length that the model was made for."`
	Theta             float64         `option:"rope_theta" above:"0" doc:"The base of the rotary frequencies."`
	Scaling           *ropeParameters `option:"rope_scaling" doc:"How the frequencies are stretched. It overrides rope_parameters."`
	Parameters        *ropeParameters `option:"rope_parameters" doc:"The same, under its newer name."`
	PartialFactor     float64         `option:"partial_rotary_factor" doc:"Must be 1."`
	OriginalPositions *int            `option:"original_max_position_embeddings" min:"1" doc:"Overrides that of the two records."`
}

type ropeParameters struct {
	Type              *string  `option:"rope_type" doc:"default, linear or llama3."`
	OlderType         *string  `option:"type" doc:"The older name of rope_type."`
	Theta             *float64 `option:"rope_theta" above:"0" doc:"Overrides the outer rope_theta."`
	Factor            *float64 `option:"factor" above:"0" doc:"What frequencies are divided by."`
	LowFactor         *float64 `option:"low_freq_factor" above:"0" doc:"llama3 divides those with fewer turns in the original length."`
	HighFactor        *float64 `option:"high_freq_factor" above:"0" doc:"llama3 keeps those with more turns, and blends the rest."`
	OriginalPositions *int     `option:"original_max_position_embeddings" min:"1" doc:"The original length, for llama3."`
	PartialFactor     *float64 `option:"partial_rotary_factor" doc:"Must be 1."`
}

func newRotaryOptions(maxPositions int) rotaryOptions {
	return rotaryOptions{MaxPositions: maxPositions, Theta: 10000, PartialFactor: 1}
}

// parameters returns the record that counts. An empty one is the same as none.
func (o rotaryOptions) parameters() ropeParameters {
	if scaling := orElse(o.Scaling, ropeParameters{}); scaling != (ropeParameters{}) {
		return scaling
	}
	return orElse(o.Parameters, ropeParameters{})
}

// mostHeadSize bounds the table of frequencies.
const mostHeadSize = 1 << 16

// frequencies returns the D/2 angles by which a step of one position turns the pairs.
func (o rotaryOptions) frequencies(headSize int) []float64 {
	p := o.parameters()
	if partial := orElse(p.PartialFactor, o.PartialFactor); partial != 1 {
		guest.Fail("partial_rotary_factor is %v, but turning only a part of each head is not implemented", partial)
	}
	if headSize%2 != 0 {
		guest.Fail("a head has %d channels, but rotary embeddings need an even number; check the model's config.json", headSize)
	}
	if headSize > mostHeadSize {
		guest.Fail("a head has %d channels, and the limit is %d; check the model's config.json", headSize, mostHeadSize)
	}
	frequencies := make([]float64, headSize/2)
	for i := range frequencies {
		frequencies[i] = o.stretch(p, math.Pow(orElse(p.Theta, o.Theta), -float64(2*i)/float64(headSize)))
	}
	return frequencies
}

// stretch slows a frequency down, for a model whose texts are longer than those that it was first trained on.
func (o rotaryOptions) stretch(p ropeParameters, frequency float64) float64 {
	kind := orElse(p.Type, orElse(p.OlderType, "default"))
	needed := func(name string, value *float64) float64 {
		if value == nil {
			guest.Fail("the rope_type %s needs %s; check the model's config.json", kind, name)
		}
		return *value
	}
	switch kind {
	case "default":
	case "linear":
		frequency /= needed("factor", p.Factor)
	case "llama3":
		factor, low, high := needed("factor", p.Factor), needed("low_freq_factor", p.LowFactor), needed("high_freq_factor", p.HighFactor)
		length := orElse(o.OriginalPositions, orElse(p.OriginalPositions, o.MaxPositions))
		switch turns := frequency * float64(length) / (2 * math.Pi); {
		case turns < low:
			frequency /= factor
		case turns < high:
			kept := (turns - low) / (high - low)
			frequency *= kept + (1-kept)/factor
		}
	default:
		guest.Fail("the rope_type %q is not implemented; default, linear and llama3 are", kind)
	}
	return frequency
}

// rotation holds the cosines and sines [T, D/2] of the angles. All blocks share it.
type rotation struct{ cos, sin guest.Tensor }

func (o rotaryOptions) rotation(positions guest.Tensor, headSize int) rotation {
	frequencies := guest.FromValues(guest.Float32, o.frequencies(headSize), headSize/2)
	angles := wide(positions).Reshape(-1, 1).Mul(frequencies)
	return rotation{angles.Cos(), angles.Sin()}
}

// apply turns each pair (a, b) of x [B, H, T, D] into (a cos - b sin, b cos + a sin), in float32.
func (r rotation) apply(x guest.Tensor) guest.Tensor {
	x = wide(x)
	D := x.Dim(3)
	a, b := x.Slice(3, 0, D/2), x.Slice(3, D/2, D)
	// Mixed precision rounds queries and keys, as in transformers. A GPU's fused attention takes only 16 bits.
	return narrow(guest.Concat(3, a.Mul(r.cos).Sub(b.Mul(r.sin)), b.Mul(r.cos).Add(a.Mul(r.sin))))
}
