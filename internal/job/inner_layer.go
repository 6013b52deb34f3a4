package job

// An option of the type layer holds a layer of its own, as in {type: bidirectional, layer: {type: lstm, units: 8}}.
// Its value is Options in the job file's own form, which the outer layer hands to call_component.

import (
	"maps"
	"slices"

	"github.com/trainhost/trainhost/abi"
)

// innerSchema has the keys of an inner layer that are not its options.
func innerSchema(owner string) schema {
	return schema{owner: owner, options: []abi.Option{{Name: "name", Type: abi.TypeString}}, others: []string{"type"}}
}

// innerLayer reads such an option without knowing the layer's description.
func (s schema) innerLayer(name string, n *node) (Options, error) {
	owner := s.owner + ": " + name
	component, own, err := innerSchema(owner).component(n)
	if err != nil {
		return nil, err
	}
	options, err := untypedOptions(owner, component.given)
	if err != nil {
		return nil, err
	}
	maps.Copy(options, own)
	options["type"] = component.Type
	return options, nil
}

// bindInnerLayers checks each such option against the description of its layer, and adds that layer's defaults.
func (l *Layer) bindInnerLayers(catalog Catalog, owner string, definition Definition) error {
	for _, option := range definition.Options {
		given := find(l.given, option.Name)
		if option.Type != abi.TypeLayer || given.isNull() {
			continue
		}
		innerOwner := owner + ": " + option.Name
		component, _, err := innerSchema(innerOwner).component(given)
		if err != nil {
			return err
		}
		innerDefinition, err := catalog.find(innerOwner, component, abi.KindLayer)
		if err != nil {
			return err
		}
		inner := Layer{Component: component, Variables: map[string]Variable{}}
		if err := inner.bindKeys(innerOwner, optionsOf(innerOwner, innerDefinition, schema{}), innerDefinition); err != nil {
			return err
		}
		if err := inner.bindInnerLayers(catalog, innerOwner, innerDefinition); err != nil {
			return err
		}
		maps.Copy(valueOf[Options](l.Options, option.Name), inner.Options)
	}
	return nil
}

// untypedOptions gives each value the type that it is written in.
func untypedOptions(owner string, given []entry) (Options, error) {
	options := Options{}
	for _, e := range given {
		var err error
		switch value := e.value.value.(type) {
		case nil:
		case []entry:
			options[e.key], err = untypedOptions(owner, value)
		case []*node:
			options[e.key], err = schema{owner: owner}.value(abi.Option{Type: listType(value)}, e.key, e.value)
		default:
			options[e.key] = value
		}
		if err != nil {
			return nil, err
		}
	}
	return options, nil
}

func listType(items []*node) abi.OptionType {
	switch {
	case slices.ContainsFunc(items, holds[string]):
		return abi.TypeStrings
	case slices.ContainsFunc(items, holds[float64]):
		return abi.TypeFloats
	}
	return abi.TypeInts
}

func holds[T any](n *node) bool {
	_, ok := n.value.(T)
	return ok
}
