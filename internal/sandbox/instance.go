package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// exportInitialize is the start-up function of a WASI reactor.
const exportInitialize = "_initialize"

// Instance is a running module with its own memory. It serves one call at a
// time; only Close may be used concurrently. After any failure it is dead.
type Instance struct {
	module *Module
	guest  api.Module
	// self is the context that wazero gets, through which host functions find the instance.
	self    context.Context
	exports map[string]*export
	memory  memory
	output  output
	random  *rand.ChaCha8
	clock   uint64 // the guest's, in nanoseconds

	// The running call.
	ctx     context.Context
	state   any
	watch   stopwatch
	aborted error

	closed  atomic.Bool
	mu      sync.Mutex
	running bool
	failure error
}

type instanceKey struct{}

// export keeps what calls of one function share, so that they allocate nothing.
type export struct {
	function        api.Function
	params, results int
	stack           []uint64
}

// Instantiate makes a fresh instance, and runs the module's start function and _initialize.
func (m *Module) Instantiate(ctx context.Context) (*Instance, error) {
	in := &Instance{
		module:  m,
		exports: map[string]*export{},
		memory:  memory{limit: uint64(m.runtime.limits.Memory)},
		output:  output{module: m},
		random:  rand.NewChaCha8([32]byte{}),
	}
	in.self = context.WithValue(context.Background(), instanceKey{}, in)
	if !m.adopt(in) {
		return nil, ErrClosed
	}
	if err := in.enter(ctx, nil); err != nil {
		return nil, err
	}
	if err := in.leave(in.start()); err != nil {
		return nil, err
	}
	return in, nil
}

func (in *Instance) start() error {
	if err := in.interrupted(); err != nil {
		return err
	}
	allocator := experimental.MemoryAllocatorFunc(func(_, _ uint64) experimental.LinearMemory { return &in.memory })
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions()
	code := in.module.code
	guest, err := code.engine.InstantiateModule(experimental.WithMemoryAllocator(in.self, allocator), code.module, config)
	if err != nil {
		return in.explain(err)
	}
	in.guest = guest
	memory := guest.Memory()
	if pages := memory.Size() / pageSize; pages < code.pages {
		memory.Grow(code.pages - pages) // Load has checked the size.
	}
	for _, segment := range code.data {
		memory.Write(segment.Address, segment.Data)
	}
	if _, _, ok := in.module.Export(exportInitialize); ok {
		_, err = in.invoke(exportInitialize, nil)
	}
	return err
}

// Call runs an exported function. Host functions get state from State meanwhile.
// The error is a host function's own, the context's cause, ErrClosed or a *Trap,
// unless the call could not be made at all.
func (in *Instance) Call(ctx context.Context, state any, export string, args ...uint64) error {
	_, err := in.CallValue(ctx, state, export, args...)
	return err
}

// CallValue is Call that also returns the function's first result, or zero if it has none.
func (in *Instance) CallValue(ctx context.Context, state any, export string, args ...uint64) (uint64, error) {
	if err := in.enter(ctx, state); err != nil {
		return 0, err
	}
	result, err := in.invoke(export, args)
	if err != nil {
		err = in.addBacktrace(err)
	}
	return result, in.leave(err)
}

func (in *Instance) invoke(name string, args []uint64) (uint64, error) {
	if err := in.interrupted(); err != nil {
		return 0, err
	}
	e := in.exports[name]
	if e == nil {
		params, results, ok := in.module.Export(name)
		if !ok {
			return 0, fmt.Errorf("the plugin exports no function %q", name)
		}
		// A vector takes two slots of the stack.
		e = &export{in.guest.ExportedFunction(name), len(params), len(results), make([]uint64, 2*max(len(params), len(results)))}
		in.exports[name] = e
	}
	if len(args) != e.params {
		return 0, fmt.Errorf("the plugin's function %q takes %d parameters, but must take %d", name, e.params, len(args))
	}
	copy(e.stack, args)
	if err := e.function.CallWithStack(in.self, e.stack); err != nil {
		return 0, in.explain(err)
	}
	if e.results == 0 {
		return 0, nil
	}
	return e.stack[0], nil
}

func (in *Instance) enter(ctx context.Context, state any) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.failure != nil:
		return fmt.Errorf("the plugin cannot be called after it failed: %w", in.failure)
	case in.closed.Load():
		return ErrClosed
	case in.running:
		return errors.New("the plugin was called while it was running; a nested or concurrent call needs its own instance")
	}
	in.running, in.ctx, in.state = true, ctx, state
	in.memory.refused = false
	in.watch.reset()
	return nil
}

// leave ends the call that enter began, and returns err.
func (in *Instance) leave(err error) error {
	in.watch.lapGuest()
	in.output.finish()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.running, in.ctx, in.state, in.failure = false, nil, nil, err
	if err != nil || in.closed.Load() {
		in.closed.Store(true)
		in.release()
	}
	return err
}

// Spent returns the time of the latest call, which leaves out any suspension of the process, and the limit on it.
func (in *Instance) Spent() (spent, limit time.Duration) {
	return in.watch.spent, in.module.runtime.limits.Time
}

// State returns the state of the running call. It is nil during start-up.
func (in *Instance) State() any { return in.state }

// Context returns the context of the running call, for a host function that calls another instance.
func (in *Instance) Context() context.Context { return in.ctx }

// Bytes returns a view of the guest's memory, which is good until the guest runs again.
func (in *Instance) Bytes(ptr, size uint32) ([]byte, error) {
	return in.memory.view(ptr, uint64(size))
}

// Memory returns a view of all the guest's memory, which is good until the guest runs again.
func (in *Instance) Memory() []byte { return in.memory.bytes }

// Close frees the instance. A call that is running returns ErrClosed shortly after.
func (in *Instance) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed.Swap(true) && !in.running {
		in.release()
	}
}

// release leaves the memory to the garbage collector, because views of it may be in use.
func (in *Instance) release() {
	if in.guest != nil {
		_ = in.guest.Close(context.Background()) // The guest has no files, so nothing can fail.
	}
	in.guest, in.exports = nil, nil
	in.module.forget(in)
}

// bind adapts a host function to wazero.
func bind(f HostFunc) api.GoFunc {
	return func(ctx context.Context, stack []uint64) {
		in := ctx.Value(instanceKey{}).(*Instance)
		for i, param := range f.Params {
			if param == api.ValueTypeI32 {
				stack[i] = uint64(uint32(stack[i])) // wazero leaves the upper half undefined.
			}
		}
		in.watch.lapGuest()
		err := f.Call(in, stack)
		in.watch.lapHost()
		if err == nil {
			err = in.interrupted()
		}
		if err != nil {
			// A panic is the only way to unwind a guest. wazero recovers it.
			in.aborted = err
			panic(err)
		}
	}
}

// interrupted returns the reason why the running call must stop, if there is one.
func (in *Instance) interrupted() error {
	limit := in.module.runtime.limits.Time
	switch {
	case in.closed.Load():
		return ErrClosed
	case in.ctx.Err() != nil:
		return context.Cause(in.ctx)
	case in.watch.spent > limit:
		trap := in.trap(fmt.Sprintf("ran for more than %v; if it is slow rather than stuck, raise --max-plugin-time", limit))
		trap.Exceeded = cmp.Or(trap.Exceeded, TimeLimit)
		return trap
	}
	return nil
}

// Print adds a line to the guest's output, for a host function that logs on its behalf.
func (in *Instance) Print(line string) {
	in.output.write([]byte(line))
	in.output.endLine()
}
