package graph_test

import (
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
)

// plainEinsum visits every combination of the indices of an explicit equation without an ellipsis.
func plainEinsum(equation string, shapes []shape, operands [][]float64) (shape, []float64) {
	left, output, _ := strings.Cut(equation, "->")
	terms := strings.Split(left, ",")
	lengths, at := map[rune]int{}, map[rune]int{}
	var letters []rune
	for i, term := range terms {
		for axis, letter := range term {
			if lengths[letter] == 0 {
				letters = append(letters, letter)
			}
			lengths[letter] = max(lengths[letter], shapes[i][axis])
		}
	}
	offset := func(term string, dims shape) (offset int) {
		for axis, letter := range term {
			offset = offset*dims[axis] + at[letter]%dims[axis]
		}
		return offset
	}
	var dims shape
	for _, letter := range output {
		dims = append(dims, lengths[letter])
	}
	result := make([]float64, dims.Size())
	var visit func(depth int)
	visit = func(depth int) {
		if depth < len(letters) {
			for i := range lengths[letters[depth]] {
				at[letters[depth]] = i
				visit(depth + 1)
			}
			return
		}
		product := 1.0
		for i, term := range terms {
			product *= operands[i][offset(term, shapes[i])]
		}
		result[offset(output, dims)] += product
	}
	visit(0)
	return dims, result
}

func checkEinsum(t *testing.T, equation, explicit string, shapes ...shape) {
	t.Helper()
	c := graphtest.NewCase(1)
	var operands []*graph.Value
	for _, dims := range shapes {
		operands = append(operands, c.Random(f32, dims...))
	}
	y := einsum(c, equation, operands...)
	dims, want := plainEinsum(explicit, shapes, evaluate(t, c, operands...))
	if !y.Shape.Equal(dims) || !allNear(evaluate(t, c, y)[0], want) {
		t.Errorf("%s of %v gives %v %v, want %v %v", equation, shapes, y.Shape, evaluate(t, c, y)[0], dims, want)
	}
}

func TestEinsumMatchesItsDefinition(t *testing.T) {
	random := graphtest.NewCase(1).Rand
	for range 300 {
		var terms []string
		var shapes []shape
		for range 1 + random.IntN(4) {
			term, dims, broadcast := "", shape{}, random.IntN(12)
			for range random.IntN(5) {
				index := random.IntN(5)
				length := 2 + index%3
				if index == broadcast {
					length = 1
				}
				term += string(rune('a' + index))
				dims = append(dims, length)
			}
			terms = append(terms, term)
			shapes = append(shapes, dims)
		}
		left, output := strings.Join(terms, ","), ""
		for _, index := range random.Perm(5) {
			letter := string(rune('a' + index))
			if strings.Contains(left, letter) && random.IntN(2) == 0 {
				output += letter
			}
		}
		checkEinsum(t, left+"->"+output, left+"->"+output, shapes...)
	}
}

func TestEinsumFillsInWhatAnEquationLeavesOut(t *testing.T) {
	checkEinsum(t, "ij, jk", "ij,jk->ik", shape{2, 3}, shape{3, 4})
	checkEinsum(t, "baZ", "baZ->Zab", shape{2, 3, 4})
	checkEinsum(t, "ii", "ii->", shape{3, 3})
	checkEinsum(t, "...ij,...jk", "abij,bjk->abik", shape{2, 1, 3, 4}, shape{5, 4, 2})
	checkEinsum(t, "i...i->...i", "iabi->abi", shape{3, 2, 4, 3})
	checkEinsum(t, "j...,j -> ...", "j,j->", shape{3}, shape{3})
	checkEinsum(t, "i->i...", "i->i", shape{3})
}

func TestEinsumFormsNoLargeValueThatItCanAvoid(t *testing.T) {
	const side = 1000
	for equation, shapes := range map[string][]shape{
		"ij,jk,k->i":   {{side, side}, {side, side}, {side}},
		"i,j,i,j->":    {{side}, {side}, {side}, {side}},
		"ro,ir,bi->bo": {{4, side}, {side, 4}, {8, side}},
	} {
		c := graphtest.NewCase(1)
		var operands []*graph.Value
		for _, dims := range shapes {
			operands = append(operands, c.Fill(tensor.Type{DType: f32, Shape: dims}, 1))
		}
		first := c.Len()
		einsum(c, equation, operands...)
		for _, n := range c.Nodes()[first:] {
			if n.Outputs[0].Shape.Size() >= side*side {
				t.Errorf("%s makes %v with %s", equation, n.Outputs[0].Shape, n.Op.Name)
			}
		}
	}
}

func TestEinsumExplainsAWrongEquation(t *testing.T) {
	c := graphtest.NewCase(1)
	in := list(c.Random(f32, 2, 3), c.Random(f32, 4, 5))
	for equation, want := range map[string]string{
		"ij->i":        "it has terms for 1 operands, but got 2",
		"ij,jk":        "operand 2, of shape [4, 5]: index 'j' has length 4 here, but 3 in an earlier operand",
		"ii,jk":        "operand 1, of shape [2, 3]: index 'i' is repeated for a diagonal, but on axes of lengths 2 and 3",
		"i,jk":         `operand 1, of shape [2, 3]: it has 2 axes, but its term names 1; give each a letter, or write "..." for several`,
		"ab,cde...":    `operand 2, of shape [4, 5]: it has 2 axes, but its term names 3; give each a letter, or write "..." for several`,
		"...i,...j":    `operand 2, of shape [4, 5]: axis -1 of "..." has length 4 here, but 2 in an earlier operand`,
		"i1,jk":        `operand 1, of shape [2, 3]: '1' is no index; a term has letters and at most one "...", as in "...ij,jk->...ik"`,
		"ij,kl->m":     "the output: index 'm' is in no operand",
		"ij,kl->ii":    "the output: index 'i' appears twice",
		"...j,kl->jkl": `the output: it needs "..." too, since that stands for axes of an operand; to sum over them, give them letters`,
	} {
		_, err := c.Apply(graph.Lookup("einsum"), in, attrs{"equation": equation})
		mustSay(t, err, `einsum(float32[2, 3], float32[4, 5]): equation "`+equation+`": `+want)
	}
}
