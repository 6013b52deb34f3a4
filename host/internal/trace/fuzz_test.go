package trace

// A script is bytes that a player turns into host calls, as a guest would make them: first as a layer, and then as an optimizer
// or as a method. Moves that the host refuses are dropped, so that nearly every script ends in a program that runs.

import (
	"context"
	"errors"
	goflag "flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/cpu"
	"github.com/trainhost/trainhost/devices/reference"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/internal/test/wattest"
	"github.com/trainhost/trainhost/strategies"
)

// identity is a layer that returns its input, and a kernel that copies as many bytes as its attributes have.
const identity = `
(import "trainhost_v1" "describe" (func $describe (param i32 i32)))
(import "trainhost_v1" "count" (func $count (param i32 i32 i32) (result i32)))
(import "trainhost_v1" "get_handle" (func $get (param i32 i32 i32 i32) (result i32)))
(import "trainhost_v1" "put_handle" (func $put (param i32 i32 i32 i32)))
(import "trainhost_v1" "get_string" (func $string (param i32 i32 i32 i32 i32 i32) (result i32)))
(import "trainhost_v1" "read_buffer" (func $read (param i32 i32 i32)))
(import "trainhost_v1" "write_buffer" (func $write (param i32 i32 i32)))
(memory (export "memory") 1)
(data (i32.const 0) "inputs  outputs attributes      {\"components\":[{\"name\":\"identity\",\"kind\":\"layer\"}]}")
(func (export "trainhost_describe") (call $describe (i32.const 32) (i32.const 51)))
(func (export "trainhost_call") (param $call i32) (local $x i32) (local $size i32)
  (local.set $x (call $get (local.get $call) (i32.const 0) (i32.const 6) (i32.const 0)))
  (if (i32.eqz (call $count (local.get $call) (i32.const 16) (i32.const 10)))
    (then (call $put (local.get $call) (i32.const 8) (i32.const 7) (local.get $x)) (return)))
  (local.set $size (call $string (local.get $call) (i32.const 16) (i32.const 10) (i32.const 0) (i32.const 0) (i32.const 0)))
  (call $read (local.get $x) (i32.const 128) (local.get $size))
  (call $write (call $get (local.get $call) (i32.const 8) (i32.const 7) (i32.const 0)) (i32.const 128) (local.get $size)))`

// FuzzCalls plays scripts. What the host accepts must compile, and two steps on cpu must give what they give on reference.
func FuzzCalls(f *testing.F) {
	// Go spends up to a minute on shrinking each input that reaches new code. So many scripts do that it would do little else.
	tooltest.Check(f, goflag.Set("test.fuzzminimizetime", "0"))
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the heap is so small that it would be collected all the time
	plugins := loadPlugins(f)
	f.Add([]byte{})
	for _, data := range randomScripts(1, 16) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { newScript(plugins, data).compareDevices(t) })
}

func TestRandomCallsRunAlikeOnBothDevices(t *testing.T) {
	const scripts = 400
	plugins := loadPlugins(t)
	compared := 0
	played := map[string]bool{"reduce_gradients": true} // which is no move, since every optimizer starts with it
	for _, data := range randomScripts(0, scripts) {
		s := newScript(plugins, data)
		if !s.compareDevices(t) {
			continue
		}
		compared++
		for _, name := range strings.Fields(strings.Join(s.played, " ")) {
			played[name] = true
		}
	}
	if compared < scripts/2 {
		t.Errorf("only %d of %d scripts ran, too few to test the devices", compared, scripts)
	}
	for _, section := range abi.Table() {
		for _, f := range section.Functions {
			if f.Phase == abi.Tracing && !played[f.Name] {
				t.Errorf("no script that ran has called %s; give the player a move for it", f.Name)
			}
		}
	}
	for _, op := range publicOps {
		if !played[op.Name] {
			t.Errorf("no script that ran has applied %s; teach the player its inputs", op.Name)
		}
	}
}

func randomScripts(seed byte, count int) [][]byte {
	const size = (1 + mostMoves) * moveSize
	data := make([]byte, count*size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return slices.Collect(slices.Chunk(data, size))
}

func loadPlugins(t testing.TB) *plugin.Registry {
	plugins, err := plugin.Open(context.Background(), plugin.Config{})
	tooltest.Check(t, err)
	t.Cleanup(func() { _ = plugins.Close() })
	sgd, err := os.ReadFile("../../../examples/plugins/sgd-wat/sgd.wat")
	tooltest.Check(t, err)
	for name, text := range map[string]string{"identity.wasm": identity, "sgd.wasm": string(sgd)} {
		_, err := plugins.Load(t.Context(), name, wattest.Assemble(t, text))
		tooltest.Check(t, err)
	}
	return plugins
}

const mostMoves = 40

// script is what a plugin does, and the job that it does it in.
type script struct {
	plugins       *plugin.Registry
	data          []byte
	strategy      strategies.Config
	rows, threads int
	hasMethod     bool
	// generates gives the layer's calls of cache something to write to.
	generates bool
	// moves are the layer's and then the optimizer's or the method's. Those that the host refused are nil.
	moves [][]byte
	// dropped says that the latest run met such a move, and played names the host functions and ops of its others.
	dropped bool
	played  []string
}

func newScript(plugins *plugin.Registry, data []byte) *script {
	padded := append(slices.Clone(data), make([]byte, moveSize)...)
	job := &player{choices: padded[:moveSize]}
	return &script{
		plugins: plugins, data: data, rows: oneOf(job, 4, 6, 5, 1, 19), threads: 1 + job.below(2), hasMethod: job.below(4) == 3,
		strategy:  strategies.Config{Replicas: 1 + job.below(3), Name: oneOf(job, "mirrored", "central_storage")},
		generates: job.below(2) == 1,
		moves:     slices.Collect(slices.Chunk(padded[moveSize:min(len(padded), (1+mostMoves)*moveSize)], moveSize)),
	}
}

func (s *script) layerMoves() [][]byte { return s.moves[:len(s.moves)*2/3] }
func (s *script) laterMoves() [][]byte { return s.moves[len(s.moves)*2/3:] }

// errRefused means that the host did not accept a script.
var errRefused = errors.New("refused")

var training = Mode{Mode: strategies.Mode{Training: true}}

func (s *script) newPlayer(pass *Pass, kind abi.Kind, name string) *player {
	component, _ := s.plugins.Find("identity")
	component.Name, component.Kind = "player", kind
	return &player{call: pass.newCall(Use{Component: component, Name: name}, nil)}
}

// playAll drops the moves that fail. A guest would be stopped at the first, so the script must then be traced again.
// But the player goes on while it can, to find the others without a trace for each.
func (s *script) playAll(p *player, moves [][]byte) ([]*graph.Value, error) {
	for i, move := range moves {
		if move == nil {
			continue
		}
		scope := p.region
		played, err := p.play(move)
		if err == nil {
			s.played = append(s.played, played)
			continue
		}
		moves[i] = nil
		s.dropped = true
		if p.region != scope || p.tracer.checkGraph() != nil {
			return nil, err
		}
	}
	return p.finish()
}

// playedBatch is a replica's inputs.
type playedBatch struct{ x, ids *graph.Value }

// playLayer returns the values to compare, and a loss that depends on all of them.
func (s *script) playLayer(t *Tracer, mode Mode, batch playedBatch) (shown []*graph.Value, loss *graph.Value, err error) {
	if s.generates {
		mode.Cache = &Cache{Start: t.Scalar(tensor.Int32, 1), Capacity: 5}
	}
	pass := t.NewPass(mode)
	p := s.newPlayer(pass, abi.KindLayer, "layer")
	err = errors.Join(
		p.keep(p.CreateVariable("w", p.recordWith("shape", []int{4, 4}, "initializer", "he_normal"))),
		p.keep(p.ReadVariable(p.variable())),
		p.keep(p.handOutOne(batch.ids, nil)),
		p.keep(p.handOutOne(t.Reshape(batch.x, tensor.Shape{t.Rows(), 2, 2, 1}), nil)),
		p.keep(p.handOutOne(batch.x, nil)),
	)
	if err == nil {
		err = p.keep(p.Op("matmul", []Handle{p.tensors[3], p.tensors[0]}, 0))
	}
	if err == nil {
		shown, err = s.playAll(p, s.layerMoves())
	}
	if err != nil || slices.Contains(pass.Losses, nil) {
		return nil, nil, errors.Join(errRefused, err)
	}
	loss = t.Scalar(tensor.Float32, 0)
	for _, value := range slices.Concat(shown, pass.Losses) {
		loss = t.Add(loss, t.Sum(t.Op("tanh", t.Cast(value, tensor.Float32))))
	}
	for _, summary := range pass.Summaries {
		shown = append(shown, summary.Share)
	}
	return shown, loss, nil
}

func trainableOf(t *Tracer) []*strategies.Variable {
	return slices.DeleteFunc(slices.Clone(t.Strategy().Variables()), func(v *strategies.Variable) bool { return !v.Trainable })
}

func (s *script) playPlainStep(t *Tracer, batch playedBatch) ([]*graph.Value, error) {
	shown, loss, err := s.playLayer(t, training, batch)
	if err != nil {
		return nil, err
	}
	gradients, err := t.VariableGradients(loss, t.Op("per_replica", t.Scalar(tensor.Float32, 1)), trainableOf(t))
	if err != nil || len(gradients) == 0 {
		return shown, err
	}
	tx := t.Begin(strategies.StepPolicy{})
	update := tx.Open([]strategies.Term{{Gradients: gradients}}, strategies.Clipping{})
	p := s.newPlayer(t.wrap(update.Pass, training), abi.KindOptimizer, LoneOptimizer)
	p.optimizer = &optimizerCall{update: update}
	for position, gradient := range update.Local {
		p.optimizer.positions = append(p.optimizer.positions, position)
		p.optimizer.records = append(p.optimizer.records, &record{})
		p.variables = append(p.variables, p.grant(&variableRef{Variable: gradient.Variable}))
	}
	if err := errors.Join(p.MergeCall(nil), p.ReduceGradients()); err != nil {
		return nil, err
	}
	for _, r := range p.optimizer.records {
		p.tensors = append(p.tensors, (*r)["gradient"].([]Handle)...)
	}
	p.shown = slices.Clone(p.tensors)
	more, err := s.playAll(p, s.laterMoves())
	if err != nil {
		return nil, err
	}
	_, err = tx.Commit()
	return append(shown, more...), err
}

// trace returns the step, and that of its plots or nil.
func (s *script) trace(t *Tracer) (*strategies.Step, *Plots, error) {
	batch := playedBatch{
		x:   t.Input("x", tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{t.Rows(), 4}}, true),
		ids: t.Input("ids", tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{t.Rows()}}, true),
	}
	play := s.playPlainStep
	if s.hasMethod {
		play = s.playMethod
	}
	shown, err := play(t, batch)
	if err != nil || s.dropped {
		return nil, nil, errors.Join(errRefused, err)
	}
	step, err := t.Finish(shown...)
	if err != nil {
		return nil, nil, err
	}
	plots, err := t.TracePlots()
	return step, plots, err
}

// compile returns the program of the plots if there are any, and then that of the step.
func (s *script) compile(ctx context.Context, strategy *strategies.Strategy) ([]*strategies.Program, error) {
	session := &Session{Plugins: s.plugins, Strategy: strategy, Limits: Limits{Nodes: 20_000, LoopNodes: 50_000}, Logger: zap.NewNop()}
	plotSteps, steps := map[int]*strategies.Step{}, map[int]*strategies.Step{}
	for _, rows := range slices.Compact(strategy.Shards(s.rows)) {
		step, plots, err := s.trace(session.NewTracer(ctx, rows))
		if err != nil {
			return nil, errors.Join(errRefused, err)
		}
		steps[rows] = step
		if plots != nil {
			plotSteps[rows] = plots.Step
		}
	}
	var programs []*strategies.Program
	for _, byRows := range []map[int]*strategies.Step{plotSteps, steps} {
		if len(byRows) < len(steps) {
			continue
		}
		program, err := strategy.Compile(s.rows, func(rows int) (*strategies.Step, error) {
			// Replicas must have the same outputs, which a real step sees to.
			if len(byRows[rows].Graph().Outputs) != len(byRows[strategy.Shards(s.rows)[0]].Graph().Outputs) {
				return nil, errRefused
			}
			return byRows[rows], nil
		})
		if err != nil && program == nil { // it never reached the device
			err = errors.Join(errRefused, err)
		}
		if err != nil {
			return nil, err
		}
		programs = append(programs, program)
	}
	return programs, nil
}

// run takes two steps and reads the variables, on reference and on a second device. It closes that unless a move was dropped.
func (s *script) run(ctx context.Context, second devices.Device) (*paired, error) {
	device := &paired{Device: reference.New(), second: second}
	s.strategy.Device = device
	s.dropped, s.played = false, nil
	strategy, err := strategies.New(s.strategy)
	if err != nil {
		return nil, err
	}
	programs, err := s.compile(ctx, strategy)
	if s.dropped {
		return s.run(ctx, second)
	}
	defer device.Close()
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	for batch := range int64(2) {
		for _, program := range programs {
			for replica, rows := range strategy.Shards(s.rows) {
				fill(program.Feeds[replica], rows, batch, random)
			}
			if _, err := program.Run(ctx, batch); err != nil {
				return nil, err
			}
		}
	}
	for _, v := range strategy.Variables() {
		if _, err := strategy.Value(ctx, v); err != nil {
			return nil, err
		}
	}
	return device, nil
}

func fill(feed devices.Feed, rows int, batch int64, random *rand.Rand) {
	x := tensor.New(tensor.Float32, tensor.Shape{rows, 4})
	ids := tensor.New(tensor.Int32, tensor.Shape{rows})
	for i := range 4 * rows {
		x.Set(i, random.NormFloat64())
		ids.Set(i/4, float64(random.IntN(2)))
	}
	feed["x"] = x
	feed["ids"] = ids
	feed[StepInput] = tensor.Scalar(tensor.Int64, float64(batch))
}

// isBadValue holds for the errors that a step may have, whatever the host checked.
func isBadValue(err error) bool {
	_, isIndex := errors.AsType[*graph.RangeError](err)
	_, isMatrix := errors.AsType[*graph.MatrixError](err)
	return isIndex || isMatrix
}

// compareDevices reports whether the script ran.
func (s *script) compareDevices(t *testing.T) bool {
	device, err := cpu.New(cpu.Config{Threads: s.threads})
	tooltest.Check(t, err)
	results, err := s.run(t.Context(), device)
	switch {
	case errors.Is(err, errRefused), isBadValue(err) && !errors.Is(err, errSecond):
		return false
	case err != nil && !isBadValue(err):
		t.Fatalf("%v\ninput: %q", err, s.data)
	case err == nil:
		err = results.compare(1)
	}
	if err == nil {
		return true
	}
	if listing, sensitive := s.isSensitive(t.Context()); !sensitive {
		t.Fatalf("cpu: %v\n%s\ninput: %q", err, listing, s.data)
	}
	return false
}

// compare allows a share of the tolerance.
func (d *paired) compare(share float64) error {
	for i, want := range d.want {
		got := d.got[i]
		if !got.Type().Equal(want.Type()) {
			return fmt.Errorf("result %d is %v, but %v on reference", i, got.Type(), want.Type())
		}
		for at := range want.Shape.Size() {
			if !near(got.At(at), want.At(at), share) {
				return fmt.Errorf("element %d of result %d of %d is %v, but %v on reference", at, i, len(d.want), got.At(at), want.At(at))
			}
		}
	}
	return nil
}

// near allows a share of the tolerance. Which value that is not finite comes out depends on the order of a sum.
func near(got, want, share float64) bool {
	finite := func(x float64) bool { return x-x == 0 }
	if !finite(got) || !finite(want) {
		return finite(got) == finite(want)
	}
	return math.Abs(got-want) <= share*1e-3*max(1, math.Abs(want))
}

// isSensitive reports whether errors of the size of rounding change the script's results, so that no tolerance suits it.
func (s *script) isSensitive(ctx context.Context) (listing string, sensitive bool) {
	for seed := range 16 {
		device := &noisy{Device: reference.New(), seed: seed}
		results, err := s.run(ctx, device)
		if isBadValue(err) || (err == nil && results.compare(0.25) != nil) {
			return "", true
		}
		listing = fmt.Sprintln(device.listing.String(), err)
	}
	return listing, false
}
