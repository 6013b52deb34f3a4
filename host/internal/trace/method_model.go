package trace

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/strategies"
)

// ModelCall is a method's application of the model. Its names are as the plugin spelled them.
type ModelCall struct {
	Outputs []string
	// Loss asks for the job's.
	Loss bool
	// Columns and Masks replace the batch's, and Values gives inputs and layers' results.
	Columns, Masks, Values map[string]*graph.Value
	Mode                   strategies.Mode
}

// ModelResult is what a ModelCall gives.
type ModelResult struct {
	Outputs []*graph.Value
	// Loss is whole, or nil.
	Loss *graph.Value
	// Variables holds the trainable ones of the layers that ran.
	Variables []*strategies.Variable
}

func (c *call) CallModel(spec Handle) (Handle, error) {
	if err := c.checkMethod(); err != nil {
		return 0, err
	}
	m, t := c.method, c.tracer
	call, err := c.readModelCall(spec)
	if err == nil && call.Loss {
		err = c.checkTotal()
	}
	if err != nil {
		return 0, err
	}
	m.calls++
	restore := m.transaction.SpanBatches(false) // a layer's statistics are those of one batch
	leave := t.Within(t.Origin)
	result, err := m.Model.Call(call)
	leave()
	restore()
	if err != nil {
		return 0, err
	}

	r := record{"stream": []int64{int64(call.Mode.Stream)}, "variables": c.grantVariables(result.Variables)}
	var outputs []Handle
	for _, output := range result.Outputs {
		outputs = append(outputs, c.grant(c.refTo(output)))
	}
	r["outputs"] = outputs
	if result.Loss != nil {
		r["loss"] = []Handle{c.grant(c.refTo(result.Loss))}
	}
	if err := errors.Join(c.spend(entryBytes*(len(outputs)+len(result.Variables))), t.checkGraph()); err != nil {
		return 0, err
	}
	return c.add(&r)
}

func (c *call) readModelCall(spec Handle) (ModelCall, error) {
	f := c.fieldsOf(spec)
	call := ModelCall{
		Outputs: many[string](f, "outputs"),
		Loss:    f.flag("loss", false),
		Columns: c.readNamed(f, "columns"),
		Masks:   c.readNamed(f, "masks"),
		Values:  c.readNamed(f, "values"),
		Mode: strategies.Mode{
			Training: f.flag("training", true), DiscardWrites: f.flag("discard_writes", false), Weights: c.readStandIns(f),
		},
	}
	stream := single(f, "stream", int64(c.method.calls))
	if stream < 0 || stream > math.MaxInt32 {
		f.fail(fmt.Errorf("the stream must be from 0 to %d, not %d", math.MaxInt32, stream))
	}
	call.Mode.Stream = int(stream)
	if err := f.done(); err != nil {
		return call, err
	}
	if len(call.Outputs) == 0 && !call.Loss {
		return call, errors.New("it asks for nothing; name some outputs, or ask for the loss")
	}
	return call, nil
}

// readNamed reads a field that holds a record of tensors.
func (c *call) readNamed(f *fields, key string) map[string]*graph.Value {
	named := c.fieldsOf(single[Handle](f, key, 0))
	values := map[string]*graph.Value{}
	for _, name := range slices.Sorted(maps.Keys(named.record)) {
		value, err := c.operand(single[Handle](named, name, 0))
		named.fail(err)
		values[name] = value
	}
	if named.err != nil {
		f.fail(fmt.Errorf("%s: %w", key, named.err))
	}
	return values
}

func (c *call) readStandIns(f *fields) map[*strategies.Variable]*graph.Value {
	variables, weights := many[Handle](f, "variables"), many[Handle](f, "weights")
	if len(variables) != len(weights) {
		f.fail(fmt.Errorf("there are %d variables, but %d weights to stand in for them", len(variables), len(weights)))
		return nil
	}
	standIns := map[*strategies.Variable]*graph.Value{}
	for i := range variables {
		v, err := c.variable(variables[i])
		if err == nil {
			standIns[v.Variable], err = c.standIn(v.Variable, weights[i])
		}
		f.fail(err)
	}
	return standIns
}

func (c *call) standIn(v *strategies.Variable, h Handle) (*graph.Value, error) {
	weight, err := c.operand(h)
	switch {
	case err != nil:
		return nil, err
	case v.Role != strategies.RoleModel:
		return nil, fmt.Errorf("variable %q is not the model's, so nothing can stand in for it", v.Name)
	case !weight.Equal(v.Type):
		return nil, fmt.Errorf("variable %q is %v, but what stands in for it is %v", v.Name, v.Type, weight.Type)
	case weight.PerReplica && !v.Local:
		return nil, fmt.Errorf("what stands in for variable %q differs between replicas; %s", v.Name, wholeAdvice)
	}
	return weight, nil
}

// wholeAdvice is the way out for a value that should be the same on all replicas.
const wholeAdvice = "make it of variables, weight_gradients and batch_mean, and draw its random numbers inside merge_call"

func (c *call) grantVariables(variables []*strategies.Variable) []Handle {
	handles := make([]Handle, len(variables))
	for i, v := range variables {
		handles[i] = c.grant(&variableRef{Variable: v})
	}
	return handles
}

func (c *call) FindVariables(selection Handle) (Handle, error) {
	if c.method == nil {
		return 0, c.checkMethod()
	}
	f := c.fieldsOf(selection)
	globs, collections := many[string](f, "variables"), many[string](f, "collections")
	if err := f.done(); err != nil {
		return 0, err
	}
	variables, err := c.method.Model.Select(globs, collections)
	if err != nil {
		return 0, err
	}
	if err := c.spend(entryBytes * len(variables)); err != nil {
		return 0, err
	}
	var trainable, state []*strategies.Variable
	for _, v := range variables {
		if c.method.Model.Trainable(v) {
			trainable = append(trainable, v)
		} else {
			state = append(state, v)
		}
	}
	return c.add(&record{"variables": c.grantVariables(trainable), "state": c.grantVariables(state)})
}
