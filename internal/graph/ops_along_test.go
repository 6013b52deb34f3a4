package graph_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

func TestOpsAlongAnAxisGiveWorkedValues(t *testing.T) {
	c := graphtest.NewCase(1)
	nan, inf := math.NaN(), math.Inf(1)
	odd := vector(c, nan, 0, inf, math.Copysign(0, -1), -inf, nan, 0)
	x := c.Values(f32, shape{2, 3}, 3, 1, 2, 4, 6, 5)
	one := c.Scalar(tensor.Int32, 1)
	masked := c.Values(f32, shape{3, 2}, -inf, -inf, -inf, 1000, 1000, 1000)
	sums := c.Call("logsumexp", attrs{"axes": 1}, masked)
	for name, test := range map[string]struct {
		y    *graph.Value
		want string
	}{
		"argsort":            {c.Op("argsort", odd), "[4 1 3 6 2 0 5]"},
		"argsort descending": {c.Call("argsort", attrs{"descending": true}, odd), "[0 5 2 1 3 6 4]"},
		"sort":               {c.Op("sort", odd), "[-Inf 0 -0 0 +Inf NaN NaN]"},
		"top_k":              {c.Call("top_k", attrs{"k": 2}, x), "[3 2 6 5]"},
		"top_k indices":      {c.Calls("top_k", attrs{"k": 1, "axis": 0}, x)[1], "[1 1 1]"},
		"reverse":            {c.Call("reverse", attrs{"axis": 0}, x), "[4 6 5 3 1 2]"},
		"cumsum":             {c.Op("cumsum", x), "[3 4 6 4 10 15]"},
		"cumsum from behind": {c.Call("cumsum", attrs{"exclusive": true, "reverse": true}, x), "[3 2 0 11 5 0]"},
		"take_along_axis":    {c.Op("take_along_axis", x, c.Values(tensor.Int32, shape{2, 2}, 2, 0, 1, 1)), "[2 3 6 6]"},
		"dynamic_slice":      {c.Call("dynamic_slice", attrs{"axis": 1, "length": 2}, x, one), "[1 2 6 5]"},
		"dynamic_update":     {c.Call("dynamic_update_slice", attrs{"axis": 1}, x, c.Values(f32, shape{2, 1}, 8, 9), one), "[3 8 2 4 9 5]"},
		"logsumexp":          {sums, "[-Inf 1000 1000.69]"},
		"logsumexp gradient": {gradientOfSum(t, c, sums, masked), "[0 0 0 1 0.5 0.5]"},
		"logsumexp of inf":   {c.Op("logsumexp", vector(c, 1, inf)), "[+Inf]"},
		"logsumexp of NaN":   {c.Op("logsumexp", odd), "[NaN]"},
		"logsumexp of none":  {c.Op("logsumexp", c.Random(f32, 0)), "[-Inf]"},
	} {
		if got := fmt.Sprintf("%.6g", evaluate(t, c, test.y)[0]); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
