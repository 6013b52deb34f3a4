package attention

// A block leaves out the keys at both ends of its rows that cannot change a result. Interval arithmetic finds them. From the
// ranges of the positions, masks and biases, and from a bound on the products, it shows that those keys add zero to every sum and
// stay below every maximum. That works on the values of each run, and for any way to spell a mask. It also fails when it must:
// in a row that is masked whole, say, or where a weight of zero meets an infinite value.
//
// The proof needs the rows' maxima and sums, which are not known before the block has run. So the kernel first guesses the live
// keys from usual values, and afterwards repeats the proof with the real ones. If that fails, the block runs again on all keys.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// leastSkippedKeys is the length from which the search repays its time.
const leastSkippedKeys = 96

// The usual values of a row's reductions.
var (
	usualExtreme = interval{-1000, 1000}
	usualSum     = interval{1, 1e6}
)

// skipper is the part of a kernel that bounds terms.
type skipper struct {
	skips bool
	// granule is the number of keys that are kept or left out together. Vectors of every width divide it.
	granule int
	// integers lists the terms of such a dtype, but for constants.
	integers []int
	rules    []boundRule // by term
	// columnLows and columnHighs take what the engines give.
	columnLows, columnHighs micro.Region
}

type boundRule struct {
	instruction    expr.Op
	hasInstruction bool
	// A Load term that varies along the keys has the ends of each granule. If it varies along the queries too, engine bounds its columns.
	granules micro.Region
	engine   expr.Engine
}

func (k *Kernel) planSkipping() {
	k.granule = micro.Line // until a product asks for more
	for id, term := range k.Terms {
		if term.DType.IsInt() && term.Kind != Constant {
			k.integers = append(k.integers, id)
		}
		if term.Kind == Load && k.terms[id].layout&expr.PerColumn != 0 && k.Keys >= leastSkippedKeys && !k.sweeps() {
			k.skips = true
		}
	}
	if !k.skips && len(k.integers) == 0 {
		return
	}
	k.rules = make([]boundRule, len(k.Terms))
	for id, term := range k.Terms {
		rule := &k.rules[id]
		if term.Kind == Apply {
			rule.instruction, rule.hasInstruction = fuse.Instruction(term.Op)
		}
		if term.Kind == Load && k.terms[id].layout&expr.PerColumn != 0 {
			rule.granules = k.arena.Private(2 * micro.CeilDiv(k.Keys, k.granule))
		}
		if term.Kind == Load && k.terms[id].layout == expr.Full {
			rule.engine = k.newEngine(columnEndsBody(k.formatOf(id)))
		}
	}
	k.columnLows, k.columnHighs = k.arena.Private(k.Keys), k.arena.Private(max(k.Keys, k.rows))
}

func columnEndsBody(format expr.Format) expr.Body {
	column := expr.Format{DType: tensor.Float32, Layout: expr.PerColumn}
	body := expr.Body{Operands: []expr.Format{format, column, column}}
	x := body.Program.Input(0)
	body.Outputs = []expr.Output{{Value: x, Operand: 1, Reduction: expr.ReduceMin}, {Value: x, Operand: 2, Reduction: expr.ReduceMax}}
	return body
}

// measure notes the range of a Load term in the block at hand.
func (w *worker) measure(id int) {
	if w.rules == nil {
		return
	}
	plan, rule := &w.terms[id], &w.rules[id]
	var lows, highs []float32
	switch plan.layout {
	case expr.Scalar, expr.PerRow:
		rows, _ := w.extent(plan.layout)
		w.bounds[id] = intervalOf(plan.memory.For(w.id)[:rows])
		return
	case expr.PerColumn:
		lows, highs = plan.memory.For(w.id), plan.memory.For(w.id)
	case expr.Full:
		lows, highs = w.columnLows.For(w.id), w.columnHighs.For(w.id)
		for key := range w.Keys {
			lows[key], highs[key] = expr.ReduceMin.Identity(), expr.ReduceMax.Identity()
		}
		w.operands[0], w.operands[1], w.operands[2] = w.operand(id, 0), floatOperand(lows, 0), floatOperand(highs, 0)
		w.runEngine(rule.engine, w.count, w.Keys)
	}
	ends := rule.granules.For(w.id)
	for first := 0; first < w.Keys; first += w.granule {
		x := interval{lows[first], highs[first]}
		for key := first + 1; key < min(first+w.granule, w.Keys); key++ {
			x = x.union(interval{lows[key], highs[key]})
		}
		ends[first/w.granule*2], ends[first/w.granule*2+1] = x.low, x.high
	}
}

// bound finds the interval of each term over some keys. Those of the products and the reductions are already set.
func (w *worker) bound(keys span) {
	for id := range w.Terms {
		term, rule := &w.Terms[id], &w.rules[id]
		switch {
		case term.Kind == Constant:
			w.bounds[id] = interval{float32(term.Number), float32(term.Number)}
		case term.Kind == Noise:
			w.bounds[id] = interval{0, 1}
		case term.Kind == Load && w.terms[id].layout&expr.PerColumn != 0:
			w.bounds[id] = intervalOf(rule.granules.For(w.id)[keys.begin/w.granule*2 : micro.CeilDiv(keys.end, w.granule)*2])
		case term.Kind == Apply:
			var args [3]interval
			for i, arg := range term.Args {
				args[i] = w.bounds[arg]
			}
			x := args[0]
			if rule.hasInstruction {
				x = apply(rule.instruction, term.Op.Scalar, args[0], args[1], args[2])
			}
			w.bounds[id] = x.convert(term.DType)
		}
	}
}

// areDead reports whether leaving out some keys changes nothing.
func (w *worker) areDead(keys span) bool {
	if keys.length() == 0 {
		return true
	}
	w.bound(keys)
	for id := range w.Terms {
		if term := &w.Terms[id]; term.Kind == Reduce && !leavesUnchanged(term.Op.Name, w.bounds[term.Args[0]], w.bounds[id]) {
			return false
		}
	}
	for i := range w.Results {
		if result := &w.Results[i]; result.Kind != Reduced && w.bounds[result.Term] != zero {
			return false
		}
	}
	return true
}

// leavesUnchanged reports whether more elements leave the result of a reduction as it is.
func leavesUnchanged(reduction string, elements, result interval) bool {
	switch reduction {
	case "max":
		return elements.high <= result.low
	case "min":
		return elements.low >= result.high
	}
	return elements == zero
}

// guessLiveKeys returns the keys that the block at hand needs if its reductions have usual values. They are never none.
func (w *worker) guessLiveKeys() span {
	all := span{0, w.Keys}
	if !w.skips || !w.resultMatricesAreFinite() {
		return all
	}
	for id := range w.Terms {
		switch term := &w.Terms[id]; {
		case term.Kind == Product:
			w.bounds[id] = w.boundScores(id)
		case term.Kind == Reduce && term.Op.Name == "sum":
			w.bounds[id] = usualSum
		case term.Kind == Reduce:
			w.bounds[id] = usualExtreme
		}
	}
	granules := micro.CeilDiv(w.Keys, w.granule)
	after := longest(granules-1, func(n int) bool { return w.areDead(span{(granules - n) * w.granule, w.Keys}) })
	before := longest(granules-after-1, func(n int) bool { return w.areDead(span{0, n * w.granule}) })
	return span{before * w.granule, min(w.Keys, (granules-after)*w.granule)}
}

// longest returns the largest length up to limit that is dead, or 0. Whatever is shorter than a dead length is dead too.
func longest(limit int, isDead func(length int) bool) int {
	if limit == 0 || !isDead(1) {
		return 0
	}
	low, high := 1, limit
	for low < high {
		if middle := (low + high + 1) / 2; isDead(middle) {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low
}

// confirmLiveKeys reports whether the guess was right, once the stages have run on those keys.
func (w *worker) confirmLiveKeys() bool {
	for id := range w.Terms {
		if w.Terms[id].Kind == Reduce {
			w.bounds[id] = intervalOf(w.terms[id].memory.For(w.id)[:w.count])
		}
	}
	return w.areDead(span{0, w.live.begin}) && w.areDead(span{w.live.end, w.Keys})
}
