package job

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Options holds checked settings. Each value is an int64, float64, bool,
// string, []int64, []float64, []string or Options.
type Options map[string]any

// BindOptions checks values against a component's options, and adds the defaults.
// Its error has no position, so it is not an *Error.
func BindOptions(component abi.Component, values map[string]any) (Options, error) {
	given, _ := nodeOf(values, Position{}).value.([]entry)
	options, err := schema{owner: component.Name, options: component.Options}.bind(given, Position{})
	return options, errors.Unwrap(err)
}

// schema is the options that one map may hold.
type schema struct {
	owner   string // starts every message
	options []abi.Option
	others  []string // keys that someone else reads, and that a misspelled key may have meant
}

// bind checks the given entries and adds defaults. Null counts as not given.
func (s schema) bind(given []entry, pos Position) (Options, error) {
	options, err := s.bindGiven(given)
	if err != nil {
		return nil, err
	}
	for _, option := range s.options {
		switch _, set := options[option.Name]; {
		case set:
		case option.Default != nil:
			if options[option.Name], err = s.value(option, "the default of "+option.Name, nodeOf(option.Default, pos)); err != nil {
				return nil, err
			}
		case option.Required:
			return nil, pos.Errorf("%s needs the option %q", s.owner, option.Name)
		}
	}
	return options, nil
}

func (s schema) bindGiven(given []entry) (Options, error) {
	options := Options{}
	for _, e := range given {
		index := slices.IndexFunc(s.options, func(o abi.Option) bool { return o.Name == e.key })
		if index < 0 && !slices.Contains(s.others, e.key) {
			return nil, e.pos.Errorf("%s has no option %q%s", s.owner, e.key, suggest.Hint(e.key, s.keys()))
		}
		if index >= 0 && e.value.isNull() {
			e.value = nodeOf(s.options[index].Null, e.pos)
		}
		if index < 0 || e.value.isNull() {
			continue
		}
		var err error
		if options[e.key], err = s.value(s.options[index], e.key, e.value); err != nil {
			return nil, err
		}
	}
	return options, nil
}

// bindMap is bind for a node that must be a map, or null.
func (s schema) bindMap(n *node, fallback Position) (Options, error) {
	if n.isNull() {
		return s.bind(nil, fallback)
	}
	given, ok := n.value.([]entry)
	if !ok {
		return nil, n.pos.Errorf("%s must be a map such as {KEY: VALUE}, not %v", s.owner, n)
	}
	return s.bind(given, n.pos)
}

func (s schema) value(option abi.Option, name string, n *node) (any, error) {
	var value any
	var err error
	switch option.Type {
	case abi.TypeRecord:
		return schema{owner: s.owner + ": " + name, options: option.Fields}.bindMap(n, n.pos)
	case abi.TypeLayer:
		return s.innerLayer(name, n)
	case abi.TypeInt:
		value, err = readInt(option, n)
	case abi.TypeFloat:
		value, err = readFloat(option, n)
	case abi.TypeString:
		value, err = readString(option, n)
	case abi.TypeInts:
		if _, isWord := n.value.(string); isWord && len(option.Choices) > 0 {
			value, err = readString(option, n)
		} else {
			value, err = readList(option, n, readInt)
		}
	case abi.TypeFloats:
		value, err = readList(option, n, readFloat)
	case abi.TypeStrings:
		value, err = readList(option, n, readString)
	case abi.TypeBool:
		var ok bool
		if value, ok = n.value.(bool); !ok {
			err = fmt.Errorf("must be true or false, not %v", n)
		}
	default:
		err = fmt.Errorf("has the type %q, which this version of trainhost does not know", option.Type)
	}
	if err != nil {
		return nil, n.pos.Errorf("%s: %s %w", s.owner, name, err)
	}
	return value, nil
}

func readList[T any](option abi.Option, n *node, read func(abi.Option, *node) (T, error)) ([]T, error) {
	items := n.asList()
	values := make([]T, len(items))
	for i, item := range items {
		var err error
		if values[i], err = read(option, item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func readInt(option abi.Option, n *node) (int64, error) {
	value, ok := n.value.(int64)
	if number, isFloat := n.value.(float64); isFloat && number == math.Trunc(number) {
		if math.Abs(number) >= 1<<63 {
			return 0, fmt.Errorf("must fit in 64 bits, and %v does not", n)
		}
		value, ok = int64(number), true
	}
	if !ok {
		return 0, fmt.Errorf("must be a whole number, not %v", n)
	}
	return value, checkRange(option, float64(value), n)
}

func readFloat(option abi.Option, n *node) (float64, error) {
	value, ok := n.value.(float64)
	if whole, isInt := n.value.(int64); isInt {
		value, ok = float64(whole), true
	}
	if !ok {
		return 0, fmt.Errorf("must be a number, not %v", n)
	}
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("must be finite, not %v", n)
	}
	return value, checkRange(option, value, n)
}

func checkRange(option abi.Option, value float64, n *node) error {
	refuse := func(relation string, bound float64) error {
		return fmt.Errorf("must be %s %.15g, not %v", relation, bound, n)
	}
	switch {
	case option.Min != nil && value < *option.Min:
		return refuse("at least", *option.Min)
	case option.Max != nil && value > *option.Max:
		return refuse("at most", *option.Max)
	case option.Above != nil && value <= *option.Above:
		return refuse("above", *option.Above)
	case option.Below != nil && value >= *option.Below:
		return refuse("below", *option.Below)
	}
	return nil
}

func readString(option abi.Option, n *node) (string, error) {
	value, ok := n.asString()
	if !ok {
		return "", fmt.Errorf("must be text, not %v", n)
	}
	if len(option.Choices) > 0 && !slices.Contains(option.Choices, value) {
		return "", fmt.Errorf("cannot be %v%s", n, suggest.Hint(value, option.Choices))
	}
	return value, nil
}

// valueOf returns an option, or the zero value when it is absent.
func valueOf[T any](options Options, name string) T {
	value, _ := options[name].(T)
	return value
}

// IsHostKey reports whether the host reads key itself in a component of that kind, so that no option can have the name.
func IsHostKey(kind abi.Kind, key string) bool {
	schemas := map[abi.Kind][]schema{
		abi.KindLayer: {layerSchema}, abi.KindLoss: {lossSchema}, abi.KindMetric: {metricSchema},
		abi.KindOptimizer: {optimizerSchema, groupSchema},
	}
	return key == "type" || key == "host" ||
		slices.ContainsFunc(schemas[kind], func(s schema) bool { return slices.Contains(s.keys(), key) })
}
