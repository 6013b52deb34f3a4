package guest

// Initializer gives a variable its starting value. Random ones depend only on the
// job's seed and the variable's name. The zero Initializer is Zeros.
type Initializer struct {
	name    string
	options Attrs
	value   Tensor
}

// Initializers without options, as in Keras.
var (
	Zeros         = Initializer{}
	Ones          = Initializer{name: "ones"}
	GlorotUniform = Initializer{name: "glorot_uniform"}
	GlorotNormal  = Initializer{name: "glorot_normal"}
	HeUniform     = Initializer{name: "he_uniform"}
	HeNormal      = Initializer{name: "he_normal"}
)

// Constant starts every element at value.
func Constant(value float64) Initializer {
	return Initializer{name: "constant", options: Attrs{"value": value}}
}

// Uniform draws evenly from [low, high).
func Uniform(low, high float64) Initializer {
	return Initializer{name: "uniform", options: Attrs{"minval": low, "maxval": high}}
}

// Normal draws from a normal distribution.
func Normal(mean, stddev float64) Initializer {
	return Initializer{name: "normal", options: Attrs{"mean": mean, "stddev": stddev}}
}

// TruncatedNormal is Normal that draws again beyond two deviations.
func TruncatedNormal(mean, stddev float64) Initializer {
	return Initializer{name: "truncated_normal", options: Attrs{"mean": mean, "stddev": stddev}}
}

// Orthogonal draws a matrix [-1, last axis] whose rows or columns are orthogonal and have the length gain.
func Orthogonal(gain float64) Initializer {
	return Initializer{name: "orthogonal", options: Attrs{"gain": gain}}
}

// From starts as a traced tensor of constants, random numbers and other variables.
// The host evaluates it once, after train.init, so a slot can start as a copy of its weight.
func From(value Tensor) Initializer { return Initializer{value: value} }

func (i Initializer) addTo(spec record) {
	spec.put("initial_value", i.value.handle)
	if i.name != "" {
		spec.put("initializer", i.name)
		spec.put("initializer_options", i.options)
	}
}
