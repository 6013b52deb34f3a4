package trace

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Limits on what plugins report.
const (
	maxSummaries     = 4096
	maxPrintedLines  = 100
	maxPrintedValues = 16
)

// share returns this replica's part of a mean over the global batch. Each
// replica's own mean weighs as much as its rows, so the parts add up on any split.
func (c *call) share(h Handle) (*graph.Value, error) {
	t := c.tracer
	if err := c.checkEffect(); err != nil {
		return nil, err
	}
	value, err := c.value(h, tensor.Float32)
	if err != nil {
		return nil, err
	}
	mean := t.Op("mean", t.Cast(value, tensor.Float32))
	if t.Rows() == 0 {
		mean = t.Mask(t.Scalar(tensor.Bool, 0), mean)
	}
	if t.Condition() != nil {
		mean = t.Mask(t.Condition(), mean)
	}
	return t.Mul(mean, t.Div(t.Cast(t.LocalRows(), tensor.Float32), t.Cast(t.GlobalRows(), tensor.Float32))), t.checkGraph()
}

func (c *call) AddLoss(value Handle) error {
	if err := c.checkForward(); err != nil {
		return err
	}
	if err := c.checkOutsideLoop("add a loss", "sum the terms in a carry, and add that after the loop"); err != nil {
		return err
	}
	share, err := c.share(value)
	c.pass.Losses = append(c.pass.Losses, share)
	c.pass.LossOwners = append(c.pass.LossOwners, c.root.Name)
	return err
}

func (c *call) Summary(name string, value Handle) error {
	name, err := c.summaryName(name)
	if err != nil {
		return err
	}
	share, err := c.share(value)
	c.pass.Summaries = append(c.pass.Summaries, Summary{Name: name, Share: share})
	return err
}

func (c *call) DebugPrint(label string, value Handle) error {
	t := c.tracer
	printed, err := c.value(value, tensor.Float32)
	if err != nil {
		return err
	}
	defer c.pass.Guard()()
	size := printed.Shape.Size()
	start := t.Call("slice", graph.Attrs{"axis": 0, "end": min(size, maxPrintedValues)}, t.Reshape(printed, tensor.Shape{size}))
	p := &printer{session: t.session, origin: t.Origin, label: safetext.Line(label), of: printed.Type, id: t.Len()}
	_, err = t.Apply(graph.Lookup("host_call"), []*graph.Value{start}, graph.Attrs{"func": p, "results": []tensor.Type{}})
	return errors.Join(err, c.spend(len(p.label)), t.checkGraph())
}

// printer logs the first values of a tensor.
type printer struct {
	session *Session
	origin  graph.Origin
	label   string
	of      tensor.Type
	id      int
}

func (p *printer) Key() string { return fmt.Sprint("debug_print ", p.id) }

func (p *printer) Call(_ context.Context, replica int, inputs, _ []*tensor.Tensor) error {
	switch line := p.session.printed.Add(1); {
	case line <= maxPrintedLines:
		text := fmt.Sprintf("%s: %v %.6g", p.label, p.of, inputs[0].Float64s())
		if p.of.Shape.Size() > maxPrintedValues {
			text += " ..."
		}
		p.session.Logger.Info(text, zap.String("plugin", p.origin.Component), zap.String("layer", p.origin.Scope), zap.Int("replica", replica))
	case line == maxPrintedLines+1:
		p.session.Logger.Info(fmt.Sprintf("debug_print has written %d lines; the rest are dropped", maxPrintedLines))
	}
	return nil
}
