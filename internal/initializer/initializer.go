// Package initializer makes the starting values of variables, with the names, defaults and fans of Keras.
package initializer

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Spec names an initializer. Options that it leaves out have their defaults.
type Spec struct {
	Type    string
	Options map[string]float64
}

var defaults = map[string]map[string]float64{
	"zeros":            {},
	"ones":             {},
	"constant":         {"value": 0},
	"random_uniform":   {"minval": -0.05, "maxval": 0.05},
	"uniform":          {"minval": -0.05, "maxval": 0.05},
	"random_normal":    {"mean": 0, "stddev": 0.05},
	"normal":           {"mean": 0, "stddev": 0.05},
	"truncated_normal": {"mean": 0, "stddev": 0.05},
	"glorot_uniform":   {},
	"glorot_normal":    {},
	"he_uniform":       {},
	"he_normal":        {},
	"orthogonal":       {"gain": 1},
}

// truncatedStddev is the deviation of a unit normal that is cut off at -2 and 2.
const truncatedStddev = 0.87962566103423978

// WithDefaults returns s with every option of its type.
func (s Spec) WithDefaults() Spec {
	options := map[string]float64{}
	maps.Copy(options, defaults[s.Type])
	maps.Copy(options, s.Options)
	return Spec{Type: s.Type, Options: options}
}

// Check reports an unknown type or option, or a value that makes no sense.
func (s Spec) Check() error {
	known, ok := defaults[s.Type]
	if !ok {
		return fmt.Errorf("unknown initializer %q%s", s.Type, suggest.Hint(s.Type, slices.Collect(maps.Keys(defaults))))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Options)) {
		if _, ok := known[name]; !ok {
			return fmt.Errorf("initializer %s has no option %q%s", s.Type, name, suggest.Hint(name, slices.Collect(maps.Keys(known))))
		}
		if value := s.Options[name]; math.IsNaN(value) || (math.IsInf(value, 0) && s.Type != "constant") {
			return fmt.Errorf("initializer %s: %s must be finite, not %v", s.Type, name, value)
		}
	}
	options := s.WithDefaults().Options
	if options["minval"] > options["maxval"] {
		return fmt.Errorf("initializer %s: minval %v is above maxval %v", s.Type, options["minval"], options["maxval"])
	}
	if options["stddev"] < 0 {
		return fmt.Errorf("initializer %s: stddev must be at least 0, not %v", s.Type, options["stddev"])
	}
	return nil
}

// Generate returns the starting value of the variable called name. Its random numbers depend only
// on seed and name, so adding a layer or a replica leaves the other variables as they were.
func Generate(spec Spec, typ tensor.Type, seed int64, name string) (*tensor.Tensor, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	if err := typ.Shape.Check(); err != nil {
		return nil, err
	}
	options := spec.WithDefaults().Options
	switch spec.Type {
	case "zeros", "constant":
		return constant(typ, options["value"])
	case "ones":
		return constant(typ, 1)
	}
	if !typ.DType.IsFloat() {
		return nil, fmt.Errorf("initializer %s needs a float variable, not %v; use zeros, ones or constant", spec.Type, typ.DType)
	}
	result := tensor.New(tensor.Float32, typ.Shape)
	values, source := tensor.View[float32](result.Data), stream(seed, name)
	in, out := fans(typ.Shape)
	switch spec.Type {
	case "uniform", "random_uniform":
		uniform(values, source, options["minval"], options["maxval"])
	case "normal", "random_normal":
		normal(values, source, options["mean"], options["stddev"], math.Inf(1))
	case "truncated_normal":
		normal(values, source, options["mean"], options["stddev"], 2)
	case "glorot_uniform":
		uniform(values, source, -math.Sqrt(6/(in+out)), math.Sqrt(6/(in+out)))
	case "he_uniform":
		uniform(values, source, -math.Sqrt(6/in), math.Sqrt(6/in))
	case "glorot_normal":
		normal(values, source, 0, math.Sqrt(2/(in+out))/truncatedStddev, 2)
	case "he_normal":
		normal(values, source, 0, math.Sqrt(2/in)/truncatedStddev, 2)
	case "orthogonal":
		orthogonal(values, source, typ.Shape, options["gain"])
	}
	if typ.DType != tensor.Float32 {
		result = result.Cast(typ.DType)
	}
	return result, nil
}

func constant(typ tensor.Type, value float64) (*tensor.Tensor, error) {
	if !typ.DType.IsFloat() && typ.DType.Convert(value) != value {
		return nil, fmt.Errorf("initializer constant: a variable of type %v cannot hold %v", typ.DType, value)
	}
	result := tensor.New(typ.DType, typ.Shape)
	if value != 0 && len(result.Data) > 0 {
		result.Set(0, value)
		for done := typ.DType.Size(); done < len(result.Data); done *= 2 {
			copy(result.Data[done:], result.Data[:done])
		}
	}
	return result, nil
}

// fans returns how many inputs feed an output and the reverse, for a kernel [window..., in, out].
func fans(shape tensor.Shape) (in, out float64) {
	rank := len(shape)
	if rank < 2 {
		size := float64(max(shape.Size(), 1))
		return size, size
	}
	window := shape[:rank-2].Size()
	return float64(max(window*shape[rank-2], 1)), float64(max(window*shape[rank-1], 1))
}

func stream(seed int64, name string) *rand.PCG {
	sum := sha256.Sum256(append(binary.LittleEndian.AppendUint64(nil, uint64(seed)), name...))
	return rand.NewPCG(binary.LittleEndian.Uint64(sum[:8]), binary.LittleEndian.Uint64(sum[8:]))
}

// The conversions around the products below forbid a fused multiply-add, so every architecture rounds alike.

func uniform(values []float32, source *rand.PCG, low, high float64) {
	step := (high - low) / (1 << 24)
	for i := range values {
		values[i] = float32(low + float64(step*float64(int32(source.Uint64()>>40))))
	}
}

// normal draws again whenever a value is more than cutoff deviations from the mean.
func normal(values []float32, source *rand.PCG, mean, stddev, cutoff float64) {
	random := rand.New(source)
	for i := 0; i < len(values); {
		z := random.NormFloat64()
		values[i] = float32(mean + float64(stddev*z))
		if math.Abs(z) <= cutoff {
			i++
		}
	}
}
