package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
)

// tensorRef is a tensor's handle: a value, or a scalar that has no dtype yet.
type tensorRef struct {
	value  *graph.Value
	scalar float64
	// untyped is set for a loop's carry that starts as such a scalar. It gets its value when it is first used.
	untyped *untypedCarry
	// results are all those of the op that made value, on the handle of the first.
	results []*graph.Value
	// region is where the handle is valid, and condition the one that it was made under.
	region    *region
	condition *graph.Value
	// isVariable marks a mirrored variable's read, or a cast of one.
	isVariable bool
}

func (*tensorRef) noun() string { return "a tensor" }

func (r *tensorRef) typeOf() tensor.Type {
	if r.value == nil {
		return tensor.Type{DType: tensor.Float32}
	}
	return r.value.Type
}

func (c *call) refTo(value *graph.Value) *tensorRef {
	return &tensorRef{value: value, region: c.region, condition: c.tracer.Condition()}
}

// handOut returns a handle for the first of an op's results, unless the op failed.
func (c *call) handOut(results []*graph.Value, err error) (Handle, error) {
	if err == nil {
		err = c.tracer.checkGraph()
	}
	if err != nil {
		return 0, err
	}
	ref := c.refTo(results[0])
	ref.results = results
	return c.add(ref)
}

func (c *call) handOutOne(value *graph.Value, err error) (Handle, error) {
	return c.handOut([]*graph.Value{value}, err)
}

// replace overwrites handles with new ones for values.
func (c *call) replace(handles []Handle, values []*graph.Value, err error) error {
	for i := 0; i < len(handles) && err == nil; i++ {
		handles[i], err = c.handOutOne(values[i], nil)
	}
	return err
}

// ref returns a tensor that is still valid.
func (c *call) ref(h Handle) (*tensorRef, error) {
	ref, err := lookup[*tensorRef](&c.table, h, "a tensor")
	switch {
	case err != nil || ref.region == nil || !ref.region.closed:
		return ref, err
	case ref.region.loop != nil:
		return nil, fmt.Errorf("a tensor of a loop's body is used after the loop; hand it out through %s, and use what that gives back",
			ref.region.kind.end)
	}
	return nil, fmt.Errorf("a tensor made inside %s is used after it ended; hand it out through %s", ref.region.kind.begin, ref.region.kind.end)
}

// resolve returns a tensor's value, giving a scalar the dtype like.
func (c *call) resolve(ref *tensorRef, like tensor.DType) (*graph.Value, error) {
	switch {
	case ref.value != nil:
	case !isValueOf(like, ref.scalar):
		return nil, fmt.Errorf("the scalar %v is not a value of %v; cast the other operand first", ref.scalar, like)
	case ref.untyped == nil:
		return c.tracer.Scalar(like, ref.scalar), nil
	default:
		if err := ref.settle(like); err != nil {
			return nil, err
		}
	}
	return c.gated(ref, ref.value), nil
}

func isValueOf(dtype tensor.DType, scalar float64) bool {
	return dtype.IsFloat() || dtype.Convert(scalar) == scalar
}

// gated keeps the gradients of a branch that is not taken away from a value that ref brings in from outside it.
func (c *call) gated(ref *tensorRef, value *graph.Value) *graph.Value {
	t := c.tracer
	if value.DType.IsFloat() && t.Condition() != nil && ref.condition != t.Condition() {
		return t.Op("gate", value, t.Condition())
	}
	return value
}

// value returns a tensor of either type, per-replica or mirrored.
func (c *call) value(h Handle, like tensor.DType) (*graph.Value, error) {
	ref, err := c.ref(h)
	if err != nil {
		return nil, err
	}
	return c.resolve(ref, like)
}

// operands returns tensors to compute with. With jointDType, scalars take the dtype of the last other operand that is no bool.
func (c *call) operands(handles []Handle, jointDType bool) ([]*graph.Value, error) {
	if err := c.spend(8 * len(handles)); err != nil {
		return nil, err
	}
	like := tensor.Float32
	for _, h := range handles {
		ref, err := c.ref(h)
		if err == nil {
			err = c.checkOperand(ref)
		}
		if err != nil {
			return nil, err
		}
		if jointDType && ref.value != nil && ref.value.DType != tensor.Bool {
			like = ref.value.DType
		}
	}
	values := make([]*graph.Value, len(handles))
	for i, h := range handles {
		var err error
		if values[i], err = c.value(h, like); err == nil {
			err = c.tracer.checkGraph()
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// untypedOperands is operands for a caller that gives scalars their dtypes itself.
func (c *call) untypedOperands(handles []Handle) ([]*tensorRef, error) {
	if err := c.spend(entryBytes * len(handles)); err != nil {
		return nil, err
	}
	refs := make([]*tensorRef, len(handles))
	for i, h := range handles {
		ref, err := c.ref(h)
		if err == nil {
			err = c.checkOperand(ref)
		}
		if err != nil {
			return nil, err
		}
		refs[i] = ref
	}
	return refs, nil
}

func (c *call) checkOperand(ref *tensorRef) error {
	if ref.value != nil && ref.value.PerReplica && c.tracer.InCrossReplicaContext() {
		return errors.New("a per-replica tensor has no one value in the cross-replica context; reduce it first")
	}
	return nil
}

func (c *call) operand(h Handle) (*graph.Value, error) {
	values, err := c.operands([]Handle{h}, false)
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

func (c *call) Scalar(value float64) (Handle, error) { return c.add(&tensorRef{scalar: value}) }

func (c *call) Op(name string, inputs []Handle, attributes Handle) (Handle, error) {
	op := graph.Lookup(name)
	if op == nil || op.Internal {
		return 0, c.unknownOp(name)
	}
	attrs, err := c.attrsOf(attributes)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	defer c.pass.Guard()()
	defer c.adapting()()
	values, err := c.operands(inputs, true)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	results, err := c.tracer.ApplyRandom(op, values, attrs, c.pass.Draw)
	if err != nil {
		return 0, cmp.Or[error](c.tracer.checkGrowth(), &plugin.MisfitError{Err: err})
	}
	// Plugins cast and reshape just in case. Dropping those that change nothing keeps a variable's gather sparse.
	if (name == "cast" || name == "reshape") && results[0].Equal(values[0].Type) {
		results = values
	}
	h, err := c.handOut(results, nil)
	if err == nil && name == "cast" {
		operand, _ := c.ref(inputs[0])
		result, _ := c.ref(h)
		result.isVariable = operand.isVariable
	}
	return h, err
}

func (c *call) unknownOp(name string) error {
	if slices.Contains(c.tracer.session.Plugins.Names(abi.KindLayer), name) {
		return fmt.Errorf("%q is a layer, not an op; use call_component", name)
	}
	var names []string
	for _, op := range graph.Ops() {
		if !op.Internal {
			names = append(names, op.Name)
		}
	}
	return fmt.Errorf("this host has no op %.80q%s", name, suggest.Hint(name, names))
}

func (c *call) attrsOf(h Handle) (graph.Attrs, error) {
	r, err := c.recordOf(h)
	if err != nil {
		return nil, err
	}
	attrs := graph.Attrs{}
	for key, field := range r {
		_, count := describeField(field)
		if err := c.spend(entryBytes + 8*count); err != nil {
			return nil, err
		}
		switch attrs[key] = field; values := field.(type) {
		case []int64:
			attrs[key] = convertAll[int](values)
		case []string:
			if count == 1 {
				attrs[key] = values[0]
			}
		}
	}
	return attrs, nil
}

func (c *call) OpResult(first Handle, index int32) (Handle, error) {
	ref, err := c.ref(first)
	if err != nil {
		return 0, err
	}
	if index < 0 || int(index) >= len(ref.results) {
		return 0, fmt.Errorf("the op has %d results, so none at index %d", len(ref.results), index)
	}
	return c.add(&tensorRef{value: ref.results[index], region: ref.region, condition: ref.condition})
}

// StepInput names the int64 scalar that a program with a layer, a loss, a metric or an optimizer in it must be fed: global_step.
const StepInput = "global_step"

func (c *call) GlobalStep() (Handle, error) {
	return c.handOutOne(c.tracer.ScalarInput(StepInput, tensor.Int64, false), c.tracer.session.NoStep)
}

func (c *call) IsMirrored(h Handle) (int32, error) {
	if v, err := c.variable(h); err == nil {
		return flag(!v.Local), nil
	}
	ref, err := c.ref(h)
	if err != nil {
		return 0, err
	}
	return flag(ref.value == nil || !ref.value.PerReplica), nil
}
