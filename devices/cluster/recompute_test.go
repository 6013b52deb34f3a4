package cluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

// Ranks have their own memory limits, so they may come to different decisions.
func TestRanksMayDifferInWhatTheyRecompute(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Random(tensor.Float32, 64, 4)
	var weights []*graph.Value
	for range 8 {
		up, down := c.Random(tensor.Float32, 4, 32), c.Random(tensor.Float32, 32, 4)
		weights = append(weights, up, down)
		h := c.Op("tanh", c.Op("matmul", x, up))
		x = c.Op("matmul", c.Mul(h, c.Op("all_reduce", c.Op("mean", h))), down)
	}
	gradients, err := c.Backward([]*graph.Value{x}, weights)
	tooltest.Check(t, err)
	g, err := c.Finish(c.Calls("all_reduce", nil, gradients...), nil)
	tooltest.Check(t, err)

	err = errors.Join(onAll(2, time.Minute, func(group *Group) error {
		local, err := cpu.New(cpu.Config{Threads: 1})
		if err != nil {
			return err
		}
		defer local.Close()
		device := group.Spread(local)
		var results [2][]float64
		for i, share := range []float64{0, float64(group.rank)} {
			compiled, err := device.Compile(devices.Program{Replicas: []*graph.Graph{g}, Recompute: share})
			if err != nil {
				return err
			}
			if bytes := compiled.Plan().RecomputedBytes; (bytes > 0) != (share > 0) {
				return fmt.Errorf("a share of %v recomputes %d bytes", share, bytes)
			}
			outputs, err := compiled.Run(t.Context(), []devices.Feed{c.Feed})
			if err != nil {
				return err
			}
			for _, output := range outputs[0] {
				results[i] = append(results[i], output.Float64s()...)
			}
		}
		if !slices.Equal(results[0], results[1]) {
			return fmt.Errorf("rank %d gets other gradients when rank 1 recomputes", group.rank)
		}
		return nil
	})...)
	tooltest.Check(t, err)
}
