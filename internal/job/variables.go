package job

import (
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/initializer"
)

// The endings of the keys that configure one variable of any layer.
const (
	initializerSuffix = "_initializer"
	regularizerSuffix = "_regularizer"
	collectionsSuffix = "_collections"
)

var (
	variableSuffixes = []string{initializerSuffix, regularizerSuffix, collectionsSuffix}

	regularizerOptions = []abi.Option{
		{Name: "l1", Type: abi.TypeFloat, Min: new(0.0)},
		{Name: "l2", Type: abi.TypeFloat, Min: new(0.0)},
	}
	tieOptions = []abi.Option{
		{Name: "variable", Type: abi.TypeString, Required: true},
		{Name: "transpose", Type: abi.TypeBool},
	}
)

func cutVariableKey(key string) (variable, suffix string, ok bool) {
	for _, suffix := range variableSuffixes {
		if variable, ok := strings.CutSuffix(key, suffix); ok && variable != "" {
			return variable, suffix, true
		}
	}
	return "", "", false
}

// configure applies one VARIABLE_ key.
func (v *Variable) configure(owner, suffix string, e entry) error {
	v.Pos = e.pos
	if v.TiedTo != "" {
		return e.pos.Errorf("%s: %s has no effect on a tied variable; set it on the layer that owns %s", owner, e.key, v.TiedTo)
	}
	switch suffix {
	case initializerSuffix:
		spec, err := readInitializer(owner+": "+e.key, e.value)
		v.Initializer = &spec
		return err
	case regularizerSuffix:
		options, err := schema{owner: owner + ": " + e.key, options: regularizerOptions}.bindMap(e.value, e.pos)
		v.L1, v.L2, v.HasRegularizer = valueOf[float64](options, "l1"), valueOf[float64](options, "l2"), true
		return err
	default:
		names, err := schema{owner: owner}.value(abi.Option{Type: abi.TypeStrings}, e.key, e.value)
		v.Collections, _ = names.([]string)
		return err
	}
}

// readInitializer takes a name, a map with a type, or a number, which is a constant.
func readInitializer(owner string, n *node) (initializer.Spec, error) {
	if value, err := readFloat(abi.Option{}, n); err == nil {
		return initializer.Spec{Type: "constant", Options: map[string]float64{"value": value}}, nil
	}
	component, _, err := schema{owner: owner, others: []string{"type"}}.component(n)
	if err != nil {
		return initializer.Spec{}, err
	}
	spec := initializer.Spec{Type: component.Type, Options: map[string]float64{}}
	for _, e := range component.given {
		if spec.Options[e.key], err = readFloat(abi.Option{}, e.value); err != nil {
			return spec, e.pos.Errorf("%s: %s %w", owner, e.key, err)
		}
	}
	if err := spec.Check(); err != nil {
		return spec, n.pos.Errorf("%s: %w", owner, err)
	}
	return spec.WithDefaults(), nil
}

// readTies reads the `host` key of the layer at that index of names.
func readTies(owner string, host *node, names layerOrder, index int) (map[string]Variable, error) {
	if _, err := (schema{owner: owner + ": host", others: []string{"tie"}}).bindMap(host, Position{}); err != nil {
		return nil, err
	}
	n := host.get("tie")
	if n.isNull() {
		return nil, nil
	}
	entries, ok := n.value.([]entry)
	if !ok {
		return nil, n.pos.Errorf("%s: tie must be a map such as {kernel: OTHER_LAYER/kernel}, not %v", owner, n)
	}
	ties := map[string]Variable{}
	for _, e := range entries {
		options, err := schema{owner: owner + ": tie", options: tieOptions}.bindMap(e.value.underKey("variable"), e.pos)
		if err != nil {
			return nil, err
		}
		target := valueOf[string](options, "variable")
		layer, variable, _ := strings.Cut(target, "/")
		if variable == "" || layer == InputName {
			return nil, e.pos.Errorf("%s: tie: write LAYER/VARIABLE, not %q", owner, target)
		}
		if err := checkEarlier(layer, names, index); err != nil {
			return nil, e.pos.Errorf("%s: tie: %w", owner, err)
		}
		ties[e.key] = Variable{TiedTo: target, Transposed: valueOf[bool](options, "transpose"), Pos: e.pos}
	}
	return ties, nil
}
