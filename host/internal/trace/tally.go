package trace

// A metric that tallies has two hooks. `tally` is part of each evaluation step, and gives totals, which are summed over all the
// data, and rows, which are joined. `result` turns those into the metric's value. It runs once an evaluation, on the host,
// with the reference kernels. So it computes in float64 on every device, and counts stay exact up to 2^53.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Task tells a metric what its inputs stand for, which their types cannot.
type Task struct {
	// LabelKind is one of the ABI's, or empty without labels.
	LabelKind string
	// Activation is the op that turns the predictions into probabilities, or empty if they need none.
	Activation    string
	PositiveClass int
}

func (task Task) fields() record {
	return record{
		"label_kind": []string{task.LabelKind}, "activation": []string{task.Activation},
		"positive_class": []int64{int64(task.PositiveClass)},
	}
}

// NoClass is the Class of a metric that is not about a single one.
const NoClass = -1

// Tally is what a metric takes from one replica's shard.
type Tally struct {
	// Totals are float32, int32 or int64, so that a collective can add them.
	Totals []*graph.Value
	// Rows each have the shard's rows as their first axis.
	Rows  []*graph.Value
	Class int
	// ReadsMask is false if the metric never looked at its mask.
	ReadsMask bool
}

// ErrTally is wrapped by the error for tensors that cannot be totals or rows.
var ErrTally = errors.New("its tally has the wrong type")

// Tally runs that hook of a metric. The mask has the labels' shape, and is nil if there are no labels.
func (p *Pass) Tally(use Use, task Task, inputs []*graph.Value, mask *graph.Value) (Tally, error) {
	tally, err := p.newCall(use, nil).tally(task, inputs, mask)
	return tally, use.blame(err)
}

func (c *call) tally(task Task, inputs []*graph.Value, mask *graph.Value) (tally Tally, err error) {
	t := c.tracer
	given := task.fields()
	given["inputs"], err = c.grantInputs(inputs)
	if err != nil {
		return Tally{}, err
	}
	if mask != nil {
		given["mask"] = []Handle{c.grant(c.refTo(mask))}
	}
	first := t.Len()
	if err := c.invoke(abi.HookTally, given); err != nil {
		return Tally{}, err
	}
	f := &fields{record: c.record}
	tally.Class = int(max(single(f, "class", int64(NoClass)), NoClass))
	tally.Totals = c.tensorsIn(f, "totals")
	tally.Rows = c.tensorsIn(f, "rows")
	if f.err != nil {
		return Tally{}, f.err
	}
	for i, total := range tally.Totals {
		switch {
		case total.DType == tensor.Bool:
			tally.Totals[i] = t.Cast(total, tensor.Int32)
		case total.DType.IsHalf():
			tally.Totals[i] = t.Cast(total, tensor.Float32)
		}
	}
	readsMask := func(n *graph.Node) bool { return slices.Contains(n.Inputs, mask) }
	tally.ReadsMask = slices.Contains(tally.Rows, mask) || slices.ContainsFunc(t.Nodes()[first:], readsMask)
	return tally, tally.check(t.Rows())
}

// tensorsIn reads a field that a hook has put its results in.
func (c *call) tensorsIn(f *fields, key string) []*graph.Value {
	values, err := c.operands(many[Handle](f, key), false)
	if err != nil {
		f.fail(fmt.Errorf("its %s: %w", key, err))
	}
	return values
}

func (t Tally) check(rows int) error {
	if len(t.Totals)+len(t.Rows) == 0 {
		return errors.New(`it tallied nothing; put tensors in the call's field "totals" or "rows"`)
	}
	for i, value := range t.Rows {
		if len(value.Shape) == 0 || value.Shape[0] != rows {
			return fmt.Errorf("%w: tensor %d of its rows is %v for %d rows", ErrTally, i, value.Type, rows)
		}
	}
	return nil
}

// Layout is the types of a tally, which must not depend on the batch.
type Layout struct {
	Totals []tensor.Type
	// Rows has the type of one row of each.
	Rows []tensor.Type
}

// Layout returns that of the tally.
func (t Tally) Layout() Layout {
	var layout Layout
	for _, value := range t.Totals {
		layout.Totals = append(layout.Totals, value.Type)
	}
	for _, value := range t.Rows {
		layout.Rows = append(layout.Rows, tensor.Type{DType: value.DType, Shape: value.Shape[1:]})
	}
	return layout
}

// Check refuses another layout of the same metric, from a shard of another size.
func (l Layout) Check(other Layout) error {
	if slices.EqualFunc(l.Totals, other.Totals, tensor.Type.Equal) && slices.EqualFunc(l.Rows, other.Rows, tensor.Type.Equal) {
		return nil
	}
	return fmt.Errorf("%w: it has the totals %v and rows of %v at one batch size, but %v and %v at another; sum totals over the rows",
		ErrTally, l.Totals, l.Rows, other.Totals, other.Rows)
}

// Tallied is a metric's tally of some batches, on all replicas.
type Tallied struct {
	Totals [][]float64
	// Rows holds the bytes of each, in the order of the data.
	Rows [][]byte
}

// Add adds the tally of the next batch.
func (t *Tallied) Add(batch Tallied) {
	if t.Totals == nil && t.Rows == nil {
		t.Rows = make([][]byte, len(batch.Rows))
		for _, total := range batch.Totals {
			t.Totals = append(t.Totals, make([]float64, len(total)))
		}
	}
	for i, total := range batch.Totals {
		for at, x := range total {
			t.Totals[i][at] += x
		}
	}
	for i, rows := range batch.Rows {
		t.Rows[i] = append(t.Rows[i], rows...)
	}
}

// Formula is a metric's traced result hook, for one number of rows.
type Formula struct {
	graph *graph.Graph
	// sources gives the elements of each input, by its name.
	sources map[string]func(Tallied) []float64
}

// TraceFormula runs a metric's result hook on a tally of that many rows.
func (s *Session) TraceFormula(ctx context.Context, use Use, task Task, layout Layout, rows int) (*Formula, error) {
	t := s.NewTracer(ctx, rows)
	formula, err := t.NewPass(Mode{}).newCall(use, nil).formula(task, layout)
	return formula, use.blame(err)
}

func (c *call) formula(task Task, layout Layout) (*Formula, error) {
	t := c.tracer
	formula := &Formula{sources: map[string]func(Tallied) []float64{}}
	input := func(of tensor.Type, source func(Tallied) []float64) Handle {
		name := fmt.Sprint("tally ", len(formula.sources))
		formula.sources[name] = source
		return c.grant(c.refTo(t.Input(name, of, false)))
	}
	var totals, rows []Handle
	for i, total := range layout.Totals {
		of := tensor.Type{DType: tensor.Float32, Shape: total.Shape} // which the interpreter holds as float64
		totals = append(totals, input(of, func(tallied Tallied) []float64 { return tallied.Totals[i] }))
	}
	for i, row := range layout.Rows {
		of := tensor.Type{DType: row.DType, Shape: slices.Concat(tensor.Shape{t.Rows()}, row.Shape)}
		rows = append(rows, input(of, func(tallied Tallied) []float64 {
			joined := tensor.Tensor{DType: of.DType, Shape: of.Shape, Data: tallied.Rows[i]}
			return joined.Float64s()
		}))
	}
	if err := t.Err(); err != nil {
		return nil, misfit("it keeps too much of %d rows: %w", t.Rows(), err)
	}
	given := task.fields()
	given["totals"] = totals
	given["rows"] = rows
	if err := c.invoke(abi.HookResult, given); err != nil {
		return nil, err
	}
	f := &fields{record: c.record}
	outputs := c.tensorsIn(f, "outputs")
	switch {
	case f.err != nil:
		return nil, f.err
	case len(outputs) != 1:
		return nil, fmt.Errorf(`its result is %d tensors, but it must put one in the call's field "outputs"`, len(outputs))
	case outputs[0].Shape.Size() != 1:
		return nil, fmt.Errorf("its result is %v, not a scalar", outputs[0].Type)
	}
	step, err := t.Finish(outputs...)
	if err != nil {
		return nil, err
	}
	formula.graph = step.Graph()
	return formula, formula.checkSources()
}

// checkSources refuses what exists only in a step.
func (f *Formula) checkSources() error {
	for _, n := range f.graph.Nodes {
		isForeign := n.Op.Name == "input" && f.sources[n.Attrs.Text("name")] == nil
		if isForeign || n.Op.Collective || n.Attrs.Variable() != nil {
			return errors.New("its result uses a variable, a random number or the replicas, but has only the totals and the rows; " +
				"tally what it needs")
		}
	}
	return nil
}

// Run returns the metric's value, which is NaN where it is undefined.
func (f *Formula) Run(ctx context.Context, tallied Tallied) (float64, error) {
	interpreter := graph.Interpreter{Source: func(n *graph.Node) ([]float64, error) {
		return f.sources[n.Attrs.Text("name")](tallied), nil
	}}
	interpreter.Start(f.graph)
	if err := interpreter.Run(ctx, f.graph.Nodes); err != nil {
		return 0, err
	}
	return interpreter.Value(f.graph.Outputs[0])[0], nil
}

// Bytes returns the most memory that Run takes. The interpreter drops each value after its last reader.
func (f *Formula) Bytes() float64 { return interpretedBytes(f.graph) }

func interpretedBytes(g *graph.Graph) float64 {
	bytesOf := func(v *graph.Value) float64 { return float64(v.Shape.Size()) * float64(tensor.Float64.Size()) }
	lastReader := map[*graph.Value]*graph.Node{}
	for _, n := range g.Nodes {
		for _, input := range n.Inputs {
			lastReader[input] = n
		}
	}
	var alive, peak float64
	for _, n := range g.Nodes {
		var made float64
		for _, output := range n.Outputs {
			made += bytesOf(output)
		}
		alive += made
		const scratch = 2 // a sort holds each element with its position
		peak = max(peak, alive+scratch*made)
		if body := n.Body(); body != nil {
			peak = max(peak, alive+interpretedBytes(body))
		}
		for _, input := range n.Inputs {
			if lastReader[input] == n {
				alive -= bytesOf(input)
				delete(lastReader, input)
			}
		}
	}
	return peak
}
