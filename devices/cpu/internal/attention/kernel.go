package attention

import (
	"context"
	"errors"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Kernel is a compiled Spec. It serves one Run at a time.
type Kernel struct {
	*Spec
	micro micro.Kernels
	bf16  micro.BF16
	// hasBF16 is set if the processor multiplies bfloat16s, and usesBF16 if a product does.
	hasBF16, usesBF16 bool
	arena             micro.Arena
	// rows is the height of a full block. A strip holds a term for such a block, in rows that lie stride apart.
	rows, stride int

	terms   []termPlan
	results []resultPlan
	stages  []stage
	skipper
	products []product
	matrices []matrix // the products' inputs

	engines       []expr.Engine
	engineBytes   int
	engineScratch micro.Region
	workers       []worker
	tasks         int
	err           error // the first of planning

	// These are set during Run.
	ctx     context.Context
	in, out [][]byte
}

// termPlan says where a term is kept.
type termPlan struct {
	layout expr.Layout
	// follows is set if the term depends on a product.
	follows bool
	// memory holds float32s in the term's layout. A term that stays in registers has none, nor has one that is read in place.
	memory  micro.Region
	inPlace bool
	// The rest is for a Product term.
	product       product
	queries, keys matrix
}

// resultPlan is empty unless the result is a product.
type resultPlan struct {
	product product
	matrix  matrix
}

// worker is the state of one thread.
type worker struct {
	*Kernel
	id int
	// The task at hand is one part of a head, and the block at hand has count queries from first on.
	head         []int
	part         int
	first, count int
	// live is the keys that the block runs on.
	live span

	packed       []packing
	bounds       []interval // by term
	operands     []expr.Operand
	scalars      []float64 // by term
	floatProduct micro.Product
	bf16Product  micro.BF16Product
	_            [64]byte // keeps the next worker's fields out of these cache lines
}

// span is the keys from begin up to end.
type span struct{ begin, end int }

func (s span) length() int { return s.end - s.begin }

// New compiles spec. Close releases the kernel.
func New(spec *Spec, level isa.Level, features isa.Features, threads int) (*Kernel, error) {
	k := &Kernel{
		Spec: spec, micro: micro.For(level), arena: micro.Arena{Workers: threads},
		rows: min(BlockRows, spec.Queries), stride: micro.Stagger(spec.Keys),
		tasks: tensor.Shape(spec.Heads).Size() * spec.Parts,
	}
	if k.tasks == 1 {
		k.arena.Workers = 1
	}
	k.bf16, k.hasBF16 = micro.BF16For(level, features)
	k.planTerms()
	k.planStages()
	k.planSkipping()
	k.planProducts()
	k.engineScratch = k.arena.Private(micro.CeilDiv(k.engineBytes, 4))
	if k.err != nil {
		k.Close()
		return nil, k.err
	}
	k.workers = make([]worker, k.arena.Workers)
	for id := range k.workers {
		k.workers[id] = worker{
			Kernel: k, id: id, head: ownLines[int](len(spec.Heads)), packed: ownLines[packing](len(k.matrices)),
			bounds: ownLines[interval](len(spec.Terms)), scalars: ownLines[float64](len(spec.Terms)),
			operands: ownLines[expr.Operand](2*len(spec.Terms) + 3),
		}
	}
	return k, nil
}

// ownLines returns a slice that shares no cache line with the next one, which another thread may write.
func ownLines[T any](length int) []T { return make([]T, length, length+8) }

func (k *Kernel) newEngine(body expr.Body) expr.Engine {
	engine, err := loop.NewEngine(body, k.micro.Level())
	if err != nil {
		k.err = errors.Join(k.err, err)
		return nil
	}
	k.engines = append(k.engines, engine)
	k.engineBytes = max(k.engineBytes, engine.ScratchBytes())
	return engine
}

// Instructions names those of the products, for profiles.
func (k *Kernel) Instructions() string {
	if k.usesBF16 {
		return k.bf16.Name() + "/" + k.micro.Level().String()
	}
	return k.micro.Level().String()
}

// ScratchBytes returns the size of the working memory that Run needs.
func (k *Kernel) ScratchBytes() int { return k.arena.Bytes() }

// Close releases the kernel's code.
func (k *Kernel) Close() {
	for _, engine := range k.engines {
		engine.Close()
	}
	k.engines = nil
}

// Run computes the outputs, none of which may overlap an input. It allocates nothing, and stops early if ctx ends.
func (k *Kernel) Run(ctx context.Context, pool *parallel.Pool, in, out [][]byte, scratch []byte) error {
	for _, engine := range k.engines {
		if err := engine.Prepare(); err != nil {
			return err
		}
	}
	k.ctx, k.in, k.out = ctx, in, out
	k.arena.Bind(scratch)
	for id := range k.workers {
		clear(k.workers[id].packed)
	}
	pool.Run(k.tasks, (*job)(k))
	k.arena.Release()
	k.ctx, k.in, k.out = nil, nil, nil
	return ctx.Err()
}

// job keeps Do out of Kernel's methods.
type job Kernel

// Do runs one part of a head. The parts take the blocks in turn, which evens out their work under a causal mask.
func (j *job) Do(task, id int) {
	w := &j.workers[id]
	w.part, task = task%w.Parts, task/w.Parts
	for axis := len(w.head) - 1; axis >= 0; axis-- {
		w.head[axis], task = task%w.Heads[axis], task/w.Heads[axis]
	}
	if w.ctx.Err() != nil {
		return
	}
	if w.usesBF16 {
		w.bf16.Begin()
		defer w.bf16.End()
	}
	w.beginHead()
	for w.first = w.part * w.rows; w.first < w.Queries && w.ctx.Err() == nil; w.first += w.Parts * w.rows {
		w.count = min(w.rows, w.Queries-w.first)
		w.runBlock()
	}
	for _, p := range w.products {
		p.endHead(w)
	}
}

func (w *worker) beginHead() {
	w.first, w.count = 0, 1
	for id := range w.Terms {
		if w.Terms[id].Kind == Load && w.terms[id].layout&expr.PerRow == 0 {
			w.load(id)
		}
	}
	for _, p := range w.products {
		p.beginHead(w)
	}
}

func (w *worker) runBlock() {
	for id := range w.Terms {
		if w.Terms[id].Kind == Load && w.terms[id].layout&expr.PerRow != 0 {
			w.load(id)
		}
	}
	for _, p := range w.products {
		p.beginBlock(w)
	}
	for _, m := range w.matrices {
		if !m.byKey {
			w.measureNorm(m, w.count)
		}
	}

	all, vectorized := span{0, w.Keys}, w.integersFit()
	w.live = all
	if vectorized {
		w.live = w.guessLiveKeys()
	}
	w.runStages(vectorized)
	if w.live != all && !w.confirmLiveKeys() {
		w.live = all
		w.runStages(vectorized)
	}
	for i := range w.results {
		w.writeResult(&w.Results[i], &w.results[i])
	}
}

func (w *worker) writeResult(r *Result, plan *resultPlan) {
	term := w.terms[r.Term].memory.For(w.id)
	switch r.Kind {
	case ByQuery, ByKey:
		plan.product.multiply(w, term)
	case Reduced:
		w.write(w.output(&r.Out, r.Out.Query, 1), micro.Floats(term, 1), w.count, 1)
	case Whole:
		for row := range w.count {
			clear(term[row*w.stride:][:w.live.begin])
			clear(term[row*w.stride:][w.live.end:w.Keys])
		}
		w.write(w.output(&r.Out, r.Out.Query, r.Out.Key), micro.Floats(term, w.stride), w.count, w.Keys)
	}
}
