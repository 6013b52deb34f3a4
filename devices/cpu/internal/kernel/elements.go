package kernel

import (
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

// elements reads and writes a buffer of any dtype as float64, with a short way for float32.
type elements struct {
	floats []float32
	other  tensor.Tensor
}

func elementsOf(v *graph.Value, data []byte) elements {
	if v.DType == tensor.Float32 {
		return elements{floats: tensor.View[float32](data)}
	}
	return elements{other: typed(v, data)}
}

func (e *elements) at(i int) float64 {
	if e.floats != nil {
		return float64(e.floats[i])
	}
	return e.other.At(i)
}

func (e *elements) set(i int, x float64) {
	if e.floats != nil {
		e.floats[i] = float32(x)
	} else {
		e.other.Set(i, x)
	}
}

// lineStart returns the offset of a line in a tensor that is split as [outer, length, inner]. Its elements lie inner apart.
func lineStart(line, length, inner int) int { return line/inner*length*inner + line%inner }
