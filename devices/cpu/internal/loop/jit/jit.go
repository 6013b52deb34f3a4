// Package jit runs a loop's body as machine code, generated once for each distinct body. Start with New. Package vector lowers
// the body, x86*.go chooses registers and instructions, assembler*.go encodes them, and execmem*.go makes them executable.
//
// Go cannot preempt that code, so callers keep blocks small. A signal may arrive in it: the
// runtime handles those on a stack of their own, and the profiler counts them as external code.
package jit

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
)

// function is generated code, shared by all who asked for the same body.
type function struct {
	key        string
	code       placedCode
	address    uintptr
	frameBytes int
	users      int
}

var (
	mutex     sync.Mutex
	functions = map[string]*function{}
)

// New returns an engine for body, which must be closed exactly once. It reports false if the body
// has a slow op, the level has no code generator, or the system refuses executable memory.
func New(body expr.Body, level isa.Level) (expr.Engine, bool) {
	generate := generatorFor(level)
	if generate == nil || slices.ContainsFunc(body.Program, func(in expr.Instr) bool { return in.Op.Slow() }) {
		return nil, false
	}
	key := identify(body, level)
	mutex.Lock()
	defer mutex.Unlock()
	f := functions[string(key)]
	if f == nil {
		bytes, frameBytes := generate(body)
		code, err := placeCode(bytes)
		if err != nil {
			return nil, false
		}
		f = &function{key: string(key), code: code, address: code.Address(), frameBytes: frameBytes}
		functions[f.key] = f
	}
	f.users++
	return f, true
}

// identify encodes all that the code depends on.
func identify(body expr.Body, level isa.Level) []byte {
	key := make([]byte, 0, 8*len(body.Program)+64)
	add := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendUvarint(key, uint64(n))
		}
	}
	add(int(level), len(body.Operands), len(body.Outputs), body.Pitch)
	add(len(body.Ahead))
	add(body.Ahead...)
	for _, format := range body.Operands {
		add(int(format.DType), int(format.Layout))
	}
	for _, out := range body.Outputs {
		add(int(out.Value), out.Operand, int(out.Reduction))
	}
	for _, in := range body.Program {
		add(int(in.Op), in.Input, int(math.Float32bits(in.Const)))
		for _, arg := range in.Args[:in.Op.Arity()] {
			add(int(arg))
		}
	}
	return key
}

func (f *function) ScratchBytes() int { return f.frameBytes }

func (f *function) Prepare() error { return f.code.Seal() }

func (f *function) Run(rows, columns int, operands []expr.Operand, scratch []byte) {
	call(f.address, &operands[0], &scratch[:f.frameBytes][0], rows, columns)
}

func (f *function) Close() {
	mutex.Lock()
	defer mutex.Unlock()
	if f.users--; f.users == 0 {
		delete(functions, f.key)
		f.code.Release()
	}
}
