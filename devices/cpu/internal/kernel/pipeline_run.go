package kernel

// Each thread starts on its own share of a pipeline's bands, and then helps with the others', since cores differ in speed.
// The shares are cut into chunks for that, which get smaller towards their end. A filter gradient is summed for each
// chunk, so the result does not depend on who took which.

import (
	"cmp"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/internal/graph"
)

const (
	maxShareChunks = 5
	// minChunkPixels repays finishing a filter gradient and adding it to the others. One that may have to be transformed needs more.
	minChunkPixels, minTransformedChunkPixels = 512, 2048
)

func (p *pipeline) cutChunks() {
	least := 1
	for _, stage := range p.group.Members {
		if stage.Kind == fuse.Summed {
			w := graph.WindowOf(stage.Nodes[0])
			pixels, enough := p.group.Band*w.Out[0]*w.Out[1], minChunkPixels
			if w.Size[0] > 1 && w.Groups == 1 {
				enough = minTransformedChunkPixels
			}
			least = (enough + pixels - 1) / pixels
		}
	}
	// All shares have as many chunks, which is how the pool deals them out.
	lanes, count := len(p.lanes), 1
	for lanes > 1 && count < maxShareChunks && p.bands/lanes>>count >= least {
		count++
	}
	for lane := range lanes {
		begin, end := lane*p.bands/lanes, (lane+1)*p.bands/lanes
		for range count - 1 {
			middle := (begin + end + 1) / 2
			p.chunks = append(p.chunks, part{lane, begin, middle})
			begin = middle
		}
		p.chunks = append(p.chunks, part{lane, begin, end})
	}
}

func (p *pipeline) begin(c *Call) {
	p.call = c
	for i := range p.lanes {
		p.lanes[i].begun, p.lanes[i].err = false, nil
	}
}

// run goes through the pool even with one lane, since convolutions count on it to flush denormals.
func (p *pipeline) run(c *Call) error {
	p.begin(c)
	if len(p.lanes) >= c.Pool.Threads() {
		c.Pool.Run(len(p.chunks), (*chunkJob)(p))
	} else {
		c.Pool.Run(len(p.lanes), (*laneJob)(p))
	}
	return p.finish()
}

// A chunkJob has a lane for each worker. In a laneJob there are fewer, and each keeps to its share.
type (
	chunkJob pipeline
	laneJob  pipeline
)

func (j *chunkJob) Do(task, worker int) { (*pipeline)(j).runChunk(task, worker) }
func (j *laneJob) Do(task, _ int)       { (*pipeline)(j).runLane(task) }

func (p *pipeline) runLane(lane int) {
	count := len(p.chunks) / len(p.lanes)
	for i := range count {
		p.runChunk(lane*count+i, lane)
	}
}

func (p *pipeline) runChunk(index, lane int) {
	c, l, chunk := p.call, &p.lanes[lane], p.chunks[index]
	memory := p.laneMemory(c, lane)
	if !l.begun {
		l.begun = true
		for _, conv := range l.convs {
			conv.Begin(l.steps[conv.step].scratch.of(c, memory, 0))
		}
	}
	err, shareEnd := l.err, (chunk.task+1)*p.bands/len(p.lanes)
	for band := chunk.begin; band < chunk.end; band++ {
		for _, conv := range l.convs {
			conv.lookAhead(c, band+1, shareEnd)
		}
		for i := range l.steps {
			err = cmp.Or(err, l.steps[i].run(c, memory, band))
		}
	}
	for _, conv := range l.convs {
		if conv.gradients != nil {
			conv.Flush(conv.gradients.of(c, nil, index))
		}
	}
	l.err = err
}

func (p *pipeline) finish() (err error) {
	for i := range p.lanes {
		err = cmp.Or(err, p.lanes[i].err)
		for _, conv := range p.lanes[i].convs {
			conv.End()
		}
	}
	for i := range p.totals {
		err = cmp.Or(err, p.totals[i].run(p.call, nil, 0))
	}
	return err
}
