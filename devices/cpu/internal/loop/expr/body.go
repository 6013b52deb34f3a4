package expr

import (
	"math"

	"github.com/trainhost/trainhost/internal/tensor"
)

// This file is the contract between a loop and the engines that run it. A loop cuts its space
// into blocks of rows and columns; an engine runs one body over one block of any size.

// Layout says along which of a block's axes a value varies. Layouts combine with |.
type Layout uint8

// The four layouts.
const (
	Scalar Layout = iota
	PerColumn
	PerRow
	Full
)

// Reduction is how an output combines values.
type Reduction uint8

// Store combines nothing: it keeps every value.
const (
	Store Reduction = iota
	ReduceSum
	ReduceMax
	ReduceMin
)

// Identity returns the result of reducing no values.
func (r Reduction) Identity() float32 {
	switch r {
	case ReduceMax:
		return float32(math.Inf(-1))
	case ReduceMin:
		return float32(math.Inf(1))
	}
	return 0
}

// Format describes an operand's memory. Neighbouring columns are adjacent.
type Format struct {
	DType  tensor.DType
	Layout Layout
}

// Output sends a value to an operand, in the way that the operand's layout implies. Full stores
// it. PerRow stores each row's reduction. PerColumn reduces each column into what the operand
// already holds. The last two are float32.
type Output struct {
	Value     Value
	Operand   int
	Reduction Reduction
}

// Body is what runs at each position of a block. Its program's inputs index Operands. All inputs
// at a position are read before any output at that position is written.
type Body struct {
	Operands []Format
	Program  Program
	Outputs  []Output
	// Pitch, if set, makes each row stand for StackedRows of them, which lie that many elements apart in every Full operand.
	// No operand is PerRow then. Only generated code can run such a body.
	Pitch int
	// Ahead, if set, has for each operand how many bytes ahead generated code prefetches it, or 0 for the usual distance.
	Ahead []int
}

// StackedRows is how many rows a body with a Pitch takes at a time.
const StackedRows = 4

// Layouts returns the layout of each value of the program.
func (b Body) Layouts() []Layout {
	layouts := make([]Layout, len(b.Program))
	for i, in := range b.Program {
		if in.Op == Input {
			layouts[i] = b.Operands[in.Input].Layout
		}
		for _, arg := range in.Args[:in.Op.Arity()] {
			layouts[i] |= layouts[arg]
		}
	}
	return layouts
}

// Operand is an operand's memory for one block.
type Operand struct {
	Data      []byte // starts at the block's first row and column
	RowStride int    // in bytes; only layouts that vary by row use it
}

// Engine runs one body. It is safe for concurrent use, given separate scratch.
type Engine interface {
	// ScratchBytes is the working memory that Run needs.
	ScratchBytes() int
	// Prepare must succeed before Run is called.
	Prepare() error
	// Run computes a block of at least one row and column. It trusts the operands' lengths.
	Run(rows, columns int, operands []Operand, scratch []byte)
	// Close releases the engine.
	Close()
}
