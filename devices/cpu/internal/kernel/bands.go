package kernel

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
