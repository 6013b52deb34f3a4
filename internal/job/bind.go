package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/suggest"
)

// Catalog holds the components that a job can use, by name.
type Catalog map[string]Definition

// Definition is a component and the name of the module that provides it.
type Definition struct {
	abi.Component
	Module string
}

func (d Definition) String() string {
	if d.Module == "" {
		return d.Name
	}
	return fmt.Sprintf("%s (%s)", d.Name, d.Module)
}

func (d Definition) outputs() []string {
	if len(d.Outputs) == 0 {
		return []string{"output"}
	}
	return d.Outputs
}

// takesTarget reports whether a loss or a metric has an input besides the predictions.
func (d Definition) takesTarget() bool { return len(d.Inputs) != 1 }

// find looks up the component that owner uses.
func (c Catalog) find(owner string, use Component, kind abi.Kind) (Definition, error) {
	found, ok := c[use.Type]
	if ok && found.Kind != kind {
		return found, use.Pos.Errorf("%s: the kind of %v is %s, not %s", owner, found, found.Kind, kind)
	}
	if !ok {
		var names []string
		for name, definition := range c {
			if definition.Kind == kind {
				names = append(names, name)
			}
		}
		return found, use.Pos.Errorf("%s: no loaded module has the %s %q%s", owner, kind, use.Type, suggest.Hint(use.Type, names))
	}
	return found, nil
}

// optionsOf returns the schema of a component's own options, beside the keys in host.
func optionsOf(owner string, definition Definition, host schema) schema {
	return schema{owner: owner + ": " + definition.String(), options: definition.Options, others: host.keys()}
}

// Bind checks every component against its description, and fills in options, variables and the default learning rate.
func (j *Job) Bind(catalog Catalog) error {
	if err := j.bindModel(catalog); err != nil {
		return err
	}
	if err := j.bindLosses(catalog); err != nil {
		return err
	}
	if err := j.bindMetrics(catalog); err != nil {
		return err
	}
	if err := j.bindMethod(catalog); err != nil {
		return err
	}
	return j.Optimizer.bind(catalog)
}

func (j *Job) bindModel(catalog Catalog) error {
	if j.Pretrained != nil {
		return j.bindArchitecture(catalog)
	}
	definitions := map[string]Definition{}
	for i := range j.Model {
		if err := j.Model[i].bind(catalog, definitions); err != nil {
			return err
		}
	}
	return nil
}

// bind adds the layer's definition to earlier, which holds those of the layers before it.
func (l *Layer) bind(catalog Catalog, earlier map[string]Definition) error {
	owner := fmt.Sprintf("layer %q", l.Name)
	definition, err := catalog.find(owner, l.Component, abi.KindLayer)
	if err != nil {
		return err
	}
	earlier[l.Name] = definition
	l.outputs = definition.outputs()
	s := optionsOf(owner, definition, layerSchema)
	if err := l.checkInputs(s.owner, definition, earlier); err != nil {
		return err
	}
	l.Variables = map[string]Variable{}
	for _, name := range slices.Sorted(maps.Keys(l.ties)) {
		tie := l.ties[name]
		if err := checkVariable(s.owner, definition, name, tie.Pos); err != nil {
			return err
		}
		layer, variable, _ := strings.Cut(tie.TiedTo, "/")
		if err := checkVariable(fmt.Sprintf("%s: tie: layer %q", owner, layer), earlier[layer], variable, tie.Pos); err != nil {
			return err
		}
		l.Variables[name] = tie
	}
	if err := l.bindKeys(owner, s, definition); err != nil {
		return err
	}
	return l.bindInnerLayers(catalog, owner, definition)
}

// BindLayer is BindOptions for a layer that a plugin calls, which also takes the VARIABLE_ keys.
func BindLayer(component abi.Component, values map[string]any) (Options, map[string]Variable, error) {
	l := Layer{Variables: map[string]Variable{}}
	l.given, _ = nodeOf(values, Position{}).value.([]entry)
	err := l.bindKeys(component.Name, schema{owner: component.Name, options: component.Options}, Definition{Component: component})
	return l.Options, l.Variables, errors.Unwrap(err)
}

// bindKeys sorts the given keys into options and settings of variables.
func (l *Layer) bindKeys(owner string, s schema, definition Definition) (err error) {
	var given []entry
	for _, e := range l.given {
		name, suffix, ok := cutVariableKey(e.key)
		if !ok || slices.ContainsFunc(definition.Options, func(o abi.Option) bool { return o.Name == e.key }) {
			given = append(given, e)
			continue
		}
		if err := checkVariable(s.owner, definition, name, e.pos); err != nil {
			return err
		}
		if e.value.isNull() {
			continue
		}
		variable := l.Variables[name]
		if err := variable.configure(owner, suffix, e); err != nil {
			return err
		}
		l.Variables[name] = variable
	}
	for _, name := range definition.Variables {
		for _, suffix := range variableSuffixes {
			s.others = append(s.others, name+suffix)
		}
	}
	l.Options, err = s.bind(given, l.Pos)
	return err
}

// checkVariable accepts any name from a layer that lists none. The tracer checks those.
func checkVariable(owner string, definition Definition, name string, pos Position) error {
	if len(definition.Variables) > 0 && !slices.Contains(definition.Variables, name) {
		return pos.Errorf("%s has no variable %q%s", owner, name, suggest.Hint(name, definition.Variables))
	}
	return nil
}

func (l *Layer) checkInputs(owner string, definition Definition, earlier map[string]Definition) error {
	most := max(len(definition.Inputs), 1)
	least := most
	if optional := slices.IndexFunc(definition.Inputs, func(in abi.Input) bool { return in.Optional }); optional >= 0 {
		least = optional
	}
	variadic := len(definition.Inputs) > 0 && definition.Inputs[most-1].Variadic
	switch count := len(l.Inputs); {
	case count < least:
		return l.Pos.Errorf("%s needs %d inputs and has %d; name them, as in `inputs: [a, b]`", owner, least, count)
	case count > most && !variadic:
		return l.Pos.Errorf("%s has %d inputs and takes at most %d", owner, count, most)
	}
	l.Inputs = slices.Clone(l.Inputs) // copies of the job share it
	for i, ref := range l.Inputs {
		if ref.Layer == InputName { // only the data can tell which columns there are
			continue
		}
		var err error
		l.Inputs[i], err = findOutput(ref, earlier[ref.Layer].outputs())
		if err != nil {
			return l.Pos.Errorf("layer %q: inputs: %w", l.Name, err)
		}
	}
	return nil
}

func (o *Optimizer) bind(catalog Catalog) error {
	definition, err := catalog.find("optimizer", o.Component, abi.KindOptimizer)
	if err != nil {
		return err
	}
	o.given = o.withoutForeignOptions(o.given, catalog)
	if o.Options, err = optionsOf("optimizer", definition, optimizerSchema).bind(o.given, o.Pos); err != nil {
		return err
	}
	if !o.hasRate {
		if definition.LearningRate <= 0 {
			return o.Pos.Errorf("optimizer: %v has no default learning rate; set learning_rate", definition)
		}
		o.LearningRate = Schedule{Constant: definition.LearningRate}
	}
	return o.bindGroups(catalog)
}
