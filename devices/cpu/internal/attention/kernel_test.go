package attention

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

const testLength, testWidth, testWindow = 480, 8, 100

// windowed is attention to the last testWindow keys. The others have hidden added to their scores.
// Its inputs are the positions and one matrix, which serves as queries, keys and values.
func windowed(hidden float64) *Spec {
	s := &Spec{Queries: testLength, Keys: testLength, Parts: 1}
	add := func(term Term) int {
		s.Terms = append(s.Terms, term)
		return len(s.Terms) - 1
	}
	op := func(kind TermKind, name string, args ...int) int {
		return add(Term{Kind: kind, DType: tensor.Float32, Op: graph.Lookup(name), Args: args})
	}
	number := func(x float64) int { return add(Term{Kind: Constant, DType: tensor.Float32, Number: x}) }
	position := func(v View) int {
		v.DType = tensor.Float32
		return add(Term{Kind: Load, DType: tensor.Float32, Views: []View{v}})
	}
	byQuery := View{Operand: 1, DType: tensor.Float32, Query: testWidth, Channel: 1, Width: testWidth}
	byKey := View{Operand: 1, DType: tensor.Float32, Key: testWidth, Channel: 1, Width: testWidth}

	distance := op(Apply, "sub", position(View{Query: 1}), position(View{Key: 1}))
	visible := op(Apply, "and", op(Apply, "less_equal", number(0), distance), op(Apply, "less", distance, number(testWindow)))
	scores := add(Term{Kind: Product, DType: tensor.Float32, Views: []View{byQuery, byKey}})
	scores = op(Apply, "add", scores, op(Apply, "select", visible, number(0), number(hidden)))
	exps := op(Apply, "exp", op(Apply, "sub", scores, op(Reduce, "max", scores)))
	weights := op(Apply, "div", exps, op(Reduce, "sum", exps))
	byQuery.Operand = 0
	s.Results = []Result{{Kind: ByQuery, Term: weights, Matrix: byKey, Out: byQuery}}
	return s
}

// watcher is a context that calls a function before each block.
type watcher struct {
	context.Context
	beforeBlock func() error
}

func (w watcher) Err() error { return w.beforeBlock() }

func runWatched(t *testing.T, spec *Spec, beforeBlock func(w *worker) error) error {
	k, err := New(spec, isa.Available()[0], 0, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer k.Close()
	positions, matrix := tensor.New(tensor.Float32, tensor.Shape{testLength}), tensor.New(tensor.Float32, tensor.Shape{testLength, testWidth})
	for i := range testLength {
		positions.Set(i, float64(i))
		matrix.Set(i*testWidth, math.Sin(float64(i)))
	}
	pool := parallel.NewPool(1)
	defer pool.Close()
	ctx := watcher{t.Context(), func() error { return beforeBlock(&k.workers[0]) }}
	return k.Run(ctx, pool, [][]byte{positions.Data, matrix.Data}, [][]byte{slices.Clone(matrix.Data)}, tensor.AlignedBytes(k.ScratchBytes()))
}

func TestBlocksLeaveOutWhatIsHidden(t *testing.T) {
	// The sixth block has the queries from 240 to 287, which see the keys from 141 on.
	for hidden, want := range map[float64]span{math.Inf(-1): {128, 288}, -1e4: {128, 288}, -50: {0, testLength}} {
		var got span
		err := runWatched(t, windowed(hidden), func(w *worker) error {
			if w.first == 6*BlockRows {
				got = w.live
			}
			return nil
		})
		if err != nil || got != want {
			t.Errorf("with %v the live keys are %v, want %v; the error is %v", hidden, got, want, err)
		}
	}
}

func TestRunStopsBetweenBlocks(t *testing.T) {
	reached := 0
	err := runWatched(t, windowed(-1e4), func(w *worker) error {
		if reached = w.first; reached >= 2*BlockRows {
			return context.Canceled
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || reached != 2*BlockRows {
		t.Errorf("the run reached query %d, and gave %v", reached, err)
	}
}
