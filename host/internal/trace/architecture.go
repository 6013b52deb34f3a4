package trace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// cacheName, with a colon, starts the names of the caches' variables.
const cacheName = "cache"

// Cache is how a pass of generation sees the caches. Each capacity has its own variables, made for one number of rows.
type Cache struct {
	// Start is an int32 scalar: the position of the pass's first token. The pass's tokens, padding too, must end within Capacity.
	Start *graph.Value
	// Capacity is the number of positions that each cache has room for.
	Capacity int
}

// CachePrefix starts the names of the caches' variables of one capacity. What follows it is the same for every capacity.
func CachePrefix(capacity int) string { return fmt.Sprintf("%s:%d:", cacheName, capacity) }

// checkCheckpointName accepts the name of an architecture's variable. That has no prefix, so it must not pass for one of the host's own.
func checkCheckpointName(name string) error {
	if slices.Contains([]string{StepInput, "loss", LoneOptimizer, MethodName, cacheName}, name) {
		return fmt.Errorf("%q cannot name a variable, since the host uses that name itself", name)
	}
	return plugin.CheckDottedName("a variable", name)
}

// forwardArchitecture takes ids, and perhaps token types, and returns logits.
func (c *call) forwardArchitecture(inputs []*graph.Value) ([]*graph.Value, error) {
	t, component := c.tracer, c.use.Component
	if !slices.Contains(component.Tasks, c.use.Task) {
		return nil, misfit("it cannot do the task %.80q, only %s", c.use.Task, strings.Join(component.Tasks, " and "))
	}
	if err := checkTokens(inputs); err != nil {
		return nil, err
	}
	defer t.Within(graph.Origin{Scope: c.use.Name, Component: component.String()})()
	mask, err := t.MaskOf(inputs[0])
	if err != nil {
		return nil, err
	}
	fields, err := c.grantTokens(inputs, mask)
	if err != nil {
		return nil, err
	}
	if err := c.invoke(abi.HookForward, fields); err != nil {
		return nil, err
	}
	outputs, err := c.outputs()
	if err != nil {
		return nil, err
	}
	if err := c.checkLogits(outputs[0], inputs[0].Shape); err != nil {
		return nil, err
	}
	if c.use.Task == abi.TaskCausalLM {
		outputs[0] = t.WithMask(outputs[0], mask)
	}
	return outputs, c.checkCreated()
}

func checkTokens(inputs []*graph.Value) error {
	if len(inputs) != 1 && len(inputs) != 2 {
		return misfit("it takes token ids and perhaps their types, but got %d inputs", len(inputs))
	}
	for _, input := range inputs {
		if !input.DType.IsInt() || len(input.Shape) != 2 || input.Shape[1] == 0 || !input.Shape.Equal(inputs[0].Shape) {
			return misfit("it takes integers [batch, time] for at least one token, but got %v", input.Type)
		}
	}
	return nil
}

// grantTokens returns the hook's fields. Whatever the padding held, the architecture sees zeros there.
func (c *call) grantTokens(inputs []*graph.Value, mask *graph.Value) (record, error) {
	t, shape := c.tracer, inputs[0].Shape
	if mask != nil && !mask.Shape.Equal(shape) {
		return nil, misfit("its ids have the shape %v, but their mask has %v", shape, mask.Shape)
	}
	plain := func(input *graph.Value) *graph.Value {
		values := t.Cast(t.WithMask(input, nil), tensor.Int32)
		if mask == nil {
			return values
		}
		return t.Select(mask, values, t.Like(values, 0))
	}
	ids := plain(inputs[0])
	types := t.Fill(ids.Type, 0)
	if len(inputs) > 1 {
		types = plain(inputs[1])
	}
	if mask == nil {
		mask = t.Fill(tensor.Type{DType: tensor.Bool, Shape: shape}, 1)
	}
	positions := t.Call("iota", graph.Attrs{"length": shape[1]})
	if cache := c.pass.mode.Cache; cache != nil {
		positions = t.Op("add", positions, cache.Start)
	}
	if err := t.checkGraph(); err != nil {
		return nil, err
	}
	field := func(value *graph.Value) []Handle { return []Handle{c.grant(c.refTo(value))} }
	return record{
		"task": []string{c.use.Task}, "ids": field(ids), "mask": field(mask), "positions": field(positions), "token_types": field(types),
	}, nil
}

func (c *call) checkLogits(logits *graph.Value, tokens tensor.Shape) error {
	leading, layout := tokens, "[batch, time, vocabulary]"
	if c.use.Task == abi.TaskClassification {
		leading, layout = tokens[:1], "[batch, classes]"
	}
	if !logits.DType.IsFloat() || len(logits.Shape) != len(leading)+1 || !startsWith(logits.Shape, leading) {
		return fmt.Errorf("for ids of shape %v it returned %v, but the logits of %s are floats %s", tokens, logits.Type, c.use.Task, layout)
	}
	classes, isSet := c.use.Options[abi.OptionNumLabels].(int64)
	if c.use.Task == abi.TaskClassification && isSet && logits.Shape[1] != int(classes) {
		return fmt.Errorf("it returned logits for %d classes, but %s is %d", logits.Shape[1], abi.OptionNumLabels, classes)
	}
	return nil
}

// Cache checks its arguments in every mode, so that a mistake shows in training and not first in generation.
func (c *call) Cache(name string, value Handle, axis int32) (Handle, error) {
	if err := errors.Join(c.checkForward(), plugin.CheckDottedName("a cache", name)); err != nil {
		return 0, err
	}
	if c.region != nil {
		return 0, fmt.Errorf("it cannot be used inside %s; cache the result afterwards", c.region.kind.begin)
	}
	part, err := c.operand(value)
	if err != nil {
		return 0, err
	}
	along, rank := int(axis), len(part.Shape)
	if along < 0 {
		along += rank
	}
	if along < 1 || along >= rank {
		return 0, fmt.Errorf("axis %d of %v cannot be that of the positions; it must come after the batch's", axis, part.Type)
	}
	fullName := c.use.Name + "/" + name
	if c.pass.cached[fullName] {
		return 0, fmt.Errorf("the cache %q is used twice; give each layer's keys and values a name of their own", name)
	}
	c.pass.cached[fullName] = true
	if err := c.spend(entryBytes + len(fullName)); err != nil {
		return 0, err
	}
	if c.pass.mode.Cache == nil {
		return c.handOutOne(part, nil)
	}
	return c.handOutOne(c.writeCache(fullName, part, along))
}

func (c *call) writeCache(name string, part *graph.Value, axis int) (*graph.Value, error) {
	cache := c.pass.mode.Cache
	if part.Shape[axis] > cache.Capacity {
		return nil, fmt.Errorf("axis %d of %v is longer than the cache, which has room for %d positions", axis, part.Type, cache.Capacity)
	}
	handle, err := c.create(strategies.CacheSpec(CachePrefix(cache.Capacity)+name, part.Type, axis, cache.Capacity))
	if err != nil {
		return nil, err
	}
	v, err := c.variable(handle)
	if err != nil {
		return nil, err
	}
	return c.pass.WriteCache(v.Variable, part, cache.Start, axis)
}
