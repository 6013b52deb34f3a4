package job

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/suggest"
)

// The keys that the host reads itself, by kind of component. The rest are the plugin's.
var (
	layerSchema = schema{others: []string{"type", "host"}, options: []abi.Option{
		{Name: "name", Type: abi.TypeString},
		{Name: "inputs", Type: abi.TypeStrings},
		{Name: "trainable", Type: abi.TypeBool, Default: true},
		{Name: "partitions", Type: abi.TypeInt, Default: 1, Min: new(1.0), Max: new(1024.0)},
	}}
	optimizerSchema = schema{owner: "optimizer", others: []string{"type", "learning_rate", "groups"}, options: []abi.Option{
		{Name: "clipvalue", Type: abi.TypeFloat, Above: new(0.0)},
		{Name: "clipnorm", Type: abi.TypeFloat, Above: new(0.0)},
		{Name: "global_clipnorm", Type: abi.TypeFloat, Above: new(0.0)},
	}}
)

func (s schema) keys() []string {
	keys := slices.Clone(s.others)
	for _, option := range s.options {
		keys = append(keys, option.Name)
	}
	return keys
}

// split binds the keys of n that are in s, and returns the rest.
func (s schema) split(n *node) (Options, []entry, error) {
	entries, ok := n.value.([]entry)
	if !ok {
		return nil, nil, n.pos.Errorf("%s must be a map such as {KEY: VALUE}, not %v", s.owner, n)
	}
	var own, rest []entry
	keys := s.keys()
	for _, e := range entries {
		if slices.Contains(keys, e.key) {
			own = append(own, e)
		} else {
			rest = append(rest, e)
		}
	}
	options, err := s.bind(own, n.pos)
	return options, rest, err
}

// component reads the type and the host's own options.
func (s schema) component(n *node) (Component, Options, error) {
	n = n.longForm()
	options, rest, err := s.split(n)
	if err != nil {
		return Component{}, nil, err
	}
	kind, _ := n.get("type").asString()
	if kind == "" {
		return Component{}, nil, n.pos.Errorf("%s needs a type, as in {type: NAME}", s.owner)
	}
	return Component{Type: kind, Pos: n.get("type").pos, given: rest}, options, nil
}

func forbiddenInName(r rune) bool { return strings.ContainsRune("/.:*", r) || !unicode.IsPrint(r) }

// layerNames gives each layer without a name its type and a count, avoiding the names that others chose.
func layerNames(layers []*node) []string {
	names, taken, counts := make([]string, len(layers)), map[string]bool{InputName: true}, map[string]int{}
	for i, layer := range layers {
		names[i], _ = layer.get("name").asString()
		taken[names[i]] = true
	}
	for i, layer := range layers {
		if names[i] != "" {
			continue
		}
		kind, _ := layer.longForm().get("type").asString()
		kind = strings.Join(strings.FieldsFunc(kind, forbiddenInName), "_")
		for names[i] = kind; taken[names[i]]; names[i] = fmt.Sprintf("%s_%d", kind, counts[kind]) {
			counts[kind]++
		}
		taken[names[i]] = true
	}
	return names
}

func (r reader) model(n *node) error {
	items, _ := n.value.([]*node)
	switch {
	case r.job.Pretrained != nil && n.isNull():
		return nil
	case r.job.Pretrained != nil:
		return r.job.Pretrained.Pos.Errorf("the job has both a pretrained model and a list of layers under model; keep one")
	case len(items) == 0:
		return n.pos.Errorf("the job needs a model: a list of layers such as `- {type: dense, units: 10}`")
	}
	if len(items) > maxLayers {
		return n.pos.Errorf("the model has %d layers, and may have at most %d; let one plugin's layer do the work of several", len(items), maxLayers)
	}
	names := newLayerOrder(layerNames(items))
	for i, item := range items {
		layer, err := readLayer(item, names, i+1)
		if err != nil {
			return err
		}
		r.job.Model = append(r.job.Model, layer)
	}
	return nil
}

// layerOrder lists the model's input and then its layers, and finds the first that has a name.
type layerOrder struct {
	list  []string
	index map[string]int
}

func newLayerOrder(layers []string) layerOrder {
	names := layerOrder{list: append([]string{InputName}, layers...), index: map[string]int{}}
	for i, name := range slices.Backward(names.list) {
		names.index[name] = i
	}
	return names
}

// readLayer reads the layer at that index of names.
func readLayer(n *node, names layerOrder, index int) (Layer, error) {
	name, earlier := names.list[index], names.list[:index]
	s := layerSchema
	if s.owner = fmt.Sprintf("layer %q", name); n.longForm().get("type").isNull() {
		s.owner = fmt.Sprintf("layer %d", index)
	}
	component, options, err := s.component(n)
	if err != nil {
		return Layer{}, err
	}
	switch {
	case strings.ContainsFunc(name, forbiddenInName):
		return Layer{}, n.get("name").pos.Errorf("%s: a name has none of / . : * and no control characters", s.owner)
	case name == InputName:
		return Layer{}, n.get("name").pos.Errorf("%s: that name means the model's input; choose another", s.owner)
	case names.index[name] < index:
		return Layer{}, n.get("name").pos.Errorf("%s: an earlier layer has this name; choose another", s.owner)
	}
	layer := Layer{
		Component: component, Name: name, Trainable: valueOf[bool](options, "trainable"),
		Partitions: int(valueOf[int64](options, "partitions")),
	}
	inputs, named := options["inputs"].([]string)
	if !named {
		inputs = earlier[index-1:]
	} else if len(inputs) == 0 {
		return Layer{}, n.get("inputs").pos.Errorf("%s: inputs is empty; leave it out to take the previous layer's output", s.owner)
	}
	for _, input := range inputs {
		if strings.HasSuffix(input, ":") && strings.Count(input, ":") == 1 {
			return Layer{}, n.get("inputs").pos.Errorf("%s: inputs: %.80q lacks a name after the colon", s.owner, input)
		}
		ref := ParseRef(input)
		if err := checkEarlier(ref.Layer, names, index); err != nil {
			return Layer{}, n.get("inputs").pos.Errorf("%s: inputs: %w", s.owner, err)
		}
		layer.Inputs = append(layer.Inputs, ref)
	}
	layer.ties, err = readTies(s.owner, n.get("host"), names, index)
	return layer, err
}

func checkEarlier(name string, names layerOrder, index int) error {
	at, exists := names.index[name]
	switch {
	case !exists:
		return fmt.Errorf("the model has no layer %q%s", name, suggest.Choices(name, names.list[:index]))
	case at >= index:
		return fmt.Errorf("layer %q must come before the layers that use it", name)
	}
	return nil
}

func (r reader) optimizer(n *node) error {
	if n.isNull() {
		return n.pos.Errorf("the job needs an optimizer, such as `optimizer: adam`")
	}
	component, options, err := optimizerSchema.component(n)
	if err != nil {
		return err
	}
	if len(options) > 1 {
		return n.pos.Errorf("optimizer: set only one of clipvalue, clipnorm and global_clipnorm")
	}
	o := Optimizer{
		Component: component, ClipValue: valueOf[float64](options, "clipvalue"),
		ClipNorm: valueOf[float64](options, "clipnorm"), GlobalClipNorm: valueOf[float64](options, "global_clipnorm"),
	}
	if rate := n.get("learning_rate"); !rate.isNull() {
		o.hasRate = true
		if o.LearningRate, err = readSchedule("optimizer", rate); err != nil {
			return err
		}
	}
	for _, item := range n.get("groups").asList() {
		group, err := readGroup(item)
		if err != nil {
			return err
		}
		o.Groups = append(o.Groups, group)
	}
	r.job.Optimizer = o
	return nil
}
