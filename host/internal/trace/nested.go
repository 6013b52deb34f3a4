package trace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// maxNesting bounds a chain of components that call each other, each of which holds an instance.
const maxNesting = 16

func (c *call) CallComponent(name, scope string, options Handle, inputs []Handle) (Handle, error) {
	if err := errors.Join(c.checkForward(), plugin.CheckName("a sub-scope", scope)); err != nil {
		return 0, err
	}
	plugins := c.tracer.session.Plugins
	component, found := plugins.Find(name)
	if !found || component.Kind != abi.KindLayer {
		return 0, misfit("it calls the layer %.80q, which no loaded module has%s", name, suggest.Hint(name, plugins.Names(abi.KindLayer)))
	}
	chain := []string{name}
	for outer := c; outer != nil; outer = outer.caller {
		chain = slices.Insert(chain, 0, outer.use.Component.Name)
	}
	if slices.Contains(chain[:len(chain)-1], name) {
		return 0, fmt.Errorf("components call each other in a cycle: %s", strings.Join(chain, " -> "))
	}
	if len(chain) > maxNesting {
		return 0, fmt.Errorf("components call each other more than %d deep", maxNesting)
	}
	use := Use{Component: component, Name: c.use.Name + "/" + scope, Frozen: c.use.Frozen, FrozenLayers: c.use.FrozenLayers}
	given, err := c.plainLayer(options, component.Options, 0)
	if err != nil {
		return 0, err
	}
	// The value of a layer option serves as it is, and has these beside the layer's own options.
	delete(given, "type")
	delete(given, "name")
	use.Options, use.Variables, err = job.BindLayer(component.Component, given)
	if err != nil {
		return 0, err
	}
	values, err := c.operands(inputs, false)
	if err != nil {
		return 0, err
	}
	if values, err = c.pass.newCall(use, c).forward(values); err != nil {
		return 0, use.blame(err)
	}
	outputs := make([]Handle, len(values))
	for i, value := range values {
		if value == nil { // the layer leaves it out
			continue
		}
		outputs[i], err = c.handOutOne(value, nil)
		if err != nil {
			return 0, err
		}
	}
	return c.add(&record{"outputs": outputs})
}

// checkVariableName accepts a name, or a path of names such as a called layer's variables have.
func checkVariableName(name string) error {
	parts := strings.SplitN(name, "/", maxNesting)
	isBad := func(part string) bool { return plugin.CheckName("a variable", part) != nil }
	if slices.ContainsFunc(parts, isBad) {
		return plugin.CheckName("a variable", name)
	}
	return nil
}

// plainLayer is plainOptions for all the keys of a layer, which lies within depth layer options.
func (c *call) plainLayer(h Handle, declared []abi.Option, depth int) (map[string]any, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("layers lie within each other's options more than %d deep", maxNesting)
	}
	return c.plainOptions(h, declared, abi.TypeRecord, depth)
}

// plainInnerLayer reads the value of a layer option by the description of the layer that it names.
func (c *call) plainInnerLayer(h Handle, depth int) (map[string]any, error) {
	f := c.fieldsOf(h)
	component, _ := c.tracer.session.Plugins.Find(single(f, "type", ""))
	if f.err != nil {
		return nil, f.err
	}
	return c.plainLayer(h, component.Options, depth+1)
}

// plainOptions turns a guest's record into the values that a job file would give. Only a layer's own
// undeclared key may hold a record, as an initializer does, so the recursion ends.
func (c *call) plainOptions(h Handle, declared []abi.Option, undeclared abi.OptionType, depth int) (map[string]any, error) {
	r, err := c.recordOf(h)
	if err != nil {
		return nil, err
	}
	plain := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(r)) {
		option := abi.Option{Type: undeclared}
		if at := slices.IndexFunc(declared, func(o abi.Option) bool { return o.Name == key }); at >= 0 {
			option = declared[at]
		}
		_, count := describeField(r[key])
		if err := c.spend(entryBytes * count); err != nil {
			return nil, err
		}
		switch values := r[key].(type) {
		case []int64:
			if plain[key] = plainList(values); option.Type == abi.TypeBool && count == 1 {
				plain[key] = values[0] != 0
			}
		case []float64:
			plain[key] = plainList(values)
		case []string:
			plain[key] = plainList(values)
		case []Handle:
			switch {
			case count == 1 && option.Type == abi.TypeRecord:
				plain[key], err = c.plainOptions(values[0], option.Fields, "", depth)
			case count == 1 && option.Type == abi.TypeLayer:
				plain[key], err = c.plainInnerLayer(values[0], depth)
			default:
				err = fmt.Errorf("option %.80q holds handles, but only a record option can hold one", key)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return plain, nil
}

func plainList[T any](values []T) any {
	if len(values) == 1 {
		return values[0]
	}
	list := make([]any, len(values))
	for i, value := range values {
		list[i] = value
	}
	return list
}
