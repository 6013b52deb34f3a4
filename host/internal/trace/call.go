package trace

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/job"
)

// Use is one place in a job where a component runs.
type Use struct {
	Component plugin.Component
	// Name is the layer's name, or one such as "loss" or "optimizer". Nested components add "/NAME".
	Name    string
	Options job.Options
	// Task is for an architecture: abi.TaskCausalLM or abi.TaskClassification.
	Task string
	// Frozen components get no trainable variables.
	Frozen bool
	// FrozenLayers says by name, as in "block/bn", which layers act as frozen all the same: this one, or any that it calls.
	FrozenLayers map[string]bool
	// Partitions and Variables are what the job, or the calling component, says about the variables.
	Partitions int
	Variables  map[string]job.Variable
}

// call is one run of a hook. It serves the host functions of the tracing phase.
type call struct {
	table
	tracer *Tracer
	pass   *Pass
	use    Use
	// root is the job's own use, which is this one unless the component is nested.
	root   *rootUse
	caller *call
	// created holds the names of the variables that it and its callees asked for, below its own name.
	created map[string]bool
	record  record
	region  *region
	// optimizer is set for an optimizer's hooks.
	optimizer *optimizerCall
	// method is set for a method's step.
	method *methodCall
}

// rootUse is what a component shares with those that it calls.
type rootUse struct {
	Use
	// prefix starts the names of its variables.
	prefix string
}

var _ plugin.Tracing = (*call)(nil)

func (p *Pass) newCall(use Use, caller *call) *call {
	t := p.tracer
	use.Frozen = use.Frozen || use.FrozenLayers[use.Name]
	c := &call{
		table:  newTable(use.Component.Module, t.limits.Handles, t.spend),
		tracer: t, pass: p, use: use, caller: caller, created: map[string]bool{},
	}
	if caller != nil {
		c.root = caller.root
		return c
	}
	// No layer's name has a colon, so a loss's or an optimizer's variables cannot clash with a layer's.
	c.root = &rootUse{Use: use, prefix: use.Name + ":"}
	switch use.Component.Kind {
	case abi.KindLayer:
		c.root.prefix = use.Name + "/"
	case abi.KindArchitecture: // its variables have the checkpoint's names
		c.root.prefix = ""
	}
	return c
}

// invoke runs a hook with the given fields in its call record, besides those that all hooks get.
func (c *call) invoke(hook string, own record) error {
	t := c.tracer
	c.record = own
	own["hook"] = []string{hook}
	own["component"] = []string{c.use.Component.Name}
	own["name"] = []string{c.use.Name}
	own["options"] = []Handle{c.grantOptions(c.use.Options)}
	own["training"] = []int64{int64(flag(c.pass.mode.Training))}
	own["trainable"] = []int64{int64(flag(!c.use.Frozen))}
	own["compute_dtype"] = []int64{int64(c.pass.mode.Compute)}

	defer t.Within(graph.Origin{Scope: c.use.Name, Component: c.use.Component.String()})()
	err := c.run(t.ctx, c.host(), &c.record)
	if err == nil && c.region != nil {
		err = fmt.Errorf("it returned inside %s, without calling %s", c.region.kind.begin, c.region.kind.end)
	}
	for c.region != nil {
		c.leave()
	}
	if err == nil {
		err = t.checkGraph()
	}
	return err
}

// blame says which component an error came from.
func (u Use) blame(err error) error {
	switch {
	case err == nil:
		return nil
	case u.Component.Kind == abi.KindLayer:
		return fmt.Errorf("layer %q: %v: %w", u.Name, u.Component, err)
	}
	return fmt.Errorf("%s: %v: %w", u.Component.Kind, u.Component, err)
}

func misfit(format string, args ...any) error {
	return &plugin.MisfitError{Err: fmt.Errorf(format, args...)}
}

func (c *call) isOptimizer() bool { return c.use.Component.Kind == abi.KindOptimizer }

func (c *call) isMethod() bool { return c.use.Component.Kind == abi.KindMethod }

func (c *call) isArchitecture() bool { return c.use.Component.Kind == abi.KindArchitecture }

// checkForward refuses what only a layer, a loss or a metric may do, in the replica context.
func (c *call) checkForward() error {
	if c.isMethod() {
		return errors.New("it is for layers and losses; a method adds up its own loss, and reaches layers through call_model")
	}
	return c.checkReplicaContext()
}

// checkReplicaContext is checkForward for what a method may do too.
func (c *call) checkReplicaContext() error {
	switch {
	case c.isOptimizer():
		return errors.New("it is for layers and losses, not for optimizers")
	case c.tracer.InCrossReplicaContext():
		return errors.New("it needs the replica context; call it outside merge_call")
	}
	return nil
}
