package memory_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/pjrt"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/memory"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/graphtest"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const (
	f32     = tensor.Float32
	hidden  = 3
	classes = 40
)

// small makes blocks of at most four rows.
var small = memory.Blocks{Columns: classes, Elements: classes, Rows: 4}

type (
	attrs = graph.Attrs
	shape = tensor.Shape
)

// languageModel is the last layer of one, with what a loss needs.
type languageModel struct {
	*graphtest.Case
	x, labels, kept *graph.Value
	// sources are what gradients are taken for.
	sources []*graph.Value
}

// newLanguageModel repeats kept over the positions.
func newLanguageModel(batch, time int, kept ...float64) *languageModel {
	m := &languageModel{Case: graphtest.NewCase(1)}
	m.x = m.weight(batch, time, hidden)
	m.labels = m.Uniform(tensor.Int32, shape{batch, time}, 0, classes-1)
	m.kept = m.Values(tensor.Bool, shape{batch, time}, kept...)
	return m
}

func (m *languageModel) weight(dims ...int) *graph.Value {
	w := m.Random(f32, dims...)
	m.sources = append(m.sources, w)
	return w
}

func (m *languageModel) dense() *graph.Value {
	return m.Add(m.Op("matmul", m.x, m.weight(hidden, classes)), m.weight(classes))
}

func (m *languageModel) crossEntropy(logits *graph.Value) *graph.Value {
	return m.Op("softmax_cross_entropy", logits, m.labels)
}

// mean leaves out the masked positions, as the host does.
func (m *languageModel) mean(losses *graph.Value) *graph.Value {
	count := m.Op("all_reduce", m.Sum(m.Cast(m.kept, f32)))
	return m.Div(m.Sum(m.Mask(m.kept, m.Cast(losses, f32))), m.Op("maximum", count, m.Like(count, 1)))
}

// step returns the graph of a loss, its gradients and more outputs.
func (m *languageModel) step(t *testing.T, loss *graph.Value, more ...*graph.Value) *graph.Graph {
	t.Helper()
	gradients, err := m.Gradients(loss, m.Op("per_replica", m.Like(loss, 1)), m.sources)
	tooltest.Check(t, err)
	g, err := m.Finish(slices.Concat([]*graph.Value{loss}, gradients, more), nil)
	tooltest.Check(t, err)
	return g
}

type headCase struct {
	name  string
	trace func(t *testing.T, m *languageModel) *graph.Graph
	// loops and products count those of the rewritten graph, and skips says whether it leaves out masked rows.
	loops, products int
	skips           bool
	tolerance       float64
}

var headCases = []headCase{
	{name: "dense", loops: 1, products: 3, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		return m.step(t, m.mean(m.crossEntropy(m.dense())))
	}},
	{name: "no mask", loops: 1, products: 3, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		return m.step(t, m.Op("mean", m.crossEntropy(m.dense())))
	}},
	{name: "tied, capped and adapted", loops: 1, products: 9, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		table := m.weight(classes, hidden)
		x := m.Add(m.x, m.Op("gather", table, m.labels))
		logits := m.Op("matmul", x, m.Call("transpose", attrs{"permutation": []int{1, 0}}, table))
		logits = m.Add(logits, m.Op("matmul", m.Op("matmul", x, m.weight(hidden, 2)), m.weight(2, classes)))
		return m.step(t, m.mean(m.crossEntropy(m.Scale(m.Op("tanh", logits), 3))))
	}},
	{name: "smoothed, with a z-loss", loops: 1, products: 3, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		logits := m.dense()
		targets := m.Add(m.Scale(m.Call("one_hot", attrs{"depth": classes}, m.labels), 0.9), m.Scalar(f32, 0.1/classes))
		losses := m.Call("sum", attrs{"axes": -1}, m.Mul(targets, m.Op("log_softmax", logits)))
		return m.step(t, m.mean(m.Sub(m.Op("square", m.Call("logsumexp", attrs{"axes": -1}, logits)), losses)))
	}},
	{name: "focal, of a padded vocabulary", loops: 1, products: 3, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		logits := m.Call("slice", attrs{"axis": 2, "end": classes}, m.Op("matmul", m.x, m.weight(hidden, classes+8)))
		labels := m.Reshape(m.labels, slices.Concat(m.labels.Shape, shape{1}))
		p := m.Reshape(m.Op("take_along_axis", m.Op("softmax", logits), labels), m.labels.Shape)
		return m.step(t, m.mean(m.Mul(m.Op("square", m.Sub(m.Like(p, 1), p)), m.Op("log", p))))
	}},
	{name: "a temperature for each row", loops: 1, products: 3, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		return m.step(t, m.mean(m.crossEntropy(m.Div(m.dense(), m.Uniform(f32, shape{m.x.Shape[0], 1, 1}, 1, 2)))))
	}},
	{name: "a penalty on masked rows too", loops: 1, products: 3, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		logits := m.dense()
		return m.step(t, m.Add(m.mean(m.crossEntropy(logits)), m.Op("mean", m.Op("square", logits))))
	}},
	{name: "an argmax of masked rows too", loops: 1, products: 3, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		logits := m.dense()
		return m.step(t, m.mean(m.crossEntropy(logits)), m.Op("equal", m.Op("argmax", logits), m.labels))
	}},
	{name: "evaluation", loops: 1, products: 1, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		logits := m.dense()
		g, err := m.Finish([]*graph.Value{m.mean(m.crossEntropy(logits)), m.Mask(m.kept, m.Op("argmax", logits))}, nil)
		tooltest.Check(t, err)
		return g
	}},
	{name: "a function of the whole loss", loops: 2, products: 4, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		return m.step(t, m.Op("sqrt", m.Op("all_reduce", m.mean(m.crossEntropy(m.dense())))))
	}},
	{name: "a collective before the count's", loops: 2, products: 4, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		losses := m.crossEntropy(m.dense())
		total := m.Op("all_reduce", m.Sum(m.Mask(m.kept, losses)))
		return m.step(t, m.mean(losses), total)
	}},
	{name: "two heads", loops: 2, products: 6, skips: true, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		return m.step(t, m.mean(m.Add(m.crossEntropy(m.dense()), m.crossEntropy(m.dense()))))
	}},
	{name: "bfloat16", loops: 1, products: 3, skips: true, tolerance: 0.02, trace: func(t *testing.T, m *languageModel) *graph.Graph {
		logits := m.Op("matmul", m.Cast(m.x, tensor.BFloat16), m.Cast(m.weight(hidden, classes), tensor.BFloat16))
		return m.step(t, m.mean(m.crossEntropy(m.Cast(logits, f32))))
	}},
}

func open(t *testing.T, name string) devices.Device {
	t.Helper()
	var device devices.Device
	var err error
	switch name {
	case "reference":
		device = reference.New()
	case "cpu":
		device, err = cpu.New(cpu.Config{})
	case "pjrt":
		device, _, err = pjrt.New(pjrt.Config{Library: tooltest.PJRT(t), Replicas: 1})
	}
	tooltest.Check(t, err)
	t.Cleanup(func() { _ = device.Close() })
	return device
}

// run gives each graph a replica, and returns the elements of the first one's outputs.
func run(ctx context.Context, device devices.Device, feed devices.Feed, replicas ...*graph.Graph) ([][]float64, error) {
	executable, err := device.Compile(devices.Program{Replicas: replicas})
	if err != nil {
		return nil, err
	}
	defer executable.Close()
	outputs, err := executable.Run(ctx, slices.Repeat([]devices.Feed{feed}, len(replicas)))
	if err != nil {
		return nil, err
	}
	var elements [][]float64
	for _, output := range outputs[0] {
		elements = append(elements, output.Float64s())
	}
	return elements, nil
}

func expectSame(t *testing.T, device devices.Device, feed devices.Feed, tolerance float64, plain, rewritten []*graph.Graph) {
	t.Helper()
	want, err := run(t.Context(), reference.New(), feed, plain...)
	tooltest.Check(t, err)
	got, err := run(t.Context(), device, feed, rewritten...)
	tooltest.Check(t, err)
	near := func(x, y float64) bool { return math.Abs(x-y) <= max(tolerance, 2e-5)*max(1, math.Abs(y)) }
	for i := range want {
		if !slices.EqualFunc(got[i], want[i], near) {
			t.Errorf("output %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func inBlocks(t *testing.T, g *graph.Graph) *graph.Graph {
	t.Helper()
	blocked, err := memory.InBlocks(g, small)
	tooltest.Check(t, err)
	return blocked
}

// census counts the nodes of each op, and finds the most elements of any value.
func census(g *graph.Graph) (ops map[string]int, largest int) {
	ops = map[string]int{}
	graph.Walk(g.Nodes, func(n *graph.Node, _ float64) {
		ops[n.Op.Name]++
		for _, v := range n.Outputs {
			largest = max(largest, v.Shape.Size())
		}
	})
	return ops, largest
}

func TestHeadsNeverHoldAllLogits(t *testing.T) {
	for _, c := range headCases {
		ops, largest := census(inBlocks(t, c.trace(t, newLanguageModel(3, 7, 1))))
		if ops["while"] != c.loops || ops["dot"] != c.products || (ops["sort_order"] == c.loops) != c.skips || ops["one_hot"] > 0 {
			t.Errorf("%s: the ops are %v, want %d loops and %d products, and skipping to be %v", c.name, ops, c.loops, c.products, c.skips)
		}
		if block := small.Rows * (classes + 8); largest > block {
			t.Errorf("%s: a value has %d elements, and a block only %d", c.name, largest, block)
		}
	}
}

func TestHeadsInBlocksGiveTheSameResults(t *testing.T) {
	type batch struct {
		rows, time int
		kept       []float64
	}
	// They have a last block that is short, no row that counts, whole blocks, and as many rows as a weight has.
	batches := []batch{{3, 7, []float64{0, 1, 1, 0, 1}}, {2, 5, []float64{0}}, {1, 8, []float64{1}}, {hidden, 1, []float64{0, 1, 1}}}
	for _, name := range []string{"reference", "cpu", "pjrt"} {
		t.Run(name, func(t *testing.T) {
			device, cases, batches := open(t, name), headCases, batches
			if name == "pjrt" { // it compiles slowly
				cases, batches = []headCase{headCases[2], headCases[8]}, batches[:1]
			}
			for _, c := range cases {
				for _, b := range batches {
					t.Run(fmt.Sprint(c.name, b), func(t *testing.T) {
						m := newLanguageModel(b.rows, b.time, b.kept...)
						g := c.trace(t, m)
						expectSame(t, device, m.Feed, c.tolerance, []*graph.Graph{g}, []*graph.Graph{inBlocks(t, g)})
					})
				}
			}
		})
	}
}

func TestReplicasMayDifferInWhetherTheyUseBlocks(t *testing.T) {
	device := open(t, "cpu")
	for _, c := range headCases {
		t.Run(c.name, func(t *testing.T) {
			m := newLanguageModel(2, 5, 1, 1, 0)
			m.Feed[graph.ReplicaInput] = tensor.Scalar(tensor.Int32, 0)
			g := c.trace(t, m)
			blocked := inBlocks(t, g)
			expectSame(t, device, m.Feed, c.tolerance, []*graph.Graph{g, g, g}, []*graph.Graph{blocked, g, blocked})
		})
	}
}

func TestMaskedRowsAreNotComputed(t *testing.T) {
	m := newLanguageModel(4, 6, 0, 0, 0, 1)
	g := inBlocks(t, headCases[0].trace(t, m))
	interpreter, turns := m.Interpreter(), 0
	interpreter.Observe = func(n *graph.Node, _ [][]float64) {
		if n.Op.Name == "softmax_cross_entropy" {
			turns++
		}
	}
	interpreter.Start(g)
	tooltest.Check(t, interpreter.Run(t.Context(), g.Nodes))
	if turns != 2 {
		t.Errorf("6 of 24 rows count, and took %d blocks of 4", turns)
	}
}

func TestAStrayLabelIsStillAnError(t *testing.T) {
	m := newLanguageModel(2, 5, 1)
	m.labels = m.Values(tensor.Int32, m.labels.Shape, 1, 2, graph.Padding, 4, 5, 6, 7, 8, classes)
	_, err := run(t.Context(), open(t, "cpu"), m.Feed, inBlocks(t, headCases[0].trace(t, m)))
	if err == nil || !strings.Contains(err.Error(), "label 40 is out of range") {
		t.Errorf("the error is %v", err)
	}
}

func TestWhatIsNoHeadIsLeftAlone(t *testing.T) {
	for name, trace := range map[string]func(m *languageModel) *graph.Graph{
		"logits that are an output": func(m *languageModel) *graph.Graph {
			logits := m.dense()
			return m.step(t, m.mean(m.crossEntropy(logits)), logits)
		},
		"a softmax over time": func(m *languageModel) *graph.Graph {
			return m.step(t, m.mean(m.crossEntropy(m.Call("softmax", attrs{"axis": 1}, m.dense()))))
		},
		"a hidden layer": func(m *languageModel) *graph.Graph {
			narrow := m.Op("matmul", m.Op("relu", m.dense()), m.weight(classes, hidden))
			return m.step(t, m.Loss(m.Op("tanh", m.Op("matmul", narrow, m.weight(hidden, 2)))))
		},
		"few classes": func(m *languageModel) *graph.Graph {
			return m.step(t, m.Loss(m.Op("softmax", m.Op("matmul", m.x, m.weight(hidden, classes-1)))))
		},
	} {
		g := trace(newLanguageModel(3, 7, 1))
		if inBlocks(t, g) != g {
			t.Errorf("a graph with %s was rewritten", name)
		}
	}
}
