package model

// Generation runs a text through the model a few tokens at a time, and the architecture's caches keep what later tokens need of
// them. A program has one length and one capacity of the caches. A prompt goes in equal chunks, and each later token alone.
//
// Every token attends over the whole capacity. So that starts small, and doubles when the text needs it: the larger caches are other
// variables, which get a copy. A device frees no variable, so the smaller ones stay, and serve the next text.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

const (
	// A chunk's length is a multiple of chunkStep, so that prompts share programs. One of longestChunk tokens reads each weight
	// seldom enough, and bounds the attention scores.
	chunkStep, longestChunk = 16, 256
	// replyRoom is how many tokens the caches have room for after a prompt, at least. Most replies then need no larger ones.
	replyRoom = 32

	// startColumn holds the position of a chunk's first token, and lastColumn the index of its last one before the padding.
	startColumn, lastColumn = "start", "last"
)

// Supervisor runs work that traces and compiles, and gives the variables that it has created their values.
type Supervisor func(ctx context.Context, work func(context.Context) error) error

// Generator gives the logits of a causal model that has one replica, for one text at a time. Like a Predictor, it computes in float32.
type Generator struct {
	model     *Model
	supervise Supervisor
	// leastCapacity is that of the first caches, and maxPositions the length of the longest text.
	leastCapacity, maxPositions int
	// purposes holds that of each capacity.
	purposes map[int]*purpose
	// positionBytes is what one position takes in all caches. It is 0 for an architecture that has none.
	positionBytes float64
	// chunkLimit falls if memory is short.
	chunkLimit int

	// The caches of that capacity hold the first cached tokens of the text.
	capacity, cached int
}

// NewGenerator compiles the program for one token, which creates the variables. maxPositions is 0 for a model that has no limit.
func (m *Model) NewGenerator(ctx context.Context, leastCapacity, maxPositions int, supervise Supervisor) (*Generator, error) {
	g := &Generator{
		model: m, supervise: supervise, leastCapacity: leastCapacity, maxPositions: maxPositions,
		purposes: map[int]*purpose{}, chunkLimit: longestChunk,
	}
	if maxPositions == 0 {
		g.maxPositions = math.MaxInt32
	}
	if err := m.Reserve(Use{}); err != nil {
		return nil, err
	}
	capacity := g.doubled(leastCapacity, 1)
	if err := g.prepare(ctx, capacity, 1); err != nil {
		return nil, err
	}
	for _, v := range g.caches(capacity) {
		g.positionBytes += float64(v.Bytes()) / float64(capacity)
	}
	return g, nil
}

// Reset starts another text.
func (g *Generator) Reset() { g.capacity, g.cached = 0, 0 }

// Logits returns those of the token after text, which are valid until the next call. The text is that of the last call since Reset
// and at least one token more, and no longer than the model allows. After an error, call Reset.
func (g *Generator) Logits(ctx context.Context, text []int32) ([]float32, error) {
	if g.positionBytes == 0 {
		return g.runWhole(ctx, text)
	}
	capacity := max(g.capacity, g.doubled(g.leastCapacity, len(text)))
	if g.cached == 0 {
		capacity = g.doubled(g.leastCapacity, len(text)+replyRoom)
	}
	length, err := g.prepareChunks(ctx, capacity, len(text))
	if err != nil {
		return nil, err
	}
	if capacity != g.capacity {
		if err := g.moveTo(ctx, capacity); err != nil {
			return nil, err
		}
	}
	var logits []float32
	for g.cached < len(text) {
		// Where the padding would pass the end of the caches, the chunk repeats some tokens instead.
		start := min(g.cached, capacity-length)
		end := min(start+length, len(text))
		logits, err = g.run(ctx, capacity, chunkBatch(text[start:end], start, length))
		if err != nil {
			return nil, err
		}
		g.cached = end
	}
	return logits, nil
}

// runWhole is for an architecture that remembers nothing. Its programs' capacity is of no account.
func (g *Generator) runWhole(ctx context.Context, text []int32) ([]float32, error) {
	length := g.doubled(chunkStep, len(text))
	if err := g.prepare(ctx, length, length); err != nil {
		return nil, err
	}
	return g.run(ctx, length, chunkBatch(text, 0, length))
}

// doubled doubles a size until it holds that many tokens, or the longest text.
func (g *Generator) doubled(size, tokens int) int {
	for size < tokens {
		size *= 2
	}
	return min(size, g.maxPositions)
}

// prepareChunks compiles the program for the tokens that are not cached, and returns its length.
func (g *Generator) prepareChunks(ctx context.Context, capacity, tokens int) (int, error) {
	// A trace creates its variables for good, so the caches must be known to fit before it.
	if bytes := g.positionBytes * float64(capacity); g.purposes[capacity] == nil && !g.model.HasRoom(bytes) {
		return 0, job.Position{}.Errorf("a text of %d tokens needs %s more for its key-value cache, and the limit is %s in all; "+
			"use a shorter prompt or a lower --max-tokens, or raise --max-memory",
			tokens, FormatBytes(bytes), FormatBytes(float64(g.model.config.Memory)))
	}
	for {
		length := min(chunkLength(tokens-g.cached, g.chunkLimit), capacity)
		err := g.prepare(ctx, capacity, length)
		if !errors.Is(err, ErrMemory) || length == 1 {
			return length, err
		}
		g.chunkLimit = length / 2
		if err := g.model.ClosePrograms(); err != nil {
			return 0, err
		}
	}
}

// chunkLength divides tokens evenly among the fewest chunks within a limit.
func chunkLength(tokens, limit int) int {
	if tokens == 1 {
		return 1
	}
	divideUp := func(x, y int) int { return (x + y - 1) / y }
	even := divideUp(tokens, divideUp(tokens, limit))
	return min(divideUp(even, chunkStep)*chunkStep, limit)
}

// prepare compiles a program unless the model has it.
func (g *Generator) prepare(ctx context.Context, capacity, length int) error {
	if g.purposes[capacity] == nil {
		g.purposes[capacity] = &purpose{name: "generation", trace: func(ctx context.Context, shard data.Signature) (traced, error) {
			return g.trace(ctx, shard, capacity)
		}}
	}
	m, purpose, batch := g.model, g.purposes[capacity], chunkBatch(nil, 0, length)
	if m.programs.find(purpose, func(s data.Signature) bool { return s.Fits(batch) }) != nil {
		return nil
	}
	return g.supervise(ctx, func(ctx context.Context) error {
		defer m.config.Plugins.Release()
		if err := m.findAdapters(ctx); err != nil {
			return err
		}
		_, err := m.program(ctx, purpose, batch.Signature())
		return err
	})
}

// trace records a chunk, whose one output is the logits of its last token.
func (g *Generator) trace(ctx context.Context, signature data.Signature, capacity int) (traced, error) {
	f := g.model.function
	t := g.model.session.NewTracer(ctx, 1)
	chunk := feedShard(t, signature.Columns)
	scalar := func(column string) *graph.Value { return t.Reshape(chunk[column].values, tensor.Shape{}) }
	mode := trace.Mode{Cache: &trace.Cache{Start: scalar(startColumn), Capacity: capacity}}
	result, err := f.Apply(t, Call{Values: chunk.inputs(t, f), Outputs: f.AllOutputs(), Mode: mode})
	if err != nil {
		return traced{}, err
	}
	logits := t.Cast(t.WithMask(result.Outputs[0], nil), tensor.Float32) // [1, time, vocabulary]
	byToken := t.Reshape(logits, logits.Shape[1:])
	step, err := t.Finish(t.Call("dynamic_slice", graph.Attrs{"axis": 0, "length": 1}, byToken, scalar(lastColumn)))
	if err != nil {
		return traced{}, err
	}
	step, err = step.SlicedEarly()
	return traced{Step: step}, err
}

// chunkBatch pads the tokens from a position on to that length.
func chunkBatch(tokens []int32, start, length int) *data.Batch {
	ids := tensor.New(tensor.Int32, tensor.Shape{1, length})
	mask := tensor.New(tensor.Bool, ids.Shape)
	for i, id := range tokens {
		ids.Set(i, float64(id))
		mask.Set(i, 1)
	}
	number := func(value int) *tensor.Tensor {
		return tensor.FromFloat64s(tensor.Int32, tensor.Shape{1}, []float64{float64(value)})
	}
	return &data.Batch{Rows: []int{0}, Columns: []data.BatchColumn{
		{Name: job.DefaultInput, Values: ids, Mask: mask},
		{Name: startColumn, Values: number(start)},
		{Name: lastColumn, Values: number(len(tokens) - 1)},
	}}
}

func (g *Generator) run(ctx context.Context, capacity int, chunk *data.Batch) ([]float32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	_, outputs, err := g.model.run(ctx, g.purposes[capacity], chunk)
	if err != nil {
		return nil, err
	}
	return tensor.View[float32](outputs[0].Data), nil
}

// caches returns the variables of one capacity.
func (g *Generator) caches(capacity int) []*strategies.Variable {
	prefix := trace.CachePrefix(capacity)
	return keep(g.model.Variables(), func(v *strategies.Variable) bool { return strings.HasPrefix(v.Name, prefix) })
}

// moveTo gives the caches of a capacity the text so far. The rest is zeros, since a mask would not hide an earlier text's NaN.
func (g *Generator) moveTo(ctx context.Context, capacity int) error {
	strategy := g.model.Strategy()
	for _, v := range g.caches(capacity) {
		// Reading first has the device take all new variables, so that the strategy does not hold each value until the next run.
		if _, err := strategy.Views(ctx, v); err != nil {
			return err
		}
		value := tensor.New(v.DType, v.Shape)
		if g.cached > 0 {
			name := strings.TrimPrefix(v.Name, trace.CachePrefix(capacity))
			if err := g.copyCache(ctx, name, value, capacity); err != nil {
				return err
			}
		}
		if err := strategy.Restore(v, value); err != nil {
			return err
		}
	}
	g.capacity = capacity
	return nil
}

// copyCache puts the present cache of that name at the start of one of a larger capacity.
func (g *Generator) copyCache(ctx context.Context, name string, larger *tensor.Tensor, capacity int) error {
	strategy := g.model.Strategy()
	v := strategy.Lookup(trace.CachePrefix(g.capacity) + name)
	axis := -1
	for i := range larger.Shape {
		if v != nil && v.DType == larger.DType && larger.Shape[i] == capacity && slices.Equal(v.Shape, larger.Shape.With(i, g.capacity)) {
			axis = i
		}
	}
	if axis < 0 {
		return fmt.Errorf("the architecture's cache %q is not the same for %d positions as for %d", name, capacity, g.capacity)
	}
	present, err := strategy.Peek(ctx, v)
	if err != nil {
		return err
	}
	positionBytes := v.Shape[axis+1:].Size() * v.DType.Size()
	for line := range v.Shape[:axis].Size() {
		copy(larger.Data[line*capacity*positionBytes:], present.Data[line*g.capacity*positionBytes:][:g.cached*positionBytes])
	}
	return nil
}
