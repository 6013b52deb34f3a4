package strategies

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/graph"
)

// checkAgreement refuses two steps that cannot run side by side.
func (s *Strategy) checkAgreement(a, b *Step) error {
	differ := func(format string, args ...any) error {
		return fmt.Errorf("replicas with %d and %d rows disagree: %s", a.rows, b.rows, fmt.Sprintf(format, args...))
	}
	for _, v := range s.variables {
		if a.requested[v] != b.requested[v] && v.Role != RoleTransient {
			return differ("only one of them creates variable %q; create variables whatever the batch size", v.Name)
		}
	}
	first, second := collectivesOf(a.graph), collectivesOf(b.graph)
	for i := range max(len(first), len(second)) {
		if x, y := describeCollective(first, i), describeCollective(second, i); x != y {
			return differ("collective %d is %s on one and %s on the other; "+
				"every replica must run the same collectives on the same shapes, even with no rows", i+1, x, y)
		}
	}
	firstWrites, secondWrites := mirroredWrites(a.graph), mirroredWrites(b.graph)
	for _, v := range s.variables {
		if firstWrites[v.storage] != secondWrites[v.storage] {
			return differ("they write different values to mirrored variable %q; "+
				"a constant taken from the shard's size is the usual cause, so use global_rows instead", v.Name)
		}
	}
	return nil
}

func collectivesOf(g *graph.Graph) []*graph.Node {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return !n.Op.Collective })
}

func describeCollective(collectives []*graph.Node, i int) string {
	if i >= len(collectives) {
		return "missing"
	}
	n := collectives[i]
	var operands []string
	for _, input := range n.Inputs {
		operands = append(operands, input.String())
	}
	return fmt.Sprintf("%s(%s) in %q", n.Op.Name, strings.Join(operands, ", "), n.Origin.Scope)
}

type digest [sha256.Size]byte

// checkDefinition refuses a starting value or a regularizer that would depend on which shard size is traced first.
func (v *Variable) checkDefinition(spec VariableSpec) error {
	text := fmt.Append(nil, spec.Initializer, spec.L1, spec.L2)
	if spec.InitialValue != nil {
		recipe, err := recipeOf(spec.InitialValue)
		if err != nil {
			return err
		}
		text = fmt.Append(text, digester(recipe, true)(recipe.Outputs[0]))
	}
	definition := digest(sha256.Sum256(text))
	if v.definition != nil && *v.definition != definition {
		return errors.New("its initializer or regularizer changes with the batch size; make it independent of the length of the first axis")
	}
	v.definition = &definition
	return nil
}

// digester returns a function that sums up the computation behind a value of g. Unless
// perReplica is set, it leaves out what only feeds a collective from each replica.
func digester(g *graph.Graph, perReplica bool) func(*graph.Value) digest {
	digests := make([]digest, len(g.Nodes))
	digestOf := func(v *graph.Value) digest { return sha256.Sum256(fmt.Append(digests[v.Node.ID][:], v.Index)) }
	collectives := 0
	for _, n := range g.Nodes {
		text := []byte(n.Op.Name)
		switch {
		case n.Op.Collective:
			collectives++
			text = fmt.Append(text, collectives)
		case len(n.Outputs) > 0 && (perReplica || !n.Outputs[0].PerReplica):
			text = append(text, n.Attrs.Key()...)
			for _, input := range n.Inputs {
				sum := digestOf(input)
				text = append(text, sum[:]...)
			}
		}
		digests[n.ID] = sha256.Sum256(text)
	}
	return digestOf
}

// mirroredWrites returns a digest of the computation behind each mirrored variable's update.
func mirroredWrites(g *graph.Graph) map[*graph.Variable]digest {
	digestOf := digester(g, false)
	writes := map[*graph.Variable]digest{}
	for _, update := range g.Updates {
		if !update.Variable.Local {
			writes[update.Variable] = digestOf(update.Value)
		}
	}
	return writes
}
