package kernel

import (
	"errors"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

var poolPasses = map[string]micro.PoolPass{
	"max_pool": micro.MaxPool, "max_pool_grad": micro.MaxPoolGradient,
	"avg_pool": micro.AveragePool, "avg_pool_grad": micro.AveragePoolGradient,
}

// pooler runs a pooling node image by image. It converts 16-bit images in each task's scratch.
type pooler struct {
	plan      micro.PoolPlan
	operands  []*graph.Value // the inputs, then the output
	tasks     []poolTask     // only for 16 bits
	taskBytes int
}

type poolTask struct {
	converters []*loop.Kernel // by operand
	from, to   [1][]byte
	err        error
}

func (t Target) pool(n *graph.Node) (*Kernel, error) { return t.poolImages(n, graph.WindowOf(n).Batch) }

// poolImages returns n's kernel for a batch of that size.
func (t Target) poolImages(n *graph.Node, batch int) (*Kernel, error) {
	w := graph.WindowOf(n)
	p := &pooler{plan: micro.NewPoolPlan(w, poolPasses[n.Op.Name], t.Level), operands: slices.Concat(n.Inputs, n.Outputs)}
	work := 4 * w.InShape()[1:].Size()
	k := &Kernel{Name: n.Op.Name + " " + t.Level.String(), InPlace: func(_, input int) bool { return input == 0 && p.plan.InPlace() }}
	if n.Outputs[0].DType == tensor.Float32 {
		images := t.spreader(batch, work, p.run)
		k.Run, k.stages = images.run, images.stages(p.failure)
		return k, nil
	}
	p.tasks = make([]poolTask, t.tasks(batch, work))
	for _, v := range p.operands {
		p.taskBytes += wholeLines(4 * v.Shape[1:].Size())
	}
	for task := range p.tasks {
		for i, v := range p.operands {
			from, to := v.DType, tensor.Float32
			if i == len(n.Inputs) {
				from, to = to, from
			}
			converter, err := t.converter(v.Shape[1:], from, to)
			if err != nil {
				return nil, err
			}
			p.tasks[task].converters, k.loops = append(p.tasks[task].converters, converter), append(k.loops, converter)
		}
	}
	for _, converter := range k.loops {
		k.ScratchBytes = max(k.ScratchBytes, wholeLines(converter.ScratchBytes()))
	}
	p.taskBytes += k.ScratchBytes
	images := t.spreader(batch, work, p.runConverted)
	k.ScratchBytes, k.stages = len(p.tasks)*p.taskBytes, images.stages(p.failure)
	k.Run = inTurn(images.run, func(*Call) error { return p.failure() })
	return k, nil
}

func (t Target) converter(shape tensor.Shape, from, to tensor.DType) (*loop.Kernel, error) {
	spec := loop.Spec{Shape: shape, Inputs: []tensor.Type{{DType: from, Shape: shape}}}
	spec.Outputs = []loop.Output{{Value: spec.Program.Input(0), DType: to}}
	return loop.Compile(spec, t.Level, 1)
}

// image returns one image of an operand.
func (p *pooler) image(c *Call, operand, index int) []byte {
	v, data := p.operands[operand], c.Out[0]
	if operand < len(c.In) {
		data = c.In[operand]
	}
	bytes := v.Shape[1:].Size() * v.DType.Size()
	return data[index*bytes:][:bytes]
}

func (p *pooler) run(c *Call, share part) {
	for index := share.begin; index < share.end; index++ {
		var images [3][]byte
		for operand := range p.operands {
			images[operand] = p.image(c, operand, index)
		}
		p.pool(&images)
	}
}

func (p *pooler) pool(images *[3][]byte) {
	last := len(p.operands) - 1
	p.plan.Image(tensor.View[float32](images[last]), tensor.View[float32](images[0]), tensor.View[float32](images[last-1]))
}

func (p *pooler) runConverted(c *Call, share part) {
	task, scratch := &p.tasks[share.task], c.Scratch[share.task*p.taskBytes:][:p.taskBytes]
	var staged [3][]byte
	for operand, v := range p.operands {
		bytes := 4 * v.Shape[1:].Size()
		staged[operand], scratch = scratch[:bytes], scratch[wholeLines(bytes):]
	}
	task.err = nil
	convert := func(operand int, from, to []byte) {
		task.from[0], task.to[0] = from, to
		if err := task.converters[operand].Run(nil, task.from[:], task.to[:], scratch); err != nil {
			task.err = err
		}
	}
	last := len(c.In)
	for index := share.begin; index < share.end; index++ {
		for operand := range last {
			convert(operand, p.image(c, operand, index), staged[operand])
		}
		p.pool(&staged)
		convert(last, staged[last], p.image(c, last, index))
	}
}

func (p *pooler) failure() (err error) {
	for i := range p.tasks {
		err = errors.Join(err, p.tasks[i].err)
	}
	return err
}
