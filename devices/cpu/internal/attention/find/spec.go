package find

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/attention"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tasksPerThread is the number from which tasks that do not divide evenly among the threads lose little.
const tasksPerThread = 4

// termsFor returns the terms that lead to sinks, in order.
func (r *region) termsFor(sinks []*sink) []int {
	needed := make([]bool, len(r.terms))
	for _, s := range sinks {
		needed[s.term] = true
	}
	var ids []int
	for id, t := range slices.Backward(r.terms) {
		if needed[id] {
			ids = append(ids, id)
			for _, arg := range t.Args {
				needed[arg] = true
			}
		}
	}
	slices.Reverse(ids)
	return ids
}

// kernelWriter makes the node of one group.
type kernelWriter struct {
	*rewriter
	*group
	spec attention.Spec
	// queries is the factor that blocks are cut from, or -1 if there is none. heads lists the others but the keys.
	queries int
	heads   []int
	inputs  []*graph.Value
}

func (w *rewriter) addKernel(g *group) {
	k := kernelWriter{rewriter: w, group: g}
	r, ids := g.region, g.region.termsFor(g.sinks)
	k.chooseAxes(ids)
	renumbered := func(id int) int { return slices.Index(ids, id) }
	for _, id := range ids {
		t := r.terms[id].Term
		t.Args = slices.Clone(t.Args)
		for i, arg := range t.Args {
			t.Args[i] = renumbered(arg)
		}
		for _, p := range r.terms[id].places {
			t.Views = append(t.Views, k.inputView(p))
		}
		k.spec.Terms = append(k.spec.Terms, t)
	}
	node := &graph.Node{Op: attention.Op, Attrs: attention.Attrs(&k.spec), Origin: g.sinks[len(g.sinks)-1].node.Origin}
	for i, s := range g.sinks {
		result := attention.Result{Kind: s.kind, Term: renumbered(s.term)}
		if s.matrix.at.width > 0 {
			result.Matrix = k.inputView(s.matrix)
		}
		var t tensor.Type
		result.Out, t = k.outputView(s)
		result.Out.Operand = i
		k.spec.Results = append(k.spec.Results, result)
		node.Outputs = append(node.Outputs, &graph.Value{Type: t})
	}
	for i, output := range w.builder.Copy(node, k.inputs) {
		k.finish(g.sinks[i], output)
	}
}

// chooseAxes takes for the queries the longest factor along which no keys or values change.
func (k *kernelWriter) chooseAxes(ids []int) {
	r := k.region
	var byKey []index
	for _, id := range ids {
		if r.terms[id].Kind == attention.Product {
			byKey = append(byKey, r.terms[id].places[1].at)
		}
	}
	for _, s := range k.sinks {
		switch s.kind {
		case attention.ByQuery:
			byKey = append(byKey, s.matrix.at)
		case attention.ByKey:
			byKey = append(byKey, s.out.at)
		}
	}
	k.queries, k.spec.Queries, k.spec.Keys = -1, 1, r.keys()
	for i, f := range r.factors {
		changesKeys := i == keyFactor || slices.ContainsFunc(byKey, func(at index) bool { return r.stride(at, i) != 0 })
		if f.length > k.spec.Queries && !changesKeys {
			k.queries, k.spec.Queries = i, f.length
		}
	}
	for i, f := range r.factors {
		if i != keyFactor && i != k.queries && f.length > 1 {
			k.heads = append(k.heads, i)
		}
	}
	// Heads that share their keys come one after another, so that those are packed once.
	slices.SortStableFunc(k.heads, func(x, y int) int { return r.stride(byKey[0], y) - r.stride(byKey[0], x) })
	for _, i := range k.heads {
		k.spec.Heads = append(k.spec.Heads, r.factors[i].length)
	}
	k.spec.Parts = partsOfHead(tensor.Shape(k.spec.Heads).Size(), k.spec.Queries, k.threads)
}

// partsOfHead returns the fewest tasks for each head that keep all threads busy.
func partsOfHead(heads, queries, threads int) int {
	parts := 1
	for heads*parts%threads != 0 && heads*parts < tasksPerThread*threads && parts*attention.BlockRows < queries {
		parts++
	}
	return parts
}

func (k *kernelWriter) view(at index, dtype tensor.DType) attention.View {
	r := k.region
	v := attention.View{DType: dtype, Offset: at.offset, Key: r.stride(at, keyFactor), Channel: at.channel, Width: at.width}
	if k.queries >= 0 {
		v.Query = r.stride(at, k.queries)
	}
	for _, f := range k.heads {
		v.Heads = append(v.Heads, r.stride(at, f))
	}
	return v
}

func (k *kernelWriter) inputView(p place) attention.View {
	var input *graph.Value
	if p.value == nil {
		input = k.builder.Scalar(tensor.Float32, 1)
	} else {
		input = k.applySteps(k.copies.Value(p.value), p.steps)
	}
	if !slices.Contains(k.inputs, input) {
		k.inputs = append(k.inputs, input)
	}
	v := k.view(p.at, input.DType)
	v.Operand = slices.Index(k.inputs, input)
	return v
}

// outputView gives tasks that would write the same elements a copy of the result each. The type then has an axis for the copies.
func (k *kernelWriter) outputView(s *sink) (attention.View, tensor.Type) {
	v, shape := k.view(s.out.at, s.node.Outputs[0].DType), s.out.value.Shape
	copies := 1
	separate := func(stride *int, length int) {
		if *stride == 0 && length > 1 {
			*stride = copies * shape.Size()
			copies *= length
		}
	}
	if s.kind == attention.ByKey {
		separate(&v.Part, k.spec.Parts)
	} else {
		separate(&v.Query, k.spec.Queries)
	}
	for i, length := range k.spec.Heads {
		separate(&v.Heads[i], length)
	}
	if copies > 1 {
		v.DType, shape = tensor.Float32, tensor.Shape{copies, shape.Size()}
	}
	return v, tensor.Type{DType: v.DType, Shape: shape}
}

// finish makes a sink's value of a kernel's output.
func (k *kernelWriter) finish(s *sink, output *graph.Value) {
	b, value := &k.builder, s.out.value
	b.Origin = s.node.Origin
	if output.Shape.Size() != value.Shape.Size() {
		reduction := "sum"
		if s.kind == attention.Reduced {
			reduction = s.node.Op.Name
		}
		output = b.Cast(b.Call(reduction, graph.Attrs{"axes": 0}, output), s.node.Outputs[0].DType)
	}
	output = k.applySteps(b.Reshape(output, value.Shape), s.out.steps)
	output.PerReplica = value.PerReplica
	k.copies.Replace(value, output)
}
