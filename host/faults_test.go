package host_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/trainhost/trainhost/host"
)

// fault is a module that must be stopped, and the end of the message for it.
type fault struct {
	name   string
	guest  guest
	limits host.Limits
	sets   []string
	want   string
}

const (
	inProbe     = `layer "p": probe (probe.wasm): `
	applyKernel = `(local.set $x (call $apply_kernel (local.get $x)))`
	inKernel    = `step 1: in "p", probe (probe.wasm): kernel "k": `
	beginMerge  = `(call $merge_call (i32.const 0) (i32.const 0))`
	applyTanh   = `(local.set $x (call $op $"tanh" (call $list (local.get $x)) (i32.const 1) (i32.const 0)))`
)

func hook(body string) guest { return guest{body: body} }

// inLoop makes code the body of a scan that carries $x.
func inLoop(turns int64, code string) string {
	return fmt.Sprintf(`(drop (call $scan_begin (call $list (local.get $x)) (i32.const 1) (i32.const 0) (i32.const 0) (i64.const %d) (i32.const 0)))
		(local.set $x (i32.load (i32.const 0))) %s
		(call $scan_end (call $list (local.get $x)) (i32.const 1) (i32.const 0) (i32.const 0)) (local.set $x (i32.load (i32.const 0)))`, turns, code)
}

func misuses() []fault {
	negate := func(pointer, count string) guest {
		return hook(`(drop (call $op $"neg" ` + pointer + count + ` (i32.const 0)))`)
	}
	negateOne := func(handle string) guest { return negate(`(call $list `+handle+`)`, `(i32.const 1)`) }
	inKernelRun := func(code string) guest { return guest{body: applyKernel, kernel: code} }
	const stale = "a handle is left over from an earlier call; handles last for one call, so ask for variables again by name"
	twoLayers := []string{"model=[{type: probe, name: first}, {type: probe, name: p}, {type: dense, units: 3}]"}
	return []fault{
		{name: "nested merge_call", guest: hook(beginMerge + beginMerge), want: inProbe + "merge_call: this is already the cross-replica context; merge calls do not nest"},
		{name: "merge_call never returns", guest: hook(beginMerge), want: inProbe + "it returned inside merge_call, without calling merge_return"},
		{name: "endless recursion", guest: guest{body: `(call $f)`, fields: `(func $f (call $f))`},
			want: inProbe + "the plugin overflowed its call stack of 50 MB; look for endless recursion"},
		{name: "null handle", guest: negateOne(`(i32.const 0)`), want: inProbe + "op: neg: a handle is 0, which stands for nothing; look for a tensor or variable that was never set"},
		{name: "forged handle", guest: negateOne(`(i32.const -1)`), want: inProbe + "op: neg: a handle was never given out by the host"},
		{name: "wrong kind of handle", guest: negateOne(`(local.get $call)`), want: inProbe + "op: neg: it needs a tensor, but got the handle of a record"},
		{name: "tensor as variable", guest: hook(`(drop (call $read_variable (local.get $x)))`),
			want: inProbe + "read_variable: it needs a variable, but got the handle of a tensor"},
		{name: "stale handle", sets: twoLayers, want: inProbe + "put_handle: " + stale,
			guest: hook(`(if (global.get $kept) (then (local.set $x (global.get $kept)))) (global.set $kept (local.get $x))`)},
		{name: "another layer's variable", sets: twoLayers, want: inProbe + "assign: " + stale,
			guest: hook(`(if (global.get $kept) (then (drop (call $assign (global.get $kept) (call $scalar (f64.const 1)) (i32.const 0)))))
				(global.set $kept (call $create_variable $"v" (i32.const 0)))`)},
		{name: "another layer's variable by path", guest: hook(`(drop (call $create_variable $"../dense/kernel" (i32.const 0)))`),
			want: inProbe + `create_variable: "../dense/kernel" cannot name a variable: use 1 to 128 letters, digits, _ and -`},
		{name: "pointer outside memory", guest: negate(`(i32.const -2)`, `(i32.const 1)`),
			want: inProbe + "op: inputs: 4 bytes at address 0xfffffffe lie outside the plugin's memory of 2 MiB"},
		{name: "length that overflows", guest: negate(`(i32.const 0)`, `(i32.const 1073741825)`),
			want: inProbe + "op: inputs has length 1073741825; the limit is 4194304"},
		{name: "long string", guest: hook(`(call $log (i32.const 0) (i32.const -1))`),
			want: inProbe + "log: message has length 4294967295; the limit is 16777216"},
		{name: "buffer of another size", guest: inKernelRun(`(call $read_buffer (local.get $x) (i32.const 0) (i32.const 65))`),
			want: inKernel + "read_buffer: the buffer is float32[4, 4], which takes 64 bytes, not 65"},
		{name: "write to an input", guest: inKernelRun(`(call $write_buffer (local.get $x) (i32.const 0) (i32.const 64))`),
			want: inKernel + "write_buffer: the buffer is an input; only outputs can be written"},
		{name: "tracing in a kernel", guest: inKernelRun(applyTanh), want: inKernel + "op is available only while a component is traced"},
		{name: "gather out of range", want: `step 1: in "p", probe (probe.wasm): index 4 is out of range: it must be from 0 to 3`,
			guest: hook(`(local.set $h (call $op $"gather" (call $pair (local.get $x) (call $index (f64.const 4))) (i32.const 2) (i32.const 0)))
				(call $summary $"s" (local.get $h))`)},
		{name: "scatter out of range", want: `step 1: in "p", probe (probe.wasm): index -1 is out of range: it must be from 0 to 2`,
			guest: hook(`(local.set $h (call $int $"shape" (i64.const 3))) (call $put_int (local.get $h) $"trainable" (i64.const 0))
				(drop (call $scatter_add (call $create_variable $"v" (local.get $h)) (call $index (f64.const -1)) (call $index_weight) (i32.const 0)))`).
				with(`(func $index_weight (result i32) (call $op $"cast" (call $list (call $index (f64.const 1))) (i32.const 1) (call $int $"dtype" (i64.const 1))))`)},
		{name: "control characters", guest: hook(`(call $fail $"\x1b[2J\nok")`), want: inProbe + `\x1b[2J\nok`},
		{name: "cycle of components", want: inProbe + "call_component: components call each other in a cycle: probe -> probe",
			guest: hook(`(drop (call $call_component $"probe" $"inner" (i32.const 0) (call $list (local.get $x)) (i32.const 1)))`)},
	}
}

func (g guest) with(fields string) guest {
	g.fields = fields
	return g
}

// excesses go past each limit. Where a finite module must do so, it is sized for a limit of that many nodes.
func excesses(nodes int) []fault {
	describing := func(fields string) guest {
		return guest{description: `{"components": [{"name": "probe", "kind": "layer", ` + fields + `}]}`}
	}
	variable := func(length int) guest {
		return hook(fmt.Sprintf(`(local.set $h (call $create_variable $"v" (call $int $"shape" (i64.const %d))))`, length))
	}
	const tooManyNodes = "the step has more than 1000 nodes; raise --max-nodes if that is intended"
	const tooMuchTraced = "the trace's records and constants take more than 1 MiB; raise --max-trace-memory if that is intended"
	const shrink = "; use a smaller batch or model, or raise --max-memory"
	quick, fewNodes := host.Limits{PluginTime: 500 * time.Millisecond}, host.Limits{Nodes: 1000}
	const stuck = "the plugin ran for more than 500ms; if it is slow rather than stuck, raise --max-plugin-time"
	return []fault{
		{name: "module size", limits: host.Limits{ModuleSize: 1024}, want: "probe.wasm is larger than 1.0 KiB; if that is expected, raise --max-module-size"},
		{name: "time", guest: hook(`(loop (br 0))`), limits: quick, want: inProbe + stuck},
		{name: "time in a kernel", guest: guest{body: applyKernel, kernel: `(loop (br 0))`}, limits: quick, want: inKernel + stuck},
		{name: "time in a loop's kernel", limits: quick,
			guest: guest{body: inLoop(1_000_000, applyKernel), kernel: repeated(100_000, "")},
			want:  inKernel + "it ran for more than 500ms over the turns of its loop in one step; if that is intended, raise --max-plugin-time"},
		{name: "turns", guest: hook(inLoop(1<<40, applyTanh)),
			want: inProbe + "scan_begin: the loop has 1099511627776 turns, and a step's loops may run 1e+09 nodes; raise --max-loop-nodes if that is intended"},
		{name: "plugin memory", limits: host.Limits{PluginMemory: 64 << 20},
			guest: hook(`(loop (memory.fill (i32.shl (memory.grow (i32.const 16)) (i32.const 16)) (i32.const 1) (i32.const 1048576)) (br 0))`),
			want:  inProbe + "the plugin needs more than 64 MiB of memory; if that is expected, raise --max-plugin-memory"},
		{name: "handles", guest: hook(`(loop (drop (call $scalar (f64.const 1))) (br 0))`), limits: host.Limits{Handles: 1000},
			want: inProbe + "scalar: the call has made 1000 handles, which is the limit; raise --max-handles if that is intended"},
		{name: "nodes", guest: hook(`(loop ` + applyTanh + ` (br 0))`), limits: fewNodes, want: inProbe + "op: " + tooManyNodes},
		{name: "wide nodes", limits: fewNodes, want: inProbe + "op: " + tooManyNodes,
			guest: hook(repeated(2000, `(i32.store offset=65536 (i32.shl (local.get $i) (i32.const 2)) (local.get $x))`) +
				`(loop (drop (call $op $"concat" (i32.const 65536) (i32.const 2000) (call $int $"axis" (i64.const 0)))) (br 0))`)},
		{name: "nodes of gradients", guest: hook(repeated(nodes*6/10, applyTanh)), limits: fewNodes, want: `the gradient of probe (probe.wasm) in "p": ` + tooManyNodes,
			sets: []string{"model=[{type: dense, units: 3}, {type: probe, name: p}]"}},
		{name: "nodes times replicas", guest: hook(repeated(nodes*6/10, applyTanh)), limits: fewNodes, sets: []string{"strategy={type: mirrored, replicas: 1024}"},
			want: "the step has more than 1000 nodes over its 1024 replicas, most of them from probe (probe.wasm); use fewer replicas, or raise --max-nodes"},
		{name: "variables", limits: host.Limits{Variables: 10},
			guest: hook(repeated(1<<30, `(drop (call $create_variable (call $name (local.get $i)) (i32.const 8) (i32.const 0)))`)),
			want:  inProbe + "create_variable: the job has 10 variables, which is the limit; raise --max-variables if that is intended"},
		{name: "trace memory", limits: host.Limits{TraceMemory: 1 << 20}, want: inProbe + "put_string: " + tooMuchTraced,
			guest: hook(`(loop (call $put_string (local.get $call) $"s" (i32.const 0) (i32.const 65536)) (br 0))`)},
		{name: "traced initializers", limits: host.Limits{TraceMemory: 1 << 20}, want: inProbe + "create_variable: " + tooMuchTraced,
			guest: hook(`(local.set $x (call $scalar (f64.const 1)))` + repeated(1000, applyTanh) +
				`(call $put_handle (local.tee $h (call $new_record)) $"initial_value" (local.get $x))` +
				repeated(1<<30, `(drop (call $create_variable (call $name (local.get $i)) (i32.const 8) (local.get $h)))`))},
		{name: "summaries", guest: hook(repeated(1<<30, `(call $summary (call $name (local.get $i)) (i32.const 8) (local.get $x))`)),
			want: inProbe + "summary: the step has 4096 summaries, which is the limit"},
		{name: "scopes", guest: hook(`(loop (call $outside_begin) (br 0))`), want: inProbe + "outside_begin: conditionals and other scopes nest more than 256 deep"},
		{name: "shape", guest: variable(1 << 62), want: inProbe + `create_variable: variable "p/v": shape [4611686018427387904] has more than 2^40 elements`},
		{name: "huge variable", guest: variable(1 << 40), limits: host.Limits{JobMemory: 1 << 30},
			want: "the job needs 12 TiB of memory, and the limit is 1.0 GiB: 4.0 TiB for variables, 8.0 TiB to initialize and save them, " +
				`less than 1 MiB for a step and less than 1 MiB for data; the largest tensor is float32[1099511627776], the variable "p/v"` + shrink},
		{name: "huge tensor", limits: host.Limits{JobMemory: 1 << 30},
			want:  `the largest tensor is int32[1099511627776], from probe (probe.wasm) in "p", which takes 4.0 TiB of memory, and the limit is 1.0 GiB` + shrink,
			guest: hook(`(call $summary $"s" (call $op $"iota" (i32.const 0) (i32.const 0) (call $int $"length" (i64.const 1099511627776))))`)},
		{name: "copies and slots", limits: host.Limits{JobMemory: 1 << 30},
			want: `for data; the largest tensor is float32[4, 20000000], the variable "dense/kernel"` + shrink,
			sets: []string{"model=[{type: probe}, {type: dense, units: 20000000}]", "optimizer=adam", "strategy={type: mirrored, replicas: 2, device: reference}"}},
		{name: "huge window", sets: []string{`data.train="random:4x4x1:3"`, "model=[{type: probe}, {type: conv2d, filters: 3, kernel_size: 5001, padding: same}, {type: global_avg_pool2d}]"},
			want: "with a 5001x5001 window on [4, 4, 4, 1], the step's convolutions need more than 16777216 table entries; use smaller windows, strides or images"},
		{name: "huge data", limits: host.Limits{JobMemory: 1 << 30}, sets: []string{`data.train="random:2000000:3"`},
			want: "training data: random:2000000:3 takes 3.8 GiB of memory, and --max-memory leaves 1.0 GiB for it; use less data, or raise --max-memory"},
		{name: "preparation", guest: hook(`(loop (br 0))`), limits: host.Limits{PrepareTime: 50 * time.Millisecond},
			want: "preparing the graph of stock, probe.wasm took more than 50ms; if that is expected, raise --max-prepare-time"},
		{name: "description", guest: describing(`"doc": "` + strings.Repeat("a", 1<<20) + `"`),
			want: "probe.wasm: describe: the description has 1048639 bytes, and the limit is 1048576; shorten its docs, or split the module"},
		{name: "options", guest: describing(`"options": [{}` + strings.Repeat(", {}", 1000) + `]`),
			want: `probe.wasm: component "probe": it has 1001 options, and the limit is 1000`},
		{name: "choices", guest: describing(`"options": [{"name": "o", "type": "string", "choices": ["a\nb"]}]`),
			want: `probe.wasm: component "probe": "a\nb" cannot be a choice: use a short line of printable text`},
	}
}

func (f fault) run(t testing.TB, limits host.Limits) error {
	_, err := host.Train(t.Context(), probeJob(t, f.guest.write(t), f.sets...), host.Options{Dir: t.TempDir(), Limits: limits})
	return err
}

func trainedLoss(t *testing.T, g guest) float64 {
	t.Helper()
	result, err := host.Train(t.Context(), probeJob(t, g.write(t)), host.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	return result.Loss
}

func TestFaultsAreStoppedAndHarmNoLaterJob(t *testing.T) {
	before := trainedLoss(t, guest{})
	for _, f := range append(misuses(), excesses(1000)...) {
		t.Run(f.name, func(t *testing.T) {
			if err := f.run(t, f.limits); err == nil || !strings.HasSuffix(err.Error(), f.want) {
				t.Errorf("got  %v\nwant ...%s", err, f.want)
			}
		})
	}
	if after := trainedLoss(t, guest{}); after != before {
		t.Errorf("a valid job's loss is now %v, not %v", after, before)
	}
}

// BenchmarkFaults times how long the default limits take to stop each module. Run one at a time to see its peak memory.
func BenchmarkFaults(b *testing.B) {
	nodes := host.DefaultLimits().Nodes
	applyAlias := strings.Replace(applyTanh, "tanh", "stop_gradient", 1)
	after := []string{"model=[{type: dense, units: 3}, {type: probe, name: p}]"}
	accepted := []fault{
		{name: "longest chain", guest: hook(repeated(nodes*9/10, applyTanh))},
		{name: "longest chain of gradients", guest: hook(repeated(nodes/8, applyTanh)), sets: after},
		{name: "longest chain of aliases", guest: hook(repeated(nodes*4/10, applyAlias) + `(local.set $h (local.get $x))` +
			repeated(nodes*4/10, `(local.set $x (call $op $"add" (call $pair (local.get $x) (local.get $h)) (i32.const 2) (i32.const 0)))`))},
	}
	for _, f := range slices.Concat(misuses(), excesses(nodes), accepted) {
		b.Run(f.name, func(b *testing.B) {
			var err error
			for b.Loop() {
				err = f.run(b, host.Limits{})
			}
			b.Log(err)
		})
	}
}

func TestHostUsesMemoryThatGrewBetweenCalls(t *testing.T) {
	const far = "(i32.const 50000000)"
	// The host writes the layer's name, "p", in the new memory, and reads it back as the end of "exp".
	grown := hook(`(drop (memory.grow (i32.const 1000))) (i32.store16 ` + far + ` (i32.const 30821))
		(drop (call $get_string (local.get $call) $"name" (i32.const 0) (i32.add ` + far + ` (i32.const 2)) (i32.const 1)))
		(local.set $x (call $op ` + far + ` (i32.const 3) (call $list (local.get $x)) (i32.const 1) (i32.const 0)))`)
	if got, want := trainedLoss(t, grown), trainedLoss(t, hook(strings.Replace(applyTanh, "tanh", "exp", 1))); got != want {
		t.Errorf("the loss is %v, want %v", got, want)
	}
}

func TestPinning(t *testing.T) {
	path := guest{}.write(t)
	sum, other := fmt.Sprintf("%x", sha256.Sum256(guest{}.assemble(t))), strings.Repeat("a", 64)
	train := func(pin string) error {
		file := filepath.Join(filepath.Dir(path), "job.yaml")
		text := "plugins: [{path: probe.wasm, sha256: '" + pin + "'}]\nmodel: [{type: probe}, {type: dense, units: 3}]\n" +
			"loss: softmax_cross_entropy\noptimizer: sgd\ndata: {train: 'random:4:3'}\ntrain: {batch_size: 2048, steps: 1}\n"
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := host.Train(t.Context(), loadJob(t, file), host.Options{Dir: t.TempDir()})
		return err
	}
	if err := train(sum); err != nil {
		t.Error(err)
	}
	want := "probe.wasm has changed: its SHA-256 is " + sum + ", but the job expects " + other
	if err := train(other); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v, want ...%s", err, want)
	}
}

func TestCancellingBusyKernelsLeavesNothing(t *testing.T) {
	job := probeJob(t, guest{body: applyKernel, kernel: `(call $log $"busy") (loop (br 0))`}.write(t))
	plain := guest{}.write(t)
	var early uint64
	for cycle := range 200 {
		if _, err := host.Inspect(t.Context(), plain, host.Options{}); err != nil {
			t.Fatal(err)
		}
		if cycle%20 > 0 { // training loads the stock module, which takes most of the time
			continue
		}
		ctx, cancel := context.WithCancel(t.Context())
		_, err := host.Train(ctx, job, host.Options{Dir: t.TempDir(), Logger: onLog(func() { time.AfterFunc(time.Millisecond, cancel) })})
		if cancel(); !errors.Is(err, context.Canceled) {
			t.Fatalf("cycle %d ended with %v", cycle, err)
		}
		if cycle == 20 {
			early = liveHeap()
		}
	}
	if late := liveHeap(); late > early+1<<20 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
}

func onLog(do func()) *zap.Logger {
	core, _ := observer.New(zap.InfoLevel)
	return zap.New(core, zap.Hooks(func(zapcore.Entry) error {
		do()
		return nil
	}))
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only runs the finalizers
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// BenchmarkLongRun trains the built-in model on tiny images for 100,000 steps, and reports the live heap early and at the end.
func BenchmarkLongRun(b *testing.B) {
	const early, last = 10_000, 100_000
	job := loadJob(b, "", host.Set(`data={train: "random:4x4x1:10", test: "random:4x4x1:10"}`), host.Set(fmt.Sprintf("train={batch_size: 4, steps: %d}", last)))
	for b.Loop() {
		heap := map[int64]uint64{}
		_, err := host.Train(b.Context(), job, host.Options{Dir: b.TempDir(), Progress: func(p host.Progress) {
			if p.Step == early || p.Step == last {
				heap[p.Step] = liveHeap()
			}
		}})
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(heap[early]), "heap-B-at-10k")
		b.ReportMetric(float64(heap[last]), "heap-B-at-100k")
	}
}
