// Package devicetest is the suite that every device passes, with the reference device as its oracle.
package devicetest

import (
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

var parts = []struct {
	name string
	test func(*testing.T, devices.Device)
}{
	{"samples", testSamples}, {"random", testRandomGraphs}, {"large", testLargeGraphs},
	{"variables", testVariables}, {"shared_variables", testSharedVariables}, {"storage", testStorage},
	{"replicas", testReplicas}, {"host_call", testHostCall}, {"indices", testIndexErrors},
	{"non_finite", testNonFinite}, {"casts", testCasts}, {"kinks", testKinks}, {"large_mean", testLargeMean},
	{"equal_values", testEqualValues}, {"second_gradients", testSecondGradients},
	{"long_sums", testLongSums}, {"huge_extents", testHugeExtents}, {"cancellation", testCancellation}, {"wrong_feed", testWrongFeed},
	{"sorting", testSorting}, {"offsets", testOffsetErrors}, {"matrices", testMatrices},
	{"loops", testLoops}, {"branches", testBranches}, {"random_bodies", testRandomBodies},
	{"body_replicas", testBodiesOnReplicas}, {"body_errors", testErrorsInBodies}, {"long_loops", testLongLoops},
}

// PartsBut returns the names of the suite's other parts.
func PartsBut(omitted string) (names []string) {
	for _, part := range parts {
		if part.name != omitted {
			names = append(names, part.name)
		}
	}
	return names
}

// Run tests the devices that open returns, a new one for each part of the suite. Naming parts leaves out the others.
func Run(t *testing.T, open func() (devices.Device, error), only ...string) {
	for _, part := range parts {
		t.Run(part.name, func(t *testing.T) {
			if len(only) > 0 && !slices.Contains(only, part.name) {
				t.Skip("not among the parts asked for")
			}
			device, err := open()
			must(t, err)
			defer func() { must(t, device.Close()) }()
			part.test(t, device)
		})
	}
}

func testSamples(t *testing.T, device devices.Device) {
	for _, sample := range graphtest.Samples() {
		for _, dtype := range sample.DTypes {
			t.Run(sample.Name(dtype), func(t *testing.T) {
				c, inputs, outputs := sample.Trace(dtype)
				checkBothWays(t, device, c, inputs, outputs...)
			})
		}
	}
}

// checkBothWays checks outputs alone, which a device may fuse differently, and then with their gradients.
func checkBothWays(t *testing.T, device devices.Device, c *graphtest.Case, sources []*graph.Value, outputs ...*graph.Value) {
	t.Helper()
	check(t, device, c, outputs...)
	gradients, err := c.Backward(outputs, sources)
	must(t, err)
	if len(gradients) > 0 {
		check(t, device, c, append(gradients, outputs...)...)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func finish(t *testing.T, c *graphtest.Case, outputs ...*graph.Value) *graph.Graph {
	t.Helper()
	g, err := c.Finish(outputs, nil)
	must(t, err)
	return g
}

func compile(t *testing.T, device devices.Device, replicas ...*graph.Graph) devices.Executable {
	t.Helper()
	executable, err := device.Compile(devices.Program{Replicas: replicas})
	must(t, err)
	return executable
}

// run returns copies of each replica's outputs, and checks that the feeds were only read.
func run(t *testing.T, executable devices.Executable, feeds ...devices.Feed) [][]*tensor.Tensor {
	t.Helper()
	var fed, before []*tensor.Tensor
	for _, feed := range feeds {
		for _, value := range feed {
			fed, before = append(fed, value), append(before, value.Clone())
		}
	}
	outputs, err := executable.Run(t.Context(), feeds)
	must(t, err)
	sameBits(t, "the feed after a run", fed, before)
	copies := make([][]*tensor.Tensor, len(outputs))
	for replica := range outputs {
		for _, output := range outputs[replica] {
			copies[replica] = append(copies[replica], output.Clone())
		}
	}
	return copies
}

// evaluate runs g twice on one replica, requires the same bits, and returns its outputs.
func evaluate(t *testing.T, device devices.Device, c *graphtest.Case, g *graph.Graph) []*tensor.Tensor {
	t.Helper()
	for v, value := range c.Variables {
		must(t, device.Write(v, []*tensor.Tensor{value}))
	}
	executable := compile(t, device, g)
	outputs := run(t, executable, c.Feed)[0]
	sameBits(t, "a second run", run(t, executable, c.Feed)[0], outputs)
	return outputs
}
