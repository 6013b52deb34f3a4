package graph

// Slope returns the constant c if value is c times the variable plus terms that hold it in no linear way.
// Of a select it follows the branch that changes the variable, as the other stands for a write that does not happen.
func Slope(value *Value, variable *Variable, replicas int) (slope float64, found bool) {
	s := slopes{variable: variable, replicas: float64(replicas), known: map[*Value]term{}}
	result := s.of(value)
	return result.slope, result.found
}

type term struct {
	slope float64
	found bool
}

func (t term) times(factor float64) term { return term{t.slope * factor, t.found} }

func (t term) plus(other term) term { return term{t.slope + other.slope, t.found || other.found} }

type slopes struct {
	variable *Variable
	replicas float64
	known    map[*Value]term
}

func (s slopes) of(value *Value) term {
	result, done := s.known[value]
	if !done {
		result = s.compute(value)
		s.known[value] = result
	}
	return result
}

func (s slopes) compute(value *Value) term {
	in := value.Node.Inputs
	if value.Node.Op.KeepsElements {
		return s.of(in[0])
	}
	switch value.Node.Op.Name {
	case "variable":
		if value.Node.Attrs.Variable() == s.variable {
			return term{slope: 1, found: true}
		}
	case "broadcast_to":
		return s.of(in[0])
	case "select":
		first, second := s.of(in[1]), s.of(in[2])
		if !first.found || (first.slope == 1 && second.found) {
			return second
		}
		return first
	case "all_reduce":
		if firstOnly := in[value.Index]; firstOnly.Node.Op.Name == "select" && firstOnly.Node.Inputs[0].PerReplica {
			return s.of(firstOnly)
		}
		return s.of(in[value.Index]).times(s.replicas)
	case "neg":
		return s.of(in[0]).times(-1)
	case "add":
		return s.of(in[0]).plus(s.of(in[1]))
	case "sub":
		return s.of(in[0]).plus(s.of(in[1]).times(-1))
	case "mul":
		for i := range in {
			if factor, isConstant := Constant(in[i]); isConstant {
				return s.of(in[1-i]).times(factor)
			}
		}
	case "div":
		if divisor, isConstant := Constant(in[1]); isConstant {
			return s.of(in[0]).times(1 / divisor)
		}
	}
	return term{}
}
