package kernel

import "github.com/trainhost/trainhost/internal/tensor"

// banding cuts a batch of images into bands of equally many rows.
type banding struct{ rows, band int }

func (b banding) bands() int { return b.rows / b.band }

// cuts reports whether shape has the batch's rows. Any other is broadcast over them.
func (b banding) cuts(shape tensor.Shape) bool { return len(shape) == 4 && shape[0] == b.rows }

// cut returns what one band sees of shape.
func (b banding) cut(shape tensor.Shape) tensor.Shape {
	if b.cuts(shape) {
		return shape.With(0, b.band)
	}
	return shape
}

func (b banding) operand(memory memoryKind, index int, t tensor.Type) place {
	at := place{memory: memory, index: index, bytes: b.cut(t.Shape).Size() * t.DType.Size()}
	if b.cuts(t.Shape) {
		at.stride = at.bytes
	}
	return at
}

// place says where in a call each band of a value lies.
type place struct {
	memory                memoryKind
	index                 int // among the inputs or the outputs
	offset, stride, bytes int
}

type memoryKind uint8

const (
	inInput memoryKind = iota
	inOutput
	inScratch
)

func (at *place) of(c *Call, band int) []byte {
	memory := c.Scratch
	switch at.memory {
	case inInput:
		memory = c.In[at.index]
	case inOutput:
		memory = c.Out[at.index]
	case inScratch:
	}
	return memory[at.offset+band*at.stride:][:at.bytes]
}

// bandStep is a kernel for one band of a larger call.
type bandStep struct {
	kernel  *Kernel
	in, out []place
	scratch place
	call    Call
}

func (s *bandStep) run(c *Call, band int) error {
	for i := range s.in {
		s.call.In[i] = s.in[i].of(c, band)
	}
	for i := range s.out {
		s.call.Out[i] = s.out[i].of(c, band)
	}
	s.call.Scratch = s.scratch.of(c, band)
	return s.kernel.Run(&s.call)
}
