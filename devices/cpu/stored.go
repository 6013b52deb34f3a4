package cpu

// A frozen variable stays in the memory that it was written from, which is a mapped file, and in that file's dtype. So it takes
// no second copy, and rows that no kernel reads are never loaded. simplify_stored.go has the kernels convert what they read.

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/devices/internal/merge"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/tensor/heap"
)

func (d *device) ReadsInPlace() bool { return true }

// storedType is the type of a variable's memory.
func storedType(v *graph.Variable) tensor.Type {
	return tensor.Type{DType: cmp.Or(v.Stored, v.DType), Shape: v.Shape}
}

// keep makes a tensor's own memory that of a frozen variable.
func (d *device) keep(v *graph.Variable, value *tensor.Tensor) error {
	which := merge.CopyOf(v, 0)
	if _, found := d.variables[which]; found {
		return fmt.Errorf("variable %q is frozen, and has its value already", v.Name)
	}
	if !value.Type().Equal(storedType(v)) {
		return fmt.Errorf("variable %q is stored as %v, not %v", v.Name, storedType(v), value.Type())
	}
	d.variables[which] = memoryBlock{bytes: value.Data}
	d.storedBytes += len(value.Data)
	heap.AddMapped(len(value.Data))
	return nil
}

func checkUpdates(updates []graph.Update) error {
	for _, update := range updates {
		if update.Variable.Stored != 0 {
			return fmt.Errorf("variable %q is frozen, but the program updates it", update.Variable.Name)
		}
	}
	return nil
}

// explainFault takes what a run has panicked with. A page that its file has lost gives an error, and all else panics on.
func (d *device) explainFault(cause any) error {
	fault, isFault := cause.(parallel.Fault)
	for which, block := range d.variables {
		start := uintptr(unsafe.Pointer(unsafe.SliceData(block.bytes)))
		if isFault && which.Variable.Stored != 0 && fault.Addr()-start < uintptr(len(block.bytes)) {
			return fmt.Errorf("variable %q can no longer be read: its file was cut short, or its disk failed; restore the file",
				which.Variable.Name)
		}
	}
	panic(cause)
}
