package cluster

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestMappedMemoryIsOffTheHeapAndCounted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no MPI")
	}
	const size = 1 << 30 // never touched
	heap.SetLimit(1 << 40)
	limit := debug.SetMemoryLimit(-1)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	memory := stableMemory{source: mapForGood}
	block, err := memory.allocate(size)
	tooltest.Check(t, err)
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown >= size {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	if fall := limit - debug.SetMemoryLimit(-1); fall != size {
		t.Errorf("the collector's limit fell by %d bytes, want %d", fall, size)
	}
	if !memory.holds(block[size-1:]) || memory.holds(make([]byte, 1)) {
		t.Error("it does not tell its own memory from the heap")
	}
}

// A guest, rank 1 here, sends and receives all of a sum in rounds of several pieces.
func TestSumsInPieces(t *testing.T) {
	const count = pieceBytes/4*2 + 5
	tooltest.Check(t, errors.Join(onAll(3, time.Minute, func(g *Group) error {
		stable, err := g.memory.allocate(4 * count)
		if err != nil {
			return err
		}
		for _, data := range [][]byte{stable, tensor.AlignedBytes(4 * count)} {
			values := tensor.View[int32](data)
			for i := range values {
				values[i] = int32(i << g.rank)
			}
			if err := g.run(t.Context(), g.newSum(data, tensor.Int32)); err != nil {
				return err
			}
			for i, got := range values {
				if got != int32(7*i) {
					return fmt.Errorf("element %d is %d", i, got)
				}
			}
		}
		return nil
	})...))
}

func TestBucketsAreStableAndCounted(t *testing.T) {
	onTwoRanks(t, func(b *graph.Builder, x *graph.Value) []*graph.Value {
		return []*graph.Value{b.Op("all_reduce", x)}
	}, func(g *Group, compiled devices.Executable, feeds []devices.Feed) error {
		if _, err := compiled.Run(t.Context(), feeds); err != nil {
			return err
		}
		if _, err := g.Gather(t.Context(), make([]byte, 100)); err != nil {
			return err
		}
		allocated := 0
		for _, block := range g.memory.blocks {
			allocated += len(block)
		}
		allocated -= int(1+noticeKinds) * noticeBytes
		if counted := compiled.Plan().ScratchBytes; allocated != stagingBytes+square.Bytes() || counted < allocated {
			return fmt.Errorf("%d bytes are stable, and the plan counts %d", allocated, counted)
		}
		return nil
	})
}

func TestBuffersOfManyProgramsAreBounded(t *testing.T) {
	const largest = 1000
	g := &Group{memory: &stableMemory{source: fromHeap}}
	for size := 1; size <= largest; size++ {
		key := bucketKey{bytes: size}
		g.buffers.reserve(key, size)
		if data := g.bufferOf(key, size); len(data) != size || !g.memory.holds(data) {
			t.Fatalf("the buffer of %d bytes has %d, or is not stable", size, len(data))
		}
	}
	if total := g.buffers.reserved(); total < largest || total > 4*largest {
		t.Errorf("they take %d bytes", total)
	}
}
