package graph

import (
	"errors"
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

// NoiseStep is the distance between the counters of neighbouring noise elements.
const NoiseStep = 0x9e3779b97f4a7c15

// Mix is the SplitMix64 finalizer: a bijection whose outputs look independent.
func Mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// NoiseBase returns the counter of a noise node's first element.
func NoiseBase(key int64, stream int) uint64 { return Mix(uint64(key) + Mix(uint64(stream)+NoiseStep)) }

// Noise returns element i of a noise node: one of 2^24 even steps in [0, 1).
// Being a pure function of its position, it is the same on every device.
func Noise(base uint64, i int) float32 { return float32(Mix(base+uint64(i)*NoiseStep)>>40) / (1 << 24) }

// RandomSource gives the int64 scalar key and a fresh stream number for one draw. An op may draw more than once.
type RandomSource func() (key *Value, stream int)

func init() {
	define(Op{
		Name: "noise", Internal: true, Doc: "Uniform float32 values, as Noise defines them, from an int64 scalar.",
		Inputs: names("key"), Attrs: []Attr{shapeAttr, {Name: "stream", Kind: KindInt}},
		Traits: Traits{Random: true, NoGradient: true, Exact: true},
		infer:  func(_ []*Value, a Attrs) ([]tensor.Type, error) { return one(tensor.Float32, a.Ints("shape")) },
		reference: func(n *Node, in, out [][]float64) error {
			base := NoiseBase(int64(in[0][0]), n.Attrs.Int("stream"))
			for i := range out[0] {
				out[0][i] = float64(Noise(base, i))
			}
			return nil
		},
	})
	defineRandom("random_uniform", "Float32 values drawn evenly from [0, 1), anew for each batch and replica.",
		func(_ *Builder, uniform func() *Value) *Value { return uniform() })
	defineRandom("random_normal", "Float32 values with mean 0 and deviation 1, anew for each batch and replica.",
		func(b *Builder, uniform func() *Value) *Value { // Box-Muller
			u := uniform()
			radius := b.Op("sqrt", b.Scale(b.Op("log", b.Sub(b.Like(u, 1), u)), -2))
			return b.Mul(radius, b.Op("cos", b.Scale(uniform(), 2*math.Pi)))
		})
}

func defineRandom(name, doc string, sample func(b *Builder, uniform func() *Value) *Value) {
	define(Op{Name: name, Doc: doc, Attrs: []Attr{shapeAttr}, Traits: Traits{Random: true}, sample: sample})
}

// draw expands a random op into noise nodes and a formula of them.
func (b *Builder) draw(op *Op, a Attrs, source RandomSource) ([]*Value, error) {
	if source == nil {
		return nil, errors.New("there are no random numbers here")
	}
	shape := tensor.Shape(a.Ints("shape"))
	if err := shape.Check(); err != nil {
		return nil, err
	}
	uniform := func() *Value {
		key, stream := source()
		return b.Call("noise", Attrs{"shape": shape, "stream": stream}, b.keyOfTurn(key))
	}
	return list(op.sample(b, uniform)), nil
}
