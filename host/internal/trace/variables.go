package trace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/initializer"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// nodeBytes is about what the host spends on a node. Each traced initializer keeps a copy of its own.
const nodeBytes = 512

// variableRef is a variable's handle.
type variableRef struct {
	*strategies.Variable
	// transposed and frozen describe a layer's view of a variable that it is tied to.
	transposed, frozen bool
}

func (*variableRef) noun() string { return "a variable" }

func (v *variableRef) typeOf() tensor.Type {
	if v.transposed {
		return tensor.Type{DType: v.DType, Shape: tensor.Shape{v.Shape[1], v.Shape[0]}}
	}
	return v.Type
}

func (c *call) variable(h Handle) (*variableRef, error) {
	return lookup[*variableRef](&c.table, h, "a variable")
}

func (c *call) CreateVariable(name string, specRecord Handle) (Handle, error) {
	checkName := checkVariableName
	if c.isArchitecture() {
		checkName = checkCheckpointName
	}
	if err := checkName(name); err != nil {
		return 0, err
	}
	// A nested component's variables are keyed by their path below the job's layer.
	key := strings.TrimPrefix(c.use.Name+"/"+name, c.root.Name+"/")
	defaults := strategies.VariableSpec{Name: c.root.prefix + key, Type: tensor.Type{DType: tensor.Float32}, Role: strategies.RoleModel}
	if c.isOptimizer() || c.isMethod() {
		defaults.Role = strategies.RoleOptimizer
	}
	spec, err := c.readSpec(specRecord, defaults)
	if err != nil {
		return 0, fmt.Errorf("variable %q: %w", defaults.Name, err)
	}
	// Each caller overrides what it calls, and the job overrides them all.
	for outer := c; outer != nil; outer = outer.caller {
		below := strings.TrimPrefix(c.use.Name+"/"+name, outer.use.Name+"/")
		outer.created[below] = true
		spec = overridden(spec, outer.use.Variables[below])
	}
	spec.Trainable = spec.Trainable && !c.isFrozenByLora(spec)
	if overrides := c.root.Variables[key]; overrides.TiedTo != "" {
		return c.tie(spec, overrides)
	}
	return c.create(spec)
}

func (c *call) CreateSlot(variable Handle, name string, specRecord Handle) (Handle, error) {
	if !c.isOptimizer() && !c.isMethod() {
		return 0, errors.New("only an optimizer or a method has slots; use create_variable with colocate_with")
	}
	owner, err := c.variable(variable)
	if err = errors.Join(err, plugin.CheckName("a slot", name)); err != nil {
		return 0, err
	}
	if owner.Role != strategies.RoleModel && !strings.HasPrefix(owner.Name, MethodName+":") {
		return 0, fmt.Errorf("variable %q is the optimizer's own, and only the model's have slots", owner.Name)
	}
	if c.use.Name != LoneOptimizer {
		name = c.use.Name + ":" + name
	}
	defaults := strategies.VariableSpec{
		Name: owner.Name + ":" + name, Type: owner.Type, Role: strategies.RoleOptimizer, ColocateWith: owner.Variable,
	}
	spec, err := c.readSpec(specRecord, defaults)
	if err != nil {
		return 0, fmt.Errorf("variable %q: %w", defaults.Name, err)
	}
	return c.create(spec)
}

func (c *call) create(spec strategies.VariableSpec) (Handle, error) {
	strategy, limit := c.tracer.Strategy(), c.tracer.limits.Variables
	if len(strategy.Variables()) >= limit && strategy.Lookup(spec.Name) == nil {
		return 0, fmt.Errorf("the job has %d variables, which is the limit; raise --max-variables if that is intended", limit)
	}
	v, err := c.pass.CreateVariable(spec)
	if err == nil {
		err = c.spend(nodeBytes * v.RecipeWeight())
	}
	if err != nil {
		return 0, err
	}
	return c.add(&variableRef{Variable: v})
}

// readSpec fills in spec from a guest's record.
func (c *call) readSpec(h Handle, spec strategies.VariableSpec) (strategies.VariableSpec, error) {
	f := c.fieldsOf(h)
	spec.Type = f.tensorType(spec.Type)
	spec.Initializer = initializer.Spec{Type: single(f, "initializer", "zeros"), Options: map[string]float64{}}
	options := c.fieldsOf(single[Handle](f, "initializer_options", 0))
	for key := range options.record {
		spec.Initializer.Options[key] = single(options, key, 0.0)
	}
	f.fail(options.err)
	spec.L1, spec.L2 = single(f, "l1", 0.0), single(f, "l2", 0.0)
	spec.Collections = slices.Clone(many[string](f, "collections"))
	f.fail(c.spend(entryBytes * len(spec.Collections)))
	for _, collection := range spec.Collections {
		f.fail(plugin.CheckName("a collection", collection))
	}
	switch synchronization := single(f, "synchronization", "mirrored"); strings.ToLower(synchronization) {
	case "mirrored":
	case "replica_local":
		spec.Local = true
	default:
		f.fail(fmt.Errorf("synchronization must be mirrored or replica_local, not %.80q", synchronization))
	}
	spec.Aggregation = strategies.Aggregation(f.named("aggregation", 0, func(name string) (int64, error) {
		aggregation, err := strategies.ParseAggregation(name[:min(len(name), 80)])
		return int64(aggregation), err
	}))
	spec.Trainable = f.flag("trainable", spec.DType.IsFloat() && !spec.Local) && !c.use.Frozen && !c.isOptimizer() && !c.isMethod()
	switch {
	case !f.flag("partitionable", true):
		spec.Partitions = 1
	case c.root.Partitions > 1:
		spec.Partitions = c.root.Partitions
	}
	if h := single[Handle](f, "initial_value", 0); h != 0 {
		var err error
		spec.InitialValue, err = c.initialValue(h, spec.DType)
		f.fail(err)
	}
	if h := single[Handle](f, "colocate_with", 0); h != 0 {
		owner, err := c.variable(h)
		if f.fail(err); err == nil {
			spec.ColocateWith = owner.Variable
		}
	}
	return spec, f.done()
}

// overridden applies what the job or a calling component says about a variable.
func overridden(spec strategies.VariableSpec, overrides job.Variable) strategies.VariableSpec {
	if overrides.Initializer != nil {
		spec.Initializer, spec.InitialValue = *overrides.Initializer, nil
	}
	if overrides.HasRegularizer {
		spec.L1, spec.L2 = overrides.L1, overrides.L2
	}
	spec.Collections = slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.Collections, overrides.Collections))))
	return spec
}

// tie hands out another layer's variable in place of a new one.
func (c *call) tie(spec strategies.VariableSpec, overrides job.Variable) (Handle, error) {
	strategy := c.tracer.Strategy()
	target, transposed := strategy.Lookup(overrides.TiedTo), overrides.Transposed
	if link := c.tracer.session.ties[overrides.TiedTo]; link != nil {
		target, transposed = link.Variable, transposed != link.transposed
	}
	if target == nil || target.Role != strategies.RoleModel {
		var names []string
		for _, v := range strategy.Variables() {
			names = append(names, v.Name)
		}
		return 0, misfit("%q is tied to %q, which no earlier layer has%s", spec.Name, overrides.TiedTo, suggest.Hint(overrides.TiedTo, names))
	}
	if overrides.Transposed && len(target.Shape) != 2 {
		return 0, misfit("%q is tied to the transpose of %q, which is %v, not a matrix", spec.Name, target.Name, target.Type)
	}
	ref := &variableRef{Variable: target, transposed: transposed, frozen: !spec.Trainable}
	if !ref.typeOf().Equal(spec.Type) || target.Local != spec.Local || target.Aggregation != spec.Aggregation {
		return 0, misfit("%q is a %s %v, so it cannot be tied to %q, a %s %v; their shapes, kinds and aggregations must match (see also transpose: true)",
			spec.Name, (&strategies.Variable{VariableSpec: spec}).Kind(), spec.Type, target.Name, target.Kind(), ref.typeOf())
	}
	c.tracer.session.ties[spec.Name] = ref
	return c.add(ref)
}
