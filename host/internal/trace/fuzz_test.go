package trace

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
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

// FuzzCalls plays host calls as a layer and then as an optimizer. What the host
// accepts must compile, and two steps on cpu must give what they give on reference.
func FuzzCalls(f *testing.F) {
	plugins := loadIdentity(f)
	f.Add([]byte{})
	for _, data := range randomScripts(1, 16) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { compareDevices(t, plugins, data) })
}

func TestRandomCallsRunAlikeOnBothDevices(t *testing.T) {
	const scripts = 300
	plugins, compared := loadIdentity(t), 0
	for _, data := range randomScripts(0, scripts) {
		if compareDevices(t, plugins, data) {
			compared++
		}
	}
	if compared < scripts/2 {
		t.Errorf("only %d of %d scripts ran, too few to test the devices", compared, scripts)
	}
}

func randomScripts(seed byte, count int) [][]byte {
	const size = (1 + mostMoves) * moveSize
	data := make([]byte, count*size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return slices.Collect(slices.Chunk(data, size))
}

func loadIdentity(t testing.TB) *plugin.Registry {
	plugins, err := plugin.Open(context.Background(), plugin.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = plugins.Close() })
	if _, err := plugins.Load(t.Context(), "identity.wasm", wattest.Assemble(t, identity)); err != nil {
		t.Fatal(err)
	}
	return plugins
}

const mostMoves = 32

// script is what a plugin does, and the job that it does it in.
type script struct {
	plugins  *plugin.Registry
	strategy strategies.Config
	rows     int
	// moves are the layer's and then the optimizer's. Those that the host refused are nil.
	moves [][]byte
}

// errRefused means that the host did not accept a script, and errDropped that it may without one of its moves.
var errRefused, errDropped = errors.New("refused"), errors.New("a move was dropped")

func (s *script) playAll(p *player, moves [][]byte) ([]*graph.Value, error) {
	for i, move := range moves {
		if move != nil && p.play(move) != nil { // a guest would be stopped, so the trace cannot go on
			moves[i] = nil
			return nil, errDropped
		}
	}
	return p.finish()
}

func (s *script) trace(t *Tracer) (*strategies.Step, error) {
	component, _ := s.plugins.Find("identity")
	training := Mode{Mode: strategies.Mode{Training: true}}
	pass := t.NewPass(training)
	layer := &player{call: pass.newCall(Use{Component: component, Name: "layer"}, nil)}
	input := func(name string, of tensor.Type) *graph.Value {
		return t.Call("input", graph.Attrs{"name": name, "dtype": of.DType, "shape": of.Shape, "per_replica": true})
	}
	x := input("x", tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{t.Rows(), 4}})
	ids := input("ids", tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{t.Rows()}})
	err := errors.Join(
		layer.keep(layer.CreateVariable("w", layer.recordWith("shape", []int{4, 4}, "initializer", "he_normal"))),
		layer.keep(layer.ReadVariable(layer.variables[0])),
		layer.keep(layer.handOutOne(ids, nil)),
		layer.keep(layer.handOutOne(t.Reshape(x, tensor.Shape{t.Rows(), 2, 2, 1}), nil)),
		layer.keep(layer.handOutOne(x, nil)),
	)
	if err == nil {
		err = layer.keep(layer.Op("matmul", []Handle{layer.tensors[3], layer.tensors[0]}, 0))
	}
	if err != nil {
		return nil, err
	}
	split := len(s.moves) * 3 / 4
	shown, err := s.playAll(layer, s.moves[:split])
	if err != nil {
		return nil, err
	}
	loss := t.Scalar(tensor.Float32, 0)
	for _, value := range slices.Concat(shown, pass.Losses) {
		loss = t.Add(loss, t.Sum(t.Op("tanh", t.Cast(value, tensor.Float32))))
	}
	for _, summary := range pass.Summaries {
		shown = append(shown, summary.Share)
	}
	trainable := slices.DeleteFunc(slices.Clone(t.Strategy().Variables()), func(v *strategies.Variable) bool { return !v.Trainable })
	gradients, err := t.VariableGradients(loss, t.Op("per_replica", t.Scalar(tensor.Float32, 1)), trainable)
	if err != nil {
		return nil, err
	}
	if len(gradients) > 0 {
		component.Kind = abi.KindOptimizer
		tx := t.Begin(strategies.StepPolicy{})
		update := tx.Open([]strategies.Term{{Gradients: gradients}}, strategies.Clipping{})
		optimizer := &player{call: t.wrap(update.Pass, training).newCall(Use{Component: component, Name: LoneOptimizer}, nil)}
		more, err := s.optimize(optimizer, update, s.moves[split:])
		if err == nil {
			_, err = tx.Commit()
		}
		if err != nil {
			return nil, err
		}
		shown = append(shown, more...)
	}
	return t.Finish(shown...)
}

func (s *script) optimize(p *player, update *strategies.Update, moves [][]byte) ([]*graph.Value, error) {
	p.optimizer = &optimizerCall{update: update}
	for _, gradient := range update.Local {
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
	return s.playAll(p, moves)
}

// run returns the outputs of two steps, and then the variables.
func (s *script) run(ctx context.Context, device devices.Device) (results []*tensor.Tensor, err error) {
	defer device.Close()
	s.strategy.Device = device
	strategy, err := strategies.New(s.strategy)
	if err != nil {
		return nil, err
	}
	session := &Session{Plugins: s.plugins, Strategy: strategy, Logger: zap.NewNop()}
	// Replicas must have the same outputs, which a real step sees to.
	var outputs []int
	program, err := strategy.Compile(s.rows, func(rows int) (*strategies.Step, error) {
		step, err := s.trace(session.NewTracer(ctx, rows))
		if err != nil {
			return nil, errors.Join(errRefused, err)
		}
		if outputs = append(outputs, len(step.Graph().Outputs)); outputs[0] != outputs[len(outputs)-1] {
			return nil, errRefused
		}
		return step, nil
	})
	if err != nil && program == nil { // it never reached the device
		err = errors.Join(errRefused, err)
	}
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 2))
	for batch := range int64(2) {
		for replica, rows := range strategy.Shards(s.rows) {
			x, ids := tensor.New(tensor.Float32, tensor.Shape{rows, 4}), tensor.New(tensor.Int32, tensor.Shape{rows})
			for i := range 4 * rows {
				x.Set(i, random.NormFloat64())
				ids.Set(i/4, float64(random.IntN(2)))
			}
			program.Feeds[replica]["x"], program.Feeds[replica]["ids"] = x, ids
		}
		outputs, err := program.Run(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, output := range slices.Concat(outputs...) {
			results = append(results, output.Clone())
		}
	}
	for _, v := range strategy.Variables() {
		value, err := strategy.Value(ctx, v)
		if err != nil {
			return nil, err
		}
		results = append(results, value)
	}
	return results, nil
}

// compareDevices reports whether the script ran.
func compareDevices(t *testing.T, plugins *plugin.Registry, data []byte) bool {
	data = append(slices.Clone(data), make([]byte, moveSize)...)
	job := &player{choices: data[:moveSize]}
	s := &script{plugins: plugins, rows: oneOf(job, 4, 6, 5, 1, 19), strategy: strategies.Config{Replicas: 1 + job.below(3), Name: oneOf(job, "mirrored", "central_storage")}}
	s.moves = slices.Collect(slices.Chunk(data[moveSize:min(len(data), (1+mostMoves)*moveSize)], moveSize))
	want, err := s.run(t.Context(), reference.New())
	for errors.Is(err, errDropped) {
		want, err = s.run(t.Context(), reference.New())
	}
	if _, outside := errors.AsType[*graph.RangeError](err); outside || errors.Is(err, errRefused) {
		return false
	}
	if err != nil {
		t.Fatalf("reference: %v\ninput: %q", err, data)
	}
	device, err := cpu.New(cpu.Config{Threads: 1 + job.below(2)})
	if err != nil {
		t.Fatal(err)
	}
	got, err := s.run(t.Context(), device)
	if err != nil {
		t.Fatalf("cpu: %v\ninput: %q", err, data)
	}
	for i, w := range want {
		if !got[i].Type().Equal(w.Type()) {
			t.Fatalf("result %d is %v on cpu, but %v on reference\ninput: %q", i, got[i].Type(), w.Type(), data)
		}
		for at := range w.Shape.Size() {
			if g := got[i].At(at); !near(g, w.At(at), 1) {
				if listing, sensitive := s.isSensitive(t.Context(), want); !sensitive {
					t.Fatalf("element %d of result %d of %d is %v on cpu, but %v on reference\n%s\ninput: %q", at, i, len(want), g, w.At(at), listing, data)
				}
				return false
			}
		}
	}
	return true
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
func (s *script) isSensitive(ctx context.Context, want []*tensor.Tensor) (listing string, sensitive bool) {
	for seed := range 8 {
		device := &noisy{Device: reference.New(), seed: seed}
		got, err := s.run(ctx, device)
		if err != nil {
			return "", true
		}
		for i, w := range want {
			if !slices.EqualFunc(got[i].Float64s(), w.Float64s(), func(g, w float64) bool { return near(g, w, 0.25) }) {
				return "", true
			}
		}
		listing = device.listing.String()
	}
	return listing, false
}

// noisy is a device that disturbs each rounded result, and flushes tiny ones to zero as cpu does. With seed 0 it only rounds them.
type noisy struct {
	devices.Device
	seed    int
	listing strings.Builder
}

func (d *noisy) Compile(p devices.Program) (devices.Executable, error) {
	var disturbed devices.Program
	for replica, g := range p.Replicas {
		// Equal expressions get equal errors, on every replica, so that mirrored values stay so.
		digests := map[*graph.Node]uint32{}
		finished, err := graph.Rewrite(g, func(b *graph.Builder, n *graph.Node, operands []*graph.Value) ([]*graph.Value, error) {
			text, inputs := fmt.Sprint(d.seed, n.Op.Name), []int{}
			for _, input := range n.Inputs {
				if inputs = append(inputs, input.Node.ID); !n.Op.Collective {
					text += fmt.Sprint(" ", digests[input.Node])
				}
			}
			if digests[n] = crc32.ChecksumIEEE([]byte(text)); replica == 0 {
				fmt.Fprintln(&d.listing, n.ID, n.Op.Name, inputs, n.Outputs, n.Attrs)
			}
			results := slices.Clone(b.Copy(n, operands))
			for i, v := range results {
				if d.seed == 0 { // reference keeps float32 values wider, except where they pass through the host
					results[i] = b.Call("host_call", graph.Attrs{"func": copier{}, "results": []tensor.Type{v.Type}}, v)
				} else if v.DType.IsFloat() && !n.Op.Exact && n.Op.Name != "host_call" {
					results[i] = disturb(b, v, float64(digests[n]%9)/2-2)
				}
			}
			return results, nil
		})
		if err != nil {
			return nil, err
		}
		disturbed.Replicas = append(disturbed.Replicas, finished)
	}
	return d.Device.Compile(disturbed)
}

func disturb(b *graph.Builder, v *graph.Value, units float64) *graph.Value {
	unit := map[tensor.DType]float64{tensor.Float32: 0x1p-22, tensor.Float16: 0x1p-10, tensor.BFloat16: 0x1p-7}[v.DType]
	tiny := b.Op("less", b.Op("abs", v), b.Scalar(v.DType, 0x1p-126))
	return b.Select(tiny, b.Scale(v, 0), b.Scale(v, 1+units*unit))
}

type copier struct{}

func (copier) Key() string { return "copy" }

func (copier) Call(_ context.Context, _ int, inputs, outputs []*tensor.Tensor) error {
	copy(outputs[0].Data, inputs[0].Data)
	return nil
}
