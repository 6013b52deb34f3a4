package trace

// Image and histogram summaries, together called plots, are written on few steps. So they add nothing to the training step.
// They are the outputs of a second graph, cut from the same trace, which writes no variable and runs only when they are due.
// It reduces each plot over the replicas to a few small tensors.

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

const (
	// shownImages is how many of a batch's images a summary shows.
	shownImages = 4
	// maxImagePixels bounds one image of each of a step's image summaries, together.
	maxImagePixels   = 1 << 20
	histogramBuckets = 30
)

// requestedPlot is an image or histogram summary as a component gave it.
type requestedPlot struct {
	name    string
	value   *graph.Value
	isImage bool
	origin  graph.Origin
}

func (c *call) HistogramSummary(name string, values Handle) error {
	value, err := c.value(values, tensor.Float32)
	if err != nil {
		return err
	}
	return c.requestPlot(name, requestedPlot{value: value})
}

func (c *call) ImageSummary(name string, images Handle) error {
	value, err := c.value(images, tensor.Float32)
	if err != nil {
		return err
	}
	shape := value.Shape
	if len(shape) == 3 {
		shape = slices.Concat(shape, tensor.Shape{1})
	}
	if len(shape) != 4 || shape[1] == 0 || shape[2] == 0 || !slices.Contains([]int{1, 3, 4}, shape[3]) {
		return fmt.Errorf("the images are %v, but must be [rows, height, width], or [rows, height, width, channels] "+
			"with 1, 3 or 4 channels; reshape or slice them", value.Type)
	}
	return c.requestPlot(name, requestedPlot{value: c.tracer.Reshape(value, shape), isImage: true})
}

// requestPlot keeps a plot of training. Where a step calls the model several times, the first call's counts.
func (c *call) requestPlot(name string, plot requestedPlot) error {
	t := c.tracer
	var err error
	plot.name, err = c.summaryName(name)
	if err != nil {
		return err
	}
	plot.origin = t.Origin
	isRepeat := slices.ContainsFunc(t.plots, func(p requestedPlot) bool { return p.name == plot.name })
	if isRepeat || !c.pass.mode.Training {
		return nil
	}
	if plot.isImage {
		height, width := plot.value.Shape[1], plot.value.Shape[2]
		t.imagePixels += float64(height) * float64(width)
		if t.imagePixels > maxImagePixels {
			return fmt.Errorf("with these images of %d by %d, the step's image summaries have more than %d pixels, "+
				"counting one image of each; crop or pool them", height, width, maxImagePixels)
		}
	}
	t.plots = append(t.plots, plot)
	return nil
}

// summaryName checks that a summary of any kind can be written here, and returns its full name.
func (c *call) summaryName(name string) (string, error) {
	if err := plugin.CheckName("a summary", name); err != nil {
		return "", err
	}
	if err := c.checkOutsideLoop("write a summary", "make the value an output or a carry, and write it after the loop"); err != nil {
		return "", err
	}
	if err := c.checkEffect(); err != nil {
		return "", err
	}
	name = c.use.Name + "/" + name
	switch {
	case c.tracer.Condition() != nil:
		return "", errors.New("a summary cannot be inside a conditional; make the value a result of the branches, and write it after them")
	case len(c.pass.summarized) == maxSummaries:
		return "", fmt.Errorf("the step has %d summaries, which is the limit", maxSummaries)
	case slices.Contains(c.pass.summarized, name):
		return "", fmt.Errorf("the summary %q is written twice", name)
	}
	c.pass.summarized = append(c.pass.summarized, name)
	return name, nil
}

// Plots is the graph that computes a training step's image and histogram summaries.
type Plots struct {
	*strategies.Step
	// layout has the plots in the order of their outputs, and no values.
	layout []requestedPlot
}

// TracePlots returns nil if the step has none. Call it after Finish, so that its collectives stay out of the step.
func (t *Tracer) TracePlots() (*Plots, error) {
	if len(t.plots) == 0 {
		return nil, nil
	}
	plots := &Plots{}
	var outputs []*graph.Value
	for _, plot := range t.plots {
		leave := t.Within(plot.origin)
		if plot.isImage {
			outputs = append(outputs, t.firstImages(plot.value)...)
		} else {
			outputs = append(outputs, t.histogram(plot.value)...)
		}
		leave()
		plots.layout = append(plots.layout, requestedPlot{name: plot.name, isImage: plot.isImage})
	}
	var err error
	plots.Step, err = t.Observe(outputs...)
	return plots, err
}

// firstImages returns the first images of the global batch, with values up to 255, and how many there are.
func (t *Tracer) firstImages(images *graph.Value) []*graph.Value {
	rows := min(images.Shape[0], shownImages)
	own := t.Cast(t.Call("slice", graph.Attrs{"axis": 0, "end": rows}, images), tensor.Float32)
	if !images.DType.IsInt() {
		own = t.Scale(own, math.MaxUint8)
	}
	count := t.Scalar(tensor.Int32, float64(rows))
	if !images.PerReplica {
		return []*graph.Value{own, count}
	}
	// Each replica puts its images after those of the replicas before it.
	counts := t.gather(t.Reshape(count, tensor.Shape{1}))
	isEarlier := t.Op("less", t.Call("iota", graph.Attrs{"length": counts.Shape[0]}), t.ReplicaID())
	places := t.Add(t.Call("iota", graph.Attrs{"length": rows}), t.Sum(t.Mask(isEarlier, counts)))
	places = t.Select(t.Op("less", places, t.Like(places, shownImages)), places, t.Like(places, graph.Padding))
	blank := t.Fill(tensor.Type{DType: tensor.Float32, Shape: own.Shape.With(0, shownImages)}, 0)
	return []*graph.Value{t.Op("all_reduce", t.Scatter("add", blank, places, own)), t.Sum(counts)}
}

// gather joins the replicas' values along axis 0.
func (t *Tracer) gather(value *graph.Value) *graph.Value {
	return t.Call("all_gather", graph.Attrs{"replicas": t.Strategy().Replicas()}, value)
}

// histogram returns the least and the greatest of the finite values, their counts in equal buckets between those,
// their sum and the sum of their squares.
func (t *Tracer) histogram(values *graph.Value) []*graph.Value {
	// The NaN at the end is left out like any other, and gives an empty shard something to reduce.
	x := t.Pad(t.Reshape(t.Cast(values, tensor.Float32), tensor.Shape{values.Shape.Size()}), 0, 0, 1, math.NaN())
	isFinite := t.Op("less", t.Op("abs", x), t.Like(x, math.Inf(1)))
	extreme := func(op string, otherwise float64) *graph.Value {
		own := t.Op(op, t.Select(isFinite, x, t.Like(x, otherwise)))
		if !values.PerReplica {
			return own
		}
		return t.Op(op, t.gather(t.Reshape(own, tensor.Shape{1})))
	}
	least := extreme("min", math.MaxFloat32)
	greatest := extreme("max", -math.MaxFloat32)

	x = t.Mask(isFinite, x)
	offset := func(x *graph.Value) *graph.Value { return t.Sub(t.Scale(x, 0.5), t.Scale(least, 0.5)) } // halves cannot overflow
	position := t.Scale(t.Div(offset(x), offset(greatest)), histogramBuckets)
	// The last bucket takes the greatest value, and the NaN that is the position of all values if they are equal.
	last := t.Like(position, histogramBuckets-1)
	position = t.Select(t.Op("less", position, last), t.Op("maximum", position, t.Like(position, 0)), last)
	bucket := t.Cast(position, tensor.Int32)
	empty := t.Fill(tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{histogramBuckets}}, 0)
	totals := []*graph.Value{t.Scatter("add", empty, bucket, t.Cast(isFinite, tensor.Int32)), t.Sum(x), t.Sum(t.Mul(x, x))}
	if values.PerReplica {
		totals = t.Calls("all_reduce", nil, totals...)
	}
	return append([]*graph.Value{least, greatest}, totals...)
}

// Plot is an image or a histogram summary of one batch.
type Plot struct {
	// Name is "LAYER/NAME".
	Name string
	// Images is [rows, height, width, channels], with values that are meant to go from 0 to 255. It is nil for a histogram.
	Images    *tensor.Tensor
	Histogram Histogram
}

// Histogram describes the finite values of a tensor.
type Histogram struct {
	Min, Max, Sum, SumOfSquares float64
	// Counts has those of equal buckets from Min to Max.
	Counts []float64
}

// Read copies the plots out of the outputs of a run.
func (p *Plots) Read(outputs []*tensor.Tensor) []Plot {
	next := func() *tensor.Tensor {
		first := outputs[0]
		outputs = outputs[1:]
		return first
	}
	plots := make([]Plot, len(p.layout))
	for i, requested := range p.layout {
		plots[i].Name = requested.name
		if !requested.isImage {
			plots[i].Histogram = Histogram{
				Min: next().At(0), Max: next().At(0), Counts: next().Float64s(), Sum: next().At(0), SumOfSquares: next().At(0),
			}
			continue
		}
		padded := next()
		rows := min(int(next().At(0)), shownImages)
		plots[i].Images = tensor.New(tensor.Float32, padded.Shape.With(0, rows))
		copy(plots[i].Images.Data, padded.Data)
	}
	return plots
}
