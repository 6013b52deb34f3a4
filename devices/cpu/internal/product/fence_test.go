//go:build linux || darwin

package product

import (
	"math/rand/v2"
	"os"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
)

// The guards of a testOperand miss a read whose value is not used. That is still a fault where a frozen weight ends its mapped file.

// fences are stretches of memory between pages that cannot be read.
type fences struct {
	t    *testing.T
	all  [][]byte
	used int
}

// place returns a copy of data that touches the page after it, or else the one before.
func (f *fences) place(data []byte, atEnd bool) []byte {
	const room = 4 << 20
	if f.used == len(f.all) {
		page := os.Getpagesize()
		memory, err := syscall.Mmap(-1, 0, room+2*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err != nil {
			f.t.Fatal(err)
		}
		f.t.Cleanup(func() { _ = syscall.Munmap(memory) })
		inside := memory[page:][:room]
		if err := syscall.Mprotect(inside, syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
			f.t.Fatal(err)
		}
		f.all = append(f.all, inside)
	}
	placed := f.all[f.used]
	f.used++
	if atEnd {
		placed = placed[room-len(data):]
	}
	copy(placed, data)
	return placed[:len(data):len(data)]
}

// run runs a plan with its operands at each side of the fences, and returns the first fault or error.
func (f *fences) run(pool *parallel.Pool, plan Plan, c testCase) (failure any) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			failure = fault
		}
	}()
	scratch := make([]byte, plan.ScratchBytes())
	for _, atEnd := range []bool{false, true} {
		f.used = 0
		fenced := func(o *testOperand) (buffers [][]byte) {
			for _, buffer := range o.Buffers {
				buffers = append(buffers, f.place(buffer, atEnd))
			}
			return buffers
		}
		if err := plan.Run(pool, fenced(c.Out), fenced(c.A), fenced(c.B), fenced(c.Bias)[0], scratch); err != nil {
			return err
		}
	}
	return nil
}

// assemblySets returns each level that has assembly, plain and with each feature that it runs.
func assemblySets() (sets []isa.Set) {
	for _, level := range isa.Available()[1:] {
		for _, feature := range []isa.Features{0, isa.BF16, isa.AMX} {
			if level.Supported().Has(feature) {
				sets = append(sets, isa.Set{Level: level, Features: feature})
			}
		}
	}
	return sets
}

func TestMatMulReadsNothingBesideItsOperands(t *testing.T) {
	f, pool := &fences{t: t}, parallel.NewPool(1)
	defer pool.Close()
	for seed := range uint64(300) {
		r, random := rand.New(rand.NewPCG(seed, 2)), randomMatMul
		if seed%5 == 0 {
			random = randomWeightProduct
		}
		g, threads := random(r), 1+r.IntN(3)
		if g.Batch*g.M*g.N*g.K > 1<<18 {
			continue
		}
		c := newMatMulCase(r, g, 1)
		takesWinograd := func(g *MatMulGeometry, _ micro.Kernels) bool { return seed%3 == 0 && g.Batch*g.M*g.N*g.K > 0 }
		for _, set := range assemblySets() {
			g.Features = set.Features
			plan, err := newMatMul(g, set.Level, threads, takesWinograd)
			if err != nil {
				t.Fatal(err)
			}
			if failure := f.run(pool, plan, c); failure != nil {
				t.Errorf("%s of %+v: %v", plan.Name(), g, failure)
			}
		}
	}
}

func TestConvReadsNothingBesideItsOperands(t *testing.T) {
	f, pool := &fences{t: t}, parallel.NewPool(1)
	defer pool.Close()
	for seed := range uint64(300) {
		r, useWinograd := rand.New(rand.NewPCG(seed, 2)), seed%5 == 0
		g, threads := randomConv(r, useWinograd), 1+r.IntN(3)
		if g.images()*g.y().size()*g.taps()*g.In/g.Groups > 1<<20 {
			continue
		}
		c := newConvCase(r, g, 1)
		for _, set := range assemblySets() {
			g.Features = set.Features
			plan := newConvPlan(g, set.Level, threads, nil)
			if useWinograd {
				methods := winogradMethods(&g)
				plan = newConvPlan(g, set.Level, threads, &methods[int(seed/5)%len(methods)])
			}
			if failure := f.run(pool, plan, c); failure != nil {
				t.Errorf("%s of %+v: %v", plan.Name(), g, failure)
			}
		}
	}
}
