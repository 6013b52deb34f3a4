package trace

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Handle stands for an object of one call.
type Handle = plugin.Handle

// object is what a handle stands for: a record, a tensor, a variable or a buffer.
type object interface {
	noun() string
}

// typed is an object with a dtype and a shape.
type typed interface {
	object
	typeOf() tensor.Type
}

// table holds the objects of one call, and serves the functions that hooks and kernels share.
type table struct {
	module  *plugin.Module
	first   Handle
	objects []object
	limit   int
	spend   func(bytes int) error
}

func newTable(module *plugin.Module, limit int, spend func(bytes int) error) table {
	return table{module: module, first: module.FirstHandle(), limit: limit, spend: spend}
}

// run calls the module with a call record, and retires the handles.
func (t *table) run(ctx context.Context, host plugin.Calling, call *record) error {
	handle := t.grant(call)
	defer func() { t.module.Retire(t.first + Handle(len(t.objects)-1)) }()
	return t.module.Call(ctx, host, handle)
}

// grant makes a handle for an object that the host hands over unasked.
func (t *table) grant(o object) Handle {
	t.objects = append(t.objects, o)
	return t.first + Handle(len(t.objects)-1)
}

// add makes a handle at the guest's request.
func (t *table) add(o object) (Handle, error) {
	if len(t.objects) >= t.limit {
		return 0, fmt.Errorf("the call has made %d handles, which is the limit; raise --max-handles if that is intended", t.limit)
	}
	return t.grant(o), nil
}

func (t *table) object(h Handle) (object, error) {
	switch {
	case h == 0:
		return nil, errors.New("a handle is 0, which stands for nothing; look for a tensor or variable that was never set")
	case h < t.first:
		return nil, errors.New("a handle is left over from an earlier call; handles last for one call, so ask for variables again by name")
	case int(h-t.first) >= len(t.objects):
		return nil, errors.New("a handle was never given out by the host")
	}
	return t.objects[h-t.first], nil
}

// lookup returns the object of a handle, which must be what want says.
func lookup[T object](t *table, h Handle, want string) (T, error) {
	o, err := t.object(h)
	found, ok := o.(T)
	if err == nil && !ok {
		err = fmt.Errorf("it needs %s, but got the handle of %s", want, o.noun())
	}
	return found, err
}

func (t *table) typeOf(h Handle) (tensor.Type, error) {
	value, err := lookup[typed](t, h, "a tensor, a variable or a buffer")
	if err != nil {
		return tensor.Type{}, err
	}
	return value.typeOf(), nil
}

func (t *table) DType(value Handle) (int32, error) {
	of, err := t.typeOf(value)
	return int32(of.DType), err
}

func (t *table) Rank(value Handle) (int32, error) {
	of, err := t.typeOf(value)
	return int32(len(of.Shape)), err
}

func (t *table) Dim(value Handle, axis int32) (int64, error) {
	of, err := t.typeOf(value)
	if err != nil {
		return 0, err
	}
	rank := int32(len(of.Shape))
	if axis < -rank || axis >= rank {
		return 0, &plugin.MisfitError{Err: fmt.Errorf("it needs axis %d of %v, which has none", axis, of)}
	}
	return int64(of.Shape[(axis+rank)%rank]), nil
}

func flag(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}
