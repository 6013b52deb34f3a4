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
	inLane // one task's own part of the scratch
)

func (at *place) of(c *Call, lane []byte, band int) []byte {
	memory := lane
	switch at.memory {
	case inInput:
		memory = c.In[at.index]
	case inOutput:
		memory = c.Out[at.index]
	case inScratch:
		memory = c.Scratch
	case inLane:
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

func (s *bandStep) run(c *Call, lane []byte, band int) error {
	for i := range s.in {
		s.call.In[i] = s.in[i].of(c, lane, band)
	}
	for i := range s.out {
		s.call.Out[i] = s.out[i].of(c, lane, band)
	}
	s.call.Scratch = s.scratch.of(c, lane, band)
	return s.kernel.Run(&s.call)
}
