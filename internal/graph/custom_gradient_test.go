package graph_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestASecondGradientFollowsACustomRuleThroughTheResultsThatItReads(t *testing.T) {
	c := graphtest.NewCase(1)
	x := c.Random(f32, 5)
	y := c.Op("stop_gradient", c.Op("tanh", x))
	g := c.Placeholder(y.Type)
	results, err := c.CustomGradient(list(x), list(y), list(g), list(c.Mul(g, c.Sub(c.Like(y, 1), c.Mul(y, y)))))
	must(t, err)
	checkOrders(t, 3, c, list(x), c.Curved(results), map[string]bool{})
}

func TestASecondGradientThatReachesAGradientKernelIsAnError(t *testing.T) {
	c := graphtest.NewCase(1)
	c.Origin = graph.Origin{Scope: "layer1", Component: "sort (my.wasm)"}
	x := vector(c, 1)
	y := c.CallHost(nil, x)
	g := c.Placeholder(x.Type)
	y, err := c.CustomGradient(list(x), y, list(g), c.CallHost(nil, x, g)[:1])
	must(t, err)
	_, err = c.Gradients(gradientOfSum(t, c, y[0], x), x, list(x))
	mustSay(t, err, `in "layer1", sort (my.wasm): a second gradient reaches a kernel that computes a gradient, and has none of its own; `+
		"write that gradient with ops, or put stop_gradient on the first gradient")
}
