package attention

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/graph"
)

// Every op's interval must hold the result of any elements of its arguments' intervals.
func TestIntervalsHoldTheirResults(t *testing.T) {
	infinity := float32(math.Inf(1))
	numbers := []float32{-infinity, -math.MaxFloat32, -200, -1, -0.5, 0, 1e-30, 0.5, 1, 3, 200, math.MaxFloat32, infinity, unknown.low}
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(from []float32) (x float32, around interval) {
		elements := []float32{from[random.IntN(len(from))], from[random.IntN(len(from))], from[random.IntN(len(from))]}
		return elements[0], intervalOf(elements[:1+random.IntN(len(elements))])
	}
	for _, op := range graph.Ops() {
		instruction, known := fuse.Instruction(op)
		if !known {
			continue
		}
		for range 2000 {
			var args [3]float32
			var bounds [3]interval
			for i := range args {
				args[i], bounds[i] = draw(numbers)
				if instruction == expr.And || instruction == expr.Or || instruction == expr.Not || instruction == expr.Select && i == 0 {
					args[i], bounds[i] = draw([]float32{0, 1})
				}
			}
			result := float32(op.Scalar(float64(args[0]), float64(args[1]), float64(args[2])))
			bound := apply(instruction, op.Scalar, bounds[0], bounds[1], bounds[2])
			if holds := bound.isUnknown() || bound.low <= result && result <= bound.high; !holds {
				t.Fatalf("%s of %v is %v, but of %v it is bounded by %v", op.Name, args, result, bounds, bound)
			}
		}
	}
}
