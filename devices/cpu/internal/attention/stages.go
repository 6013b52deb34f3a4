package attention

// A row's reduction must be complete before anything reads it, so the terms run in stages: for a softmax, up to the maximum,
// up to the sum, and the rest. Each stage is one generated loop over the block. A term is computed in the first stage that needs
// it. If it follows from a product, later stages load it from a strip, so that all see the same bits; other terms, such as
// masks, are computed again. A strip is used anew once its term has been read for the last time, which keeps a block in cache.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/internal/tensor"
)

// stage lists terms by what it does with them.
type stage struct {
	// sources are the products and the noise that are made just before the loop.
	sources []int
	// reads are in memory, computes are in order, and writes are the reductions and what is stored.
	reads, computes, writes []int
	engine                  expr.Engine
}

var reductions = map[string]expr.Reduction{"sum": expr.ReduceSum, "max": expr.ReduceMax, "min": expr.ReduceMin}

// planTerms finds the layouts, and gives memory to the terms that keep it for a whole block.
func (k *Kernel) planTerms() {
	k.terms = make([]termPlan, len(k.Terms))
	for id, term := range k.Terms {
		plan := &k.terms[id]
		switch term.Kind {
		case Load:
			view := term.Views[0]
			if view.Query != 0 {
				plan.layout |= expr.PerRow
			}
			if view.Key != 0 {
				plan.layout |= expr.PerColumn
			}
			plan.inPlace = plan.layout == expr.Full && view.Key == 1 && !view.DType.IsInt()
		case Noise, Product:
			plan.layout, plan.follows = expr.Full, term.Kind == Product
		case Reduce:
			plan.layout = expr.PerRow
		case Apply:
			for _, arg := range term.Args {
				plan.layout |= k.terms[arg].layout
				plan.follows = plan.follows || k.terms[arg].follows
			}
		}
		if term.Kind == Reduce || term.Kind == Load && !plan.inPlace {
			plan.memory = k.arena.Private(k.floatsOf(plan.layout))
		}
	}
}

func (k *Kernel) floatsOf(layout expr.Layout) int {
	return [...]int{expr.Scalar: 1, expr.PerColumn: k.stride, expr.PerRow: k.rows, expr.Full: k.rows * k.stride}[layout]
}

// stager assigns terms to stages.
type stager struct {
	*Kernel
	// home is the stage that first made each term, and lastRead the last one that reads it from memory.
	home, lastRead map[int]int
}

func (k *Kernel) planStages() {
	// A term is ready in the stage after the last reduction that it depends on.
	ready := make([]int, len(k.Terms))
	for id, term := range k.Terms {
		for _, arg := range term.Args {
			ready[id] = max(ready[id], ready[arg])
		}
		if term.Kind == Reduce {
			ready[id]++
		}
	}
	k.stages = make([]stage, slices.Max(ready)+1)
	s := stager{Kernel: k, home: map[int]int{}, lastRead: map[int]int{}}
	for at := range k.stages {
		for id, term := range k.Terms {
			if term.Kind == Reduce && ready[id] == at+1 {
				s.need(at, term.Args[0])
				k.stages[at].writes = append(k.stages[at].writes, id)
			}
		}
	}
	for _, result := range k.Results {
		if result.Kind == Reduced {
			continue
		}
		if _, made := s.home[result.Term]; !made {
			s.need(len(k.stages)-1, result.Term)
		}
		s.keep(result.Term, len(k.stages))
	}
	s.assignStrips()
	for at := range k.stages {
		if st := &k.stages[at]; len(st.writes) > 0 {
			st.engine = k.newEngine(k.bodyOf(st))
		}
	}
}

// need makes a term available within a stage.
func (s *stager) need(at, id int) {
	st, term := &s.stages[at], &s.Terms[id]
	if slices.Contains(st.reads, id) || slices.Contains(st.computes, id) {
		return
	}
	_, made := s.home[id]
	if !made {
		s.home[id] = at
	}
	switch {
	case term.Kind == Load, term.Kind == Reduce:
		st.reads = append(st.reads, id)
	case term.Kind == Product, term.Kind == Noise, made && s.terms[id].follows:
		if !made {
			st.sources = append(st.sources, id)
		}
		st.reads = append(st.reads, id)
		s.keep(id, at)
	default:
		for _, arg := range term.Args {
			s.need(at, arg)
		}
		st.computes = append(st.computes, id)
	}
}

// keep has a term lie in a strip until a stage.
func (s *stager) keep(id, until int) {
	if _, kept := s.lastRead[id]; !kept && s.Terms[id].Kind == Apply {
		home := &s.stages[s.home[id]]
		home.writes = append(home.writes, id)
	}
	s.lastRead[id] = max(s.lastRead[id], until)
}

// assignStrips lets a stage write over what it reads for the last time, as engines allow.
func (s *stager) assignStrips() {
	var spent []int // the terms whose strips are free
	assign := func(id int) {
		if len(spent) == 0 {
			s.terms[id].memory = s.arena.Private(s.floatsOf(expr.Full))
			return
		}
		s.terms[id].memory, spent = s.terms[spent[0]].memory, spent[1:]
	}
	for at, st := range s.stages {
		for _, id := range st.sources {
			assign(id)
		}
		for _, id := range st.reads {
			if last, kept := s.lastRead[id]; kept && last == at {
				spent = slices.Insert(spent, 0, id)
			}
		}
		for _, id := range st.writes {
			if s.Terms[id].Kind != Reduce {
				assign(id)
			}
		}
	}
}

func (k *Kernel) formatOf(id int) expr.Format {
	format := expr.Format{DType: tensor.Float32, Layout: k.terms[id].layout}
	if k.terms[id].inPlace {
		format.DType = k.Terms[id].DType
	}
	return format
}

// bodyOf returns a stage's loop. Its operands are the reads and then the writes.
func (k *Kernel) bodyOf(st *stage) expr.Body {
	var body expr.Body
	values := map[int]expr.Value{}
	for _, id := range st.reads {
		values[id] = body.Program.Input(len(body.Operands))
		body.Operands = append(body.Operands, k.formatOf(id))
	}
	for _, id := range st.computes {
		term := &k.Terms[id]
		if term.Kind == Constant {
			values[id] = body.Program.Const(float32(term.Number))
			continue
		}
		args := make([]expr.Value, len(term.Args))
		for i, arg := range term.Args {
			args[i] = values[arg]
		}
		values[id] = fuse.Emit(&body.Program, term.Op, term.DType, args)
		if truncates(term) {
			values[id] = truncate(&body.Program, values[id])
		}
	}
	for _, id := range st.writes {
		out := expr.Output{Value: values[id], Operand: len(body.Operands)}
		if term := &k.Terms[id]; term.Kind == Reduce {
			out.Value, out.Reduction = values[term.Args[0]], reductions[term.Op.Name]
		}
		body.Outputs = append(body.Outputs, out)
		body.Operands = append(body.Operands, k.formatOf(id))
	}
	return body
}

// runStages computes the terms of the block at hand, for the live keys.
func (w *worker) runStages(vectorized bool) {
	for at := range w.stages {
		st := &w.stages[at]
		for _, id := range st.sources {
			if w.Terms[id].Kind == Noise {
				w.drawNoise(id)
			} else {
				w.terms[id].product.multiply(w, w.terms[id].memory.For(w.id))
			}
		}
		if st.engine == nil {
			continue
		}
		if !vectorized {
			w.runScalar(st)
			continue
		}
		for i, id := range st.reads {
			w.operands[i] = w.operand(id, w.live.begin)
		}
		for i, id := range st.writes {
			w.operands[len(st.reads)+i] = w.operand(id, w.live.begin)
		}
		w.runEngine(st.engine, w.count, w.live.length())
	}
}
