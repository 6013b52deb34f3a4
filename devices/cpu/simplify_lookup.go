package cpu

// A batch may look up far more rows than a table has, as with characters or a few categories. A product of those rows
// then repeats itself, so these rules multiply the table instead, and look up the results:
//
//	gather(table, ids) · w     = gather(table · w, ids)
//	gather(table, ids)ᵀ · g    = tableᵀ · (the rows of g, summed by id)
//	(g · wᵀ, summed by id)     = (g, summed by id) · wᵀ
//
// The table gets a first row of zeros, which padding looks up. So whatever is added to the results can be added to the table.

import (
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	// minLookupRepeats is how often each row must be looked up on average.
	minLookupRepeats = 4
	// minLookupWidth is the least width of a table whose product takes longer than copying its results.
	minLookupWidth = 32
)

func simplifyLookup(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value {
	var result *graph.Value
	switch n.Op.Name {
	case "dot":
		result = multiplyTable(b, n, in)
	case "add", "cast":
		result = changeTable(b, n, in)
	case "merge_rows":
		return mergeBeforeProduct(b, n, in)
	}
	if result == nil {
		return nil
	}
	return []*graph.Value{result}
}

// rowSource returns the node that computes the rows of v, which are its vectors along the last axis, and the nodes that have
// since moved them or changed their precision, in order.
func rowSource(v *graph.Value) (source *graph.Node, moves []*graph.Node) {
	for source = v.Node; keepsRowsWhole(source); source = source.Inputs[0].Node {
		moves = append(moves, source)
	}
	slices.Reverse(moves)
	return source, moves
}

func keepsRowsWhole(n *graph.Node) bool {
	if !slices.Contains([]string{"cast", "reshape", "transpose"}, n.Op.Name) {
		return false
	}
	from, to := n.Inputs[0], n.Outputs[0]
	if len(from.Shape) < 2 || len(to.Shape) < 2 || !from.DType.IsFloat() {
		return false
	}
	last := len(to.Shape) - 1
	if n.Op.Name == "transpose" {
		return n.Attrs.Ints("permutation")[last] == last
	}
	return from.Shape[len(from.Shape)-1] == to.Shape[last]
}

func leadingAxes(v *graph.Value) tensor.Shape { return v.Shape[:len(v.Shape)-1] }

// lookup is a value whose rows are those of a table, many times over.
type lookup struct {
	gather *graph.Node
	moves  []*graph.Node
}

func lookupOf(v *graph.Value) (l lookup, ok bool) {
	l.gather, l.moves = rowSource(v)
	if l.gather.Op.Name != "gather" || l.gather.Attrs.Int("axis") != 0 {
		return l, false
	}
	table, ids := l.gather.Inputs[0], l.gather.Inputs[1]
	return l, len(table.Shape) == 2 && repeatsRows(ids, table.Shape[0], table.Shape[1])
}

func repeatsRows(ids *graph.Value, rows, width int) bool {
	return rows > 0 && width >= minLookupWidth && ids.Shape.Size() >= minLookupRepeats*rows
}

// operands returns a table, and a vector without padding that has the place in it of each row of the lookup.
func (l lookup) operands(b *graph.Builder) (table, places *graph.Value) {
	table, ids := l.gather.Inputs[0], l.gather.Inputs[1]
	for _, n := range l.moves {
		switch n.Op.Name {
		case "cast":
			table = b.Cast(table, n.Outputs[0].DType)
		case "reshape":
			ids = b.Reshape(ids, leadingAxes(n.Outputs[0]))
		case "transpose":
			ids = b.Call("transpose", graph.Attrs{"permutation": n.Attrs.Ints("permutation")[:len(ids.Shape)]}, ids)
		}
	}
	ids = b.Reshape(ids, tensor.Shape{ids.Shape.Size()})
	if arePlaces(l.gather.Inputs[1]) {
		return table, ids
	}
	defer func(origin graph.Origin) { b.Origin = origin }(b.Origin)
	b.Origin = l.gather.Origin // which an error names
	return b.Pad(table, 0, 1, 0, 0), placesOf(b, ids, table.Shape[0])
}

// placesOf maps padding to 0, and adds 1 to the other ids. It fails on those that the table's own gather would.
func placesOf(b *graph.Builder, ids *graph.Value, rows int) *graph.Value {
	counting := b.Call("iota", graph.Attrs{"length": rows + 1})
	return b.Op("gather", b.Call("slice", graph.Attrs{"axis": 0, "begin": 1}, counting), ids)
}

func arePlaces(ids *graph.Value) bool {
	sliced := operandOf("gather", ids)
	if sliced == nil {
		return false
	}
	counting := operandOf("slice", sliced)
	return counting != nil && counting.Node.Op.Name == "iota"
}

// sumByPlace returns so many sums of rows, in float32.
func sumByPlace(b *graph.Builder, rows, places *graph.Value, count int) *graph.Value {
	zeros := b.Fill(tensor.Type{DType: tensor.Float32, Shape: rows.Shape.With(0, count)}, 0)
	return b.Scatter("add", zeros, places, b.Cast(rows, tensor.Float32))
}

func multiplyTable(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	l, ok := lookupOf(in[0])
	if !ok || len(in[0].Shape) != 2 || in[0].DType != in[1].DType {
		return nil
	}
	table, places := l.operands(b)
	if !n.Attrs.Bool("transpose_a") {
		return b.Op("gather", b.Call("dot", n.Attrs, table, in[1]), places)
	}
	if n.Attrs.Bool("transpose_b") {
		return nil
	}
	// A row that is not looked up must not count, even if it is infinite.
	ones := b.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{places.Shape[0], 1}}, 1)
	uses := sumByPlace(b, ones, places, table.Shape[0])
	used := b.Mask(b.Op("less", b.Like(uses, 0), uses), b.Cast(table, tensor.Float32))
	return b.Cast(b.Call("dot", n.Attrs, used, sumByPlace(b, in[1], places, table.Shape[0])), in[0].DType)
}

// changeTable applies a cast or a bias to the table that multiplyTable has made.
func changeTable(b *graph.Builder, n *graph.Node, in []*graph.Value) *graph.Value {
	l, ok := lookupOf(in[0])
	out := n.Outputs[0]
	if !ok || !arePlaces(l.gather.Inputs[1]) || (len(in) > 1 && !isBiasOf(in[1], in[0])) {
		return nil
	}
	table, places := l.operands(b)
	operands := []*graph.Value{table}
	for _, bias := range in[1:] {
		operands = append(operands, b.Reshape(bias, table.Shape[1:]))
	}
	return b.Reshape(b.Op("gather", b.Call(n.Op.Name, n.Attrs, operands...), places), out.Shape)
}

func isBiasOf(bias, x *graph.Value) bool {
	width := x.Shape[len(x.Shape)-1]
	return bias.Shape.Size() == width && len(bias.Shape) > 0 && bias.Shape[len(bias.Shape)-1] == width
}

func mergeBeforeProduct(b *graph.Builder, n *graph.Node, in []*graph.Value) []*graph.Value {
	ids, values, rows := in[0], in[1], n.Attrs.Int("rows")
	product, moves := rowSource(values)
	if product.Op.Name != "dot" || len(values.Shape) != 2 || !repeatsRows(ids, rows, values.Shape[1]) {
		return nil
	}
	g, w := product.Inputs[0], product.Inputs[1]
	if len(g.Shape) != 2 || product.Attrs.Bool("transpose_a") {
		return nil
	}
	// The ids go back to the order of the product's rows. In their first dtype, the sums are those of the weight's gradient too.
	original := ids
	if narrow := operandOf("cast", ids); narrow != nil && narrow.DType == tensor.Int32 {
		original = narrow
	}
	for _, move := range slices.Backward(moves) {
		if move.Op.Name == "transpose" {
			permutation := move.Attrs.Ints("permutation")
			back := make([]int, len(permutation)-1)
			for axis := range back {
				back[permutation[axis]] = axis
			}
			original = b.Call("transpose", graph.Attrs{"permutation": back}, b.Reshape(original, leadingAxes(move.Outputs[0])))
		}
	}
	origin := b.Origin
	b.Origin = product.Origin
	sums := sumByPlace(b, g, placesOf(b, b.Reshape(original, ids.Shape), rows), rows+1)
	table := b.Call("dot", product.Attrs, b.Call("slice", graph.Attrs{"axis": 0, "begin": 1}, sums), b.Cast(w, tensor.Float32))
	b.Origin = origin
	nothing := b.Fill(tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{ids.Shape[0], 1}}, 0)
	distinct := b.Call("merge_rows", n.Attrs, ids, nothing)
	return []*graph.Value{distinct, b.Op("gather", b.Cast(table, values.DType), distinct)}
}
