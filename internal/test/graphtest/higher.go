package graphtest

import "github.com/trainhost/trainhost/internal/graph"

// Curved returns y + y² / 8 for each floating-point y of outputs. The gradient of a Loss of those depends on y,
// so a second gradient reaches the upstream gradient of every rule, also where the op is linear.
func (c *Case) Curved(outputs []*graph.Value) []*graph.Value {
	var curved []*graph.Value
	for _, y := range outputs {
		if y.DType.IsFloat() {
			curved = append(curved, c.Add(y, c.Mul(y, c.Scale(y, 0.125))))
		}
	}
	return curved
}
