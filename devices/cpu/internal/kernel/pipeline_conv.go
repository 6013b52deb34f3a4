package kernel

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/cpu/internal/product"
)

// convStage is a convolution in one lane of a pipeline. While it multiplies, it prefetches the next band for all stages.
type convStage struct {
	*product.BandedConv
	step       int
	gradients  *place // of a filter, by chunk
	prefetches []place
	ahead      [2][]byte
}

func (p *pipeline) convKernel(l *lane, stage *fuse.Group, threads int) (*Kernel, error) {
	geometry := convGeometry(stage)
	geometry.Features = p.serial.Features
	banded, err := product.NewBandedConv(geometry, p.group.Band, p.serial.Level, threads)
	if err != nil {
		return nil, err
	}
	conv := &convStage{BandedConv: banded, step: len(l.steps)}
	if stage.Kind == fuse.Summed {
		conv.gradients = new(p.partials[stage.Outputs[0]])
	}
	l.convs = append(l.convs, conv)
	const addend = 2 // the input that is the bias or the residual
	run := func(c *Call) error {
		var bias []byte
		if geometry.Bias {
			bias = c.In[addend]
		} else if geometry.Accumulate && &c.Out[0][0] != &c.In[addend][0] {
			copy(c.Out[0], c.In[addend])
		}
		conv.Run(c.Out[0], c.In[0], c.In[1], bias, conv.ahead)
		return nil
	}
	inPlace := func(_, input int) bool { return geometry.Accumulate && input == addend }
	return &Kernel{ScratchBytes: conv.ScratchBytes(), Run: run, InPlace: inPlace}, nil
}

// assignPrefetches deals the largest of the pipeline's banded operands out to its convolutions.
func (l *lane) assignPrefetches() {
	var streams []place
	for _, s := range l.steps {
		for _, at := range slices.Concat(s.in, s.out) {
			if (at.memory == inInput || at.memory == inOutput) && at.stride > 0 && !slices.Contains(streams, at) {
				streams = append(streams, at)
			}
		}
	}
	slices.SortStableFunc(streams, func(a, b place) int { return b.bytes - a.bytes })
	for i, at := range streams {
		if i < len(l.convs)*len(convStage{}.ahead) {
			conv := l.convs[i%len(l.convs)]
			conv.prefetches = append(conv.prefetches, at)
		}
	}
}

// lookAhead chooses the band to prefetch, unless the bands end before it.
func (s *convStage) lookAhead(c *Call, band, end int) {
	for i := range s.prefetches {
		s.ahead[i] = nil
		if band < end {
			s.ahead[i] = s.prefetches[i].of(c, nil, band)
		}
	}
}
