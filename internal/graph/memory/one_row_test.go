package memory_test

import (
	"testing"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/memory"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestOneRowIsComputedAlone(t *testing.T) {
	const time = 7
	for name, c := range map[string]struct {
		logits func(m *languageModel) *graph.Value
		// isWhole says that the rows depend on each other, so that all are needed.
		isWhole bool
	}{
		"dense": {logits: (*languageModel).dense},
		"tied, capped and adapted": {logits: func(m *languageModel) *graph.Value {
			logits := m.Op("matmul", m.x, m.Call("transpose", attrs{"permutation": []int{1, 0}}, m.weight(classes, hidden)))
			logits = m.Add(logits, m.Op("matmul", m.Op("matmul", m.x, m.weight(hidden, 2)), m.weight(2, classes)))
			return m.Scale(m.Op("tanh", logits), 3)
		}},
		"normalized, of a padded vocabulary": {logits: func(m *languageModel) *graph.Value {
			logits := m.Call("slice", attrs{"axis": 2, "end": classes}, m.Op("matmul", m.x, m.weight(hidden, classes+8)))
			return m.Sub(m.Op("log_softmax", logits), m.Reshape(m.Call("max", attrs{"axes": -1}, logits), shape{1, time, 1}))
		}},
		"a temperature for each position": {logits: func(m *languageModel) *graph.Value {
			return m.Div(m.dense(), m.Uniform(f32, shape{time, 1}, 1, 2))
		}},
		"summed over time": {isWhole: true, logits: func(m *languageModel) *graph.Value {
			logits := m.dense()
			return m.Add(logits, m.Call("cumsum", attrs{"axis": 1}, logits))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newLanguageModel(1, time, 1)
			rows := m.Reshape(c.logits(m), shape{time, classes})
			row := m.Call("dynamic_slice", attrs{"axis": 0, "length": 1}, rows, m.Values(tensor.Int32, shape{}, 4))
			plain, err := m.Finish([]*graph.Value{row}, nil)
			tooltest.Check(t, err)
			sliced, err := memory.SliceEarly(plain)
			tooltest.Check(t, err)
			if _, largest := census(sliced); (largest >= time*classes) != c.isWhole {
				t.Errorf("the largest value has %d elements", largest)
			}
			expectSame(t, open(t, "cpu"), m.Feed, 0, []*graph.Graph{plain}, []*graph.Graph{sliced})
		})
	}
}
