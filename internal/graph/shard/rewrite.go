package shard

// A holder's graph has a group's nodes on its shares. Under a split layout those are vectors, whatever the shapes were.
//
// Each exchange makes all holders meet, so there must be few. A value that leaves its group joins a queue, and the nodes that need
// it are put off. The whole queue travels at once, when per-replica work or the graph's end needs any of it.

import (
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// holder adds the nodes that differ between ranks and replicas.
type holder interface {
	// holds reports whether it has any part of a group.
	holds(l Layout) bool
	// length counts the elements of its share under a split layout, and slice takes them from a vector of all.
	length(l Layout) int
	slice(elements *graph.Value, l Layout) *graph.Value
	// firstRow returns the int64 number of its first row, in a table with that many elements in each.
	firstRow(l Layout, row int) *graph.Value
	// fillPadding sets the elements of a share that lie beyond the tensor's end.
	fillPadding(share *graph.Value, l Layout, x float64) *graph.Value

	reduceScatter(operands []*graph.Value, layouts []Layout) []*graph.Value
	gather(shares []*graph.Value, layouts []Layout, types []tensor.Type) []*graph.Value
	// once makes a term count once for the holder in a sum over all replicas.
	once(term *graph.Value) *graph.Value
}

// identities holds what each reduction gives for no elements.
var identities = map[string]float64{"sum": 0, "max": math.Inf(-1), "min": math.Inf(1)}

// transfer is a value on its way to all holders.
type transfer struct {
	value, share *graph.Value
	layout       Layout
	// combine, if set, is the reduction that makes the value of one number from each holder.
	combine *graph.Op
}

type rewriter struct {
	graph.Builder
	*analysis
	plan   *Plan
	holder holder
	// layouts has the values that are computed in shares.
	layouts map[*graph.Value]Layout
	isUsed  map[*graph.Value]bool
	// wholes and shares hold the copies so far.
	wholes, shares map[*graph.Value]*graph.Value

	// The shares of gathers are joined, and those of sums added up.
	gathers, sums []transfer
	postponed     []*graph.Node
}

// Rewrite returns what this process's holders compute of a graph. That is g itself if it does not use the sharded state.
func (p *Plan) Rewrite(g *graph.Graph) (*graph.Graph, error) {
	a := analyze(g, func(v *graph.Variable) bool { return p.shares[v] != nil }, p.mustSplit)
	if len(a.groups) == 0 {
		return g, nil
	}
	r := &rewriter{
		analysis: a, plan: p, layouts: map[*graph.Value]Layout{}, isUsed: map[*graph.Value]bool{},
		wholes: map[*graph.Value]*graph.Value{}, shares: map[*graph.Value]*graph.Value{},
	}
	r.holder = p.holders.in(&r.Builder)
	for _, group := range a.groups {
		r.place(group)
	}
	for _, n := range g.Nodes {
		r.markUsed(n.Inputs)
	}
	r.markUsed(g.Results())

	for _, n := range g.Nodes {
		if isPinned(n) && !r.isReady(n) {
			r.catchUp()
		}
		r.addOrPostpone(n)
	}
	r.catchUp()
	if err := r.Err(); err != nil {
		return nil, err
	}
	return r.Finish(r.wholesOf(g.Outputs), r.updates())
}

func (r *rewriter) markUsed(values []*graph.Value) {
	for _, v := range values {
		r.isUsed[v] = true
	}
}

// place gives a group the layout of its state. In another graph than the planned one that may not suit it: then it gathers its state.
func (r *rewriter) place(g *group) {
	layout := r.plan.shares[g.state[0]].Layout
	suits := !slices.ContainsFunc(g.state, func(v *graph.Variable) bool { return !r.plan.shares[v].equal(layout) })
	if layout.IsSplit() {
		how, splits := g.splitting()
		suits = suits && splits && !slices.ContainsFunc(layout.Bounds, func(bound int) bool { return bound%how.row != 0 })
	}
	for _, v := range g.values {
		if state := r.stateOf(v.Node); state != nil {
			r.layouts[v] = r.plan.shares[state].Layout
		} else if suits {
			r.layouts[v] = layout
		}
	}
	if !suits {
		r.markWhole(g.values...)
	}
}

// isShared reports whether a value's users take it in shares.
func (r *rewriter) isShared(v *graph.Value) bool {
	_, isPlaced := r.layouts[v]
	return isPlaced && !r.whole[v]
}

func (r *rewriter) isReady(n *graph.Node) bool {
	return !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool {
		if r.isShared(v) {
			return r.shares[v] == nil
		}
		return r.wholes[v] == nil
	})
}

func (r *rewriter) wholesOf(values []*graph.Value) []*graph.Value {
	wholes := make([]*graph.Value, len(values))
	for i, v := range values {
		wholes[i] = r.wholes[v]
	}
	return wholes
}

// shareOf returns the holder's share of v, broadcast to a shape. Under a split layout, a scalar stays one.
func (r *rewriter) shareOf(v *graph.Value, shape tensor.Shape, l Layout) *graph.Value {
	switch {
	case r.isShared(v):
		return r.shares[v]
	case !l.IsSplit():
		return r.wholes[v]
	case isScalar(v):
		return r.Reshape(r.wholes[v], nil)
	}
	whole := r.wholes[v]
	if whole.Shape.Size() < shape.Size() {
		whole = r.BroadcastTo(whole, shape)
	}
	return r.holder.slice(r.Reshape(whole, tensor.Shape{shape.Size()}), l)
}

func (r *rewriter) updates() (updates []graph.Update) {
	for _, update := range r.graph.Updates {
		switch share := r.plan.shares[update.Variable]; {
		case share == nil:
			updates = append(updates, graph.Update{Variable: update.Variable, Value: r.wholes[update.Value]})
		case share.Storage != nil:
			updates = append(updates, graph.Update{Variable: share.Storage, Value: r.shareOf(update.Value, update.Value.Shape, share.Layout)})
		}
	}
	return updates
}

func (r *rewriter) addOrPostpone(n *graph.Node) {
	if !r.isReady(n) {
		r.postponed = append(r.postponed, n)
		return
	}
	r.Origin = n.Origin
	isPlaced := func(v *graph.Value) bool {
		_, found := r.layouts[v]
		return found
	}
	switch {
	case !slices.ContainsFunc(n.Outputs, isPlaced):
		for i, copied := range r.Clone(n, r.wholesOf(n.Inputs)) {
			r.wholes[n.Outputs[i]] = copied
		}
	case n.Op.Collective:
		r.addSums(n)
	default:
		r.addToGroup(n, r.layouts[n.Outputs[0]])
	}
}

// addSums divides an all_reduce into the sums that every holder needs, and those that only a group does.
func (r *rewriter) addSums(n *graph.Node) {
	var whole, wholeTerms, shared, sharedTerms []*graph.Value
	var layouts []Layout
	for i, sum := range n.Outputs {
		term := r.wholes[n.Inputs[i]]
		if !r.isShared(sum) {
			whole = append(whole, sum)
			wholeTerms = append(wholeTerms, term)
			continue
		}
		shared = append(shared, sum)
		sharedTerms = append(sharedTerms, term)
		layouts = append(layouts, r.layouts[sum])
	}
	// The large sums start first, since a collective waits for all the operands of the one before it.
	for i, share := range r.holder.reduceScatter(sharedTerms, layouts) {
		r.shares[shared[i]] = share
	}
	if len(whole) > 0 {
		for i, sum := range r.Calls("all_reduce", nil, wholeTerms...)[:len(whole)] {
			r.wholes[whole[i]] = sum
		}
	}
}

func (r *rewriter) addToGroup(n *graph.Node, l Layout) {
	switch {
	case l.IsSplit() && n.Op.Reduction:
		r.addReduction(n, l)
		return
	case l.IsSplit() && readsRows(n):
		r.addRowRead(n, l)
		return
	}
	for i, share := range r.sharesOfResults(n, l) {
		v := n.Outputs[i]
		r.shares[v] = share
		if r.whole[v] && r.isUsed[v] {
			r.gathers = append(r.gathers, transfer{value: v, share: share, layout: l})
		}
	}
}

func (r *rewriter) sharesOfResults(n *graph.Node, l Layout) (shares []*graph.Value) {
	if !r.holder.holds(l) {
		for _, v := range n.Outputs {
			shares = append(shares, r.Fill(vector(v.DType, 0), 0))
		}
		return shares
	}
	if state := r.stateOf(n); state != nil {
		return []*graph.Value{r.Variable(r.plan.shares[state].Storage)}
	}
	if l.IsSplit() && writesRows(n) {
		table, indices := r.ownRows(n, l)
		written := r.Call(n.Op.Name, n.Attrs, table, indices, r.wholes[n.Inputs[2]])
		return []*graph.Value{r.Reshape(written, tensor.Shape{r.holder.length(l)})}
	}
	operands := make([]*graph.Value, len(n.Inputs))
	for i, v := range n.Inputs {
		operands[i] = r.shareOf(v, n.Outputs[0].Shape, l)
	}
	if !l.IsSplit() {
		return r.Clone(n, operands)
	}
	share := operands[0]
	if n.Op.Name != "reshape" && n.Op.Name != "broadcast_to" {
		share = r.Call(n.Op.Name, n.Attrs, operands...)
	}
	return []*graph.Value{r.BroadcastTo(share, tensor.Shape{r.holder.length(l)})}
}

// addReduction reduces each holder's share to one number.
func (r *rewriter) addReduction(n *graph.Node, l Layout) {
	x, identity := n.Inputs[0], identities[n.Op.Name]
	partial := r.Like(x, identity)
	if r.holder.holds(l) {
		partial = r.Op(n.Op.Name, r.holder.fillPadding(r.shareOf(x, x.Shape, l), l, identity))
	}
	oneEach := Layout{Bounds: make([]int, r.plan.holders.Count()+1)}
	for i := range oneEach.Bounds {
		oneEach.Bounds[i] = i
	}
	r.gathers = append(r.gathers, transfer{value: n.Outputs[0], share: r.Reshape(partial, tensor.Shape{1}), layout: oneEach, combine: n.Op})
}

// addRowRead has each holder read its own rows, and zeros for the others.
func (r *rewriter) addRowRead(n *graph.Node, l Layout) {
	rows := r.Fill(n.Outputs[0].Type, 0)
	if r.holder.holds(l) {
		table, indices := r.ownRows(n, l)
		rows = r.Call(n.Op.Name, n.Attrs, table, indices)
	}
	r.sums = append(r.sums, transfer{value: n.Outputs[0], share: r.holder.once(rows)})
}

// ownRows returns the holder's rows of a node's table, and the node's indices into those.
// The other holders' become padding, and one that is out of range stays so.
func (r *rewriter) ownRows(n *graph.Node, l Layout) (table, indices *graph.Value) {
	shape := n.Inputs[0].Shape
	row := shape[1:].Size()
	table = r.Reshape(r.shareOf(n.Inputs[0], shape, l), shape.With(0, r.holder.length(l)/row))
	isBelow := func(x *graph.Value, limit int) *graph.Value {
		return r.Op("and", r.Op("less", r.Like(x, -1), x), r.Op("less", x, r.Like(x, float64(limit))))
	}
	indices = r.wholes[n.Inputs[1]]
	isValid := isBelow(indices, shape[0])
	shifted := r.Sub(r.Mask(isValid, indices), r.Cast(r.holder.firstRow(l, row), indices.DType))
	own := r.Select(isBelow(shifted, table.Shape[0]), shifted, r.Like(indices, graph.Padding))
	return table, r.Select(isValid, own, indices)
}

// catchUp exchanges what is queued and adds the nodes that waited for it, until nothing is left.
func (r *rewriter) catchUp() {
	for len(r.gathers)+len(r.sums) > 0 {
		r.exchangeSums()
		r.exchangeGathers()
		waiting := r.postponed
		r.postponed = nil
		for _, n := range waiting {
			r.addOrPostpone(n)
		}
	}
}

// originOf is that of an exchange, which serves many components.
func originOf(transfers []transfer) graph.Origin {
	return graph.Origin{Scope: transfers[0].value.Node.Origin.Scope}
}

func (r *rewriter) exchangeSums() {
	if len(r.sums) == 0 {
		return
	}
	r.Origin = originOf(r.sums)
	terms := make([]*graph.Value, len(r.sums))
	for i, t := range r.sums {
		terms[i] = t.share
	}
	for i, sum := range r.Calls("all_reduce", nil, terms...)[:len(terms)] {
		r.wholes[r.sums[i].value] = sum
	}
	r.sums = nil
}

func (r *rewriter) exchangeGathers() {
	if len(r.gathers) == 0 {
		return
	}
	r.Origin = originOf(r.gathers)
	shares := make([]*graph.Value, len(r.gathers))
	layouts := make([]Layout, len(r.gathers))
	types := make([]tensor.Type, len(r.gathers))
	for i, t := range r.gathers {
		shares[i] = t.share
		layouts[i] = t.layout
		types[i] = t.value.Type
		if t.combine != nil {
			types[i] = vector(t.value.DType, r.plan.holders.Count())
		}
	}
	for i, whole := range r.holder.gather(shares, layouts, types) {
		t := r.gathers[i]
		if t.combine != nil {
			whole = r.Reshape(r.Op(t.combine.Name, whole), t.value.Shape)
		}
		r.wholes[t.value] = whole
	}
	r.gathers = nil
}
