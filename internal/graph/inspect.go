package graph

// Resolve looks through the ops that only steer gradients and typing.
func Resolve(v *Value) *Value {
	if v.aliased != nil {
		return v.aliased
	}
	return v
}

// Underlying looks through the ops that change only a value's shape or dtype.
func Underlying(v *Value) *Value {
	for v.Node.Op.KeepsElements {
		v = v.Node.Inputs[0]
	}
	return v
}

// Constant returns the number that fills v, if a short element-wise formula of scalar literals gives it, as in cast(1 - 0.9).
func Constant(v *Value) (number float64, known bool) {
	// A plugin's graph can be deep and share its operands, so the walk has a budget.
	const mostNodes = 32
	budget := mostNodes
	return evaluateConstant(v, &budget)
}

func evaluateConstant(v *Value, budget *int) (number float64, known bool) {
	if *budget == 0 {
		return 0, false
	}
	*budget--
	n := Resolve(v).Node
	switch {
	case n.Op.Name == "literal" && v.Shape.Size() == 1:
		return n.Attrs.Literal().At(0), true
	case n.Op.Elementwise:
		var operands [3]float64
		for i, input := range n.Inputs {
			operands[i], known = evaluateConstant(input, budget)
			if !known {
				return 0, false
			}
		}
		return v.DType.Convert(n.Op.Scalar(operands[0], operands[1], operands[2])), true
	case n.Op.KeepsElements, n.Op.Name == "broadcast_to":
		return evaluateConstant(n.Inputs[0], budget)
	}
	return 0, false
}
