// Package hlo writes part of a graph as a StableHLO program, with the reference device's semantics.
package hlo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/devices/pjrt/internal/attention"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Part is what one program computes. Empty tensors never enter or leave it, so Results and Updates hold none.
type Part struct {
	// Nodes are in execution order, and have no sources among them. Neither they nor their bodies have work for the host.
	Nodes   []*graph.Node
	Results []*graph.Value
	// Updates take over the buffers of their variables, each of which appears once.
	Updates []graph.Update
	// Replicas is how many devices run the program together.
	Replicas int
	Hardware Hardware
}

// Hardware chooses between forms of an op that give the same results.
type Hardware struct {
	// OrdersSums asks for scatters whose indices do not repeat, which a GPU needs to be both deterministic and fast.
	OrdersSums bool
	// WidensFloat16 says that a convolution with a float16 result sums in float32, which XLA's CPU library does not.
	WidensFloat16 bool
}

// Program is a lowered Part. It returns the updates, then the results, and then, if it has checks,
// an int64 vector with each one's first index out of range, or graph.Padding.
type Program struct {
	Text       string
	Parameters []Parameter
	Checks     []Check
}

// Parameter is a variable, or else a value from outside the part.
type Parameter struct {
	Variable *graph.Variable
	Value    *graph.Value
}

// Check says that a node's indices must be below Limit.
type Check struct {
	Node    *graph.Node
	Limit   int
	indices *graph.Value
}

type lowering struct {
	*writer
	Program
	replicas     int
	values       map[*graph.Value]value
	variables    map[*graph.Variable]value
	declarations []string
	strays       []value
}

// Lower writes the program of a part.
func Lower(part Part) (Program, error) {
	w := &writer{Hardware: part.Hardware}
	l := &lowering{writer: w, replicas: part.Replicas, values: map[*graph.Value]value{}, variables: map[*graph.Variable]value{}}
	var returned []*graph.Value
	for i, update := range part.Updates {
		v := update.Variable
		l.variables[v] = l.parameter(Parameter{Variable: v}, v.Type, fmt.Sprintf(" {tf.aliasing_output = %d : i32}", i))
		returned = append(returned, update.Value)
	}
	var scope string
	for _, n := range part.Nodes {
		if n.Origin.Scope != scope && n.Origin.Scope != "" {
			scope = n.Origin.Scope
			l.line("// %s", safetext.Line(scope))
		}
		if err := l.lower(n); err != nil {
			return Program{}, n.Failed(err)
		}
	}
	results := l.valuesOf(append(returned, part.Results...))
	if len(l.strays) > 0 {
		results = append(results, l.concat(0, l.strays...))
	}
	l.Text = fmt.Sprintf("module @step attributes {mhlo.num_replicas = %d : i32, mhlo.num_partitions = 1 : i32} {\n"+
		"  func.func @main(%s\n  ) -> (%s) {\n%s    \"func.return\"(%s) : (%[3]s) -> ()\n  }\n}\n",
		l.replicas, strings.Join(l.declarations, ","), join(results, typeOf), l.text.String(), join(results, nameOf))
	return l.Program, nil
}

func isEmpty(v *graph.Value) bool { return v.Shape.Size() == 0 }

func (l *lowering) parameter(p Parameter, t tensor.Type, attrs string) value {
	v := l.fresh(t)
	if p.Variable != nil {
		attrs += fmt.Sprintf(" loc(%q)", strings.Map(plain, p.Variable.Name))
	} else if p.Value.Node.Op.Name == "input" {
		attrs += fmt.Sprintf(" loc(%q)", strings.Map(plain, p.Value.Node.Attrs.Text("name")))
	}
	l.Parameters, l.declarations = append(l.Parameters, p), append(l.declarations, "\n    "+declaration(v)+attrs)
	return v
}

// plain replaces what Go and MLIR escape differently.
func plain(r rune) rune {
	if r < ' ' || r > '~' {
		return '_'
	}
	return r
}

func (l *lowering) valueOf(v *graph.Value) value {
	if known, found := l.values[v]; found {
		return known
	}
	switch variable := v.Node.Attrs.Variable(); {
	case isEmpty(v):
		l.values[v] = value{Type: v.Type} // never an operand, so it needs no name
	case v.Node.Op.Name == "literal":
		l.values[v] = l.literal(v.Node.Attrs.Literal())
	case variable != nil:
		if _, found := l.variables[variable]; !found {
			l.variables[variable] = l.parameter(Parameter{Variable: variable}, v.Type, "")
		}
		return l.variables[variable]
	default:
		l.values[v] = l.parameter(Parameter{Value: v}, v.Type, "")
	}
	return l.values[v]
}

func (l *lowering) valuesOf(values []*graph.Value) []value {
	lowered := make([]value, len(values))
	for i, v := range values {
		lowered[i] = l.valueOf(v)
	}
	return lowered
}

func (l *lowering) lower(n *graph.Node) error {
	if n.Op.Indices != nil {
		l.check(n, n.Indices())
	}
	computes := slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return !isEmpty(v) })
	if n.Op.Source || (!computes && n.Body() == nil) { // a body may have indices to check
		return nil
	}
	results, err := l.resultsOf(n)
	if err != nil {
		return err
	}
	for i, output := range n.Outputs {
		if !isEmpty(output) {
			l.values[output] = l.reshape(l.cast(results[i], output.DType), output.Shape)
		}
	}
	return nil
}

func (l *lowering) check(n *graph.Node, indices *graph.Value) {
	limit := n.Op.Indices.Limit(n)
	if !isEmpty(indices) && !slices.ContainsFunc(l.Checks, func(c Check) bool { return c.indices == indices && c.Limit == limit }) {
		l.Checks, l.strays = append(l.Checks, Check{n, limit, indices}), append(l.strays, l.firstStray(l.valueOf(indices), limit))
	}
}

func (l *lowering) resultsOf(n *graph.Node) ([]value, error) {
	if n.Op.Lower != nil {
		return l.rewrite(n)
	}
	switch in := l.valuesOf(n.Inputs); {
	case n.Op.Collective && l.replicas == 1:
		return in, nil
	case n.Op.Name == "if":
		return l.conditional(n, in)
	case n.Body() != nil:
		return l.loop(n, in)
	case n.Op.Name == "all_reduce":
		return l.allReduce(in, l.replicas), nil
	case n.Op == shard.ReduceScatter:
		return l.reduceScatter(in, l.replicas), nil
	case n.Op.Name == "all_gather":
		return l.allGather(in, l.replicas), nil
	case n.Op == attention.Forward || n.Op == attention.Backward:
		return l.fusedAttention(n, in)
	case n.Op.Name == "merge_rows":
		return l.mergeRows(in[0], in[1], n.Op.Indices.Limit(n)), nil
	default:
		if result, known := l.operate(n, in); known {
			return []value{result}, nil
		}
		return nil, fmt.Errorf("op %s has no form in StableHLO", n.Op.Name)
	}
}

// rewrite lowers the simpler ops that a node stands for.
func (l *lowering) rewrite(n *graph.Node) ([]value, error) {
	var draft graph.Builder
	results := n.Op.Lower(&draft, n.Inputs, n.Attrs)
	if err := draft.Err(); err != nil {
		return nil, err
	}
	for _, simpler := range draft.Nodes() {
		if err := l.lower(simpler); err != nil {
			return nil, err
		}
	}
	return l.valuesOf(results), nil
}
