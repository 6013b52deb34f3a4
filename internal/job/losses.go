package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// maxLosses keeps a step's record, which has a number for each, readable.
const maxLosses = 1024

// Loss is one term of the total that training minimizes.
type Loss struct {
	Component
	// Name is set by Bind if the job has several losses. Their scores are NAME_loss, NAME_accuracy and NAME_mae.
	Name string
	// Reduction is "mean" or "sum".
	Reduction string
	// Output and Target are set by Bind. Target is a column, or empty for a loss that takes none.
	Output Ref
	Target string
	// SampleWeight is the column that multiplies each row's loss, or empty.
	SampleWeight string
	// Weight multiplies the term in the total.
	Weight    float64
	Weighting Weighting
	// HostPos is where the job has the loss's `host` key, or else the loss.
	HostPos Position

	host Options
}

// Owner is what messages call the loss.
func (l Loss) Owner() string {
	if l.Name == "" {
		return "loss"
	}
	return fmt.Sprintf("loss %q", l.Name)
}

// StatesTarget reports whether the job names the loss's target.
func (l Loss) StatesTarget() bool { return columnName(l.host, "target") != "" }

// StatedTarget returns the column that a loss which is not bound yet will compare with, if it takes a target.
func (l Loss) StatedTarget() string { return cmp.Or(columnName(l.host, "target"), DefaultTarget) }

// Score returns the name of one of the loss's scores, such as "loss" or "accuracy".
func (l Loss) Score(kind string) string {
	if l.Name == "" {
		return kind
	}
	return l.Name + "_" + kind
}

// Weighting gives labels a weight by their value. Its labels are as the job spells them: the name of a class, or a number.
type Weighting struct {
	Weights []ClassWeight
	// Listed says that Weights was a list, so its labels are class numbers and it must have them all.
	Listed bool
	// Ignored is the label that does not count, or empty.
	Ignored string
}

// NamesLabels reports whether the job refers to labels by their values.
func (w Weighting) NamesLabels() bool { return w.Ignored != "" || len(w.Weights) > 0 && !w.Listed }

// ClassWeight multiplies the loss of one class.
type ClassWeight struct {
	Label  string
	Weight float64
}

const maxWeight = 1e30

var (
	lossSchema = schema{owner: "loss", others: []string{"type", "host"}, options: []abi.Option{
		{Name: "reduction", Type: abi.TypeString, Default: "mean", Choices: []string{"mean", "sum"}},
	}}
	lossHostSchema = schema{owner: "loss: host", others: []string{"class_weights"}, options: []abi.Option{
		{Name: "name", Type: abi.TypeString},
		{Name: "output", Type: abi.TypeString},
		{Name: "target", Type: abi.TypeString},
		{Name: "sample_weight", Type: abi.TypeString},
		{Name: "weight", Type: abi.TypeFloat, Default: 1, Min: new(0.0), Max: new(maxWeight)},
		{Name: "ignore_label", Type: abi.TypeString},
	}}
)

func (r reader) losses(n *node) error {
	items := n.asList()
	switch {
	case len(items) == 0 && r.job.Method != nil: // only its description tells whether it needs one
		return nil
	case len(items) == 0:
		return n.pos.Errorf("the job needs a loss, such as `loss: softmax_cross_entropy`")
	case len(items) > maxLosses:
		return n.pos.Errorf("the job has %d losses, and may have at most %d; let one loss take several columns", len(items), maxLosses)
	}
	for _, item := range items {
		loss, err := readLoss(item)
		if err != nil {
			return err
		}
		r.job.Losses = append(r.job.Losses, loss)
	}
	if !slices.ContainsFunc(r.job.Losses, func(l Loss) bool { return l.Weight > 0 }) {
		return r.job.Losses[0].HostPos.Errorf("loss: every weight is 0, so there is nothing to minimize")
	}
	return nil
}

func readLoss(n *node) (Loss, error) {
	component, options, err := lossSchema.component(n)
	if err != nil {
		return Loss{}, err
	}
	host := n.get("host")
	loss := Loss{Component: component, Reduction: valueOf[string](options, "reduction"), HostPos: component.Pos}
	if !host.isNull() {
		loss.HostPos = host.pos
	}
	loss.host, err = lossHostSchema.bindMap(host, Position{})
	if err != nil {
		return Loss{}, err
	}
	loss.SampleWeight = columnName(loss.host, "sample_weight")
	loss.Weight = valueOf[float64](loss.host, "weight")
	loss.Weighting, err = readClassWeights(host.get("class_weights"))
	loss.Weighting.Ignored = valueOf[string](loss.host, "ignore_label")
	return loss, err
}

// columnName also takes the spelling of a layer's inputs.
func columnName(host Options, key string) string {
	name := valueOf[string](host, key)
	if column, ok := ParseRef(name).Column(); ok {
		return column
	}
	return name
}

func readClassWeights(n *node) (Weighting, error) {
	if n.isNull() {
		return Weighting{}, nil
	}
	entries, named := n.value.([]entry)
	w := Weighting{Listed: !named}
	if w.Listed {
		for class, item := range n.asList() {
			entries = append(entries, entry{key: strconv.Itoa(class), pos: item.pos, value: item})
		}
	}
	for _, e := range entries {
		weight, err := readFloat(abi.Option{Min: new(0.0), Max: new(maxWeight)}, e.value)
		if err != nil {
			return w, e.pos.Errorf("loss: class_weights: the weight of class %.80q %w", e.key, err)
		}
		w.Weights = append(w.Weights, ClassWeight{Label: e.key, Weight: weight})
	}
	return w, nil
}

// bindLosses leaves the list that it was given as it was, so copies of a job can share it.
func (j *Job) bindLosses(catalog Catalog) error {
	j.Losses = slices.Clone(j.Losses)
	for i := range j.Losses {
		if err := j.bindLoss(&j.Losses[i], catalog); err != nil {
			return err
		}
	}
	return j.nameLosses()
}

func (j *Job) bindLoss(l *Loss, catalog Catalog) error {
	definition, err := catalog.find("loss", l.Component, abi.KindLoss)
	if err != nil {
		return err
	}
	if err := checkHostKeys("loss", l.Component, definition, lossHostSchema); err != nil {
		return err
	}
	l.Options, err = optionsOf("loss", definition, lossSchema).bind(l.given, l.Pos)
	if err != nil {
		return err
	}
	l.Output, err = j.FindOutput(cmp.Or(valueOf[string](l.host, "output"), j.lastOutput().Layer))
	if err != nil {
		return l.HostPos.Errorf("loss: output: %w", err)
	}
	l.Target = columnName(l.host, "target")
	switch {
	case definition.takesTarget():
		l.Target = cmp.Or(l.Target, DefaultTarget)
	case l.Target != "" || l.Weighting.Ignored != "" || len(l.Weighting.Weights) > 0:
		return l.HostPos.Errorf("loss: %v takes no target, so target, class_weights and ignore_label mean nothing; remove them", definition)
	}
	return nil
}

// checkHostKeys refuses a key that belongs under `host`, unless the component has such an option itself.
func checkHostKeys(owner string, use Component, definition Definition, host schema) error {
	for _, e := range use.given {
		isOwn := slices.ContainsFunc(definition.Options, func(o abi.Option) bool { return o.Name == e.key })
		if !isOwn && slices.Contains(host.keys(), e.key) {
			return e.pos.Errorf("%s: %s goes under the key host, as in {type: %s, host: {%[2]s: ...}}", owner, e.key, use.Type)
		}
	}
	return nil
}

// nameLosses names each of several losses after its output, and after its type too where they share one.
func (j *Job) nameLosses() error {
	if len(j.Losses) == 1 {
		return nil
	}
	readers := map[Ref]int{}
	for _, loss := range j.Losses {
		readers[loss.Output]++
	}
	taken := map[string]bool{}
	for i := range j.Losses {
		loss := &j.Losses[i]
		usual := loss.Output.String()
		if readers[loss.Output] > 1 {
			usual += "_" + loss.Type
		}
		differsOnlyInTarget := func(other Loss) bool {
			isNamed := valueOf[string](other.host, "name") != ""
			return !isNamed && other.Output == loss.Output && other.Type == loss.Type && other.Target != loss.Target
		}
		if slices.ContainsFunc(j.Losses, differsOnlyInTarget) {
			usual += "_" + loss.Target
		}
		usual = strings.Join(strings.FieldsFunc(usual, forbiddenInName), "_")
		loss.Name = cmp.Or(valueOf[string](loss.host, "name"), usual)
		const wayOut = "give it another, as in host: {name: NAME}"
		score := loss.Score("loss")
		switch {
		case strings.ContainsFunc(loss.Name, forbiddenInName):
			return loss.HostPos.Errorf("%s: a name has none of / . : * and no control characters", loss.Owner())
		case strings.HasPrefix(score, "test_") || strings.HasPrefix(score, "val_"):
			return loss.HostPos.Errorf("%s: with that name, its %s would pass for an evaluation's score; %s", loss.Owner(), score, wayOut)
		case taken[loss.Name]:
			return loss.HostPos.Errorf("%s: an earlier loss has this name; %s", loss.Owner(), wayOut)
		}
		taken[loss.Name] = true
	}
	return nil
}

// lossFields writes a lone loss as a map, without the keys of `host` that have their defaults.
func (j *Job) lossFields() any {
	var list []fields
	for _, loss := range j.Losses {
		list = append(list, loss.fields(j.lastOutput()))
	}
	if len(list) == 1 {
		return list[0]
	}
	return list
}

func (l Loss) fields(lastOutput Ref) fields {
	host := fields{}.addIfSet("name", l.Name)
	isLone := l.Name == ""
	if !isLone || l.Output != lastOutput {
		host = host.add("output", l.Output.String())
	}
	if l.StatesTarget() { // in a table, a stated y is the column of that name
		host = host.add("target", spellColumn(l.Target))
	}
	host = host.addIfSet("sample_weight", spellColumn(l.SampleWeight))
	if !isLone || l.Weight != 1 {
		host = host.add("weight", l.Weight)
	}
	host = l.Weighting.addTo(host)

	f := fields{}.add("type", l.Type).addAll(l.Options).add("reduction", l.Reduction)
	if len(host) > 0 {
		f = f.add("host", host)
	}
	return f
}

// spellColumn is the reverse of columnName.
func spellColumn(name string) string {
	if _, ok := ParseRef(name).Column(); ok {
		return InputName + ":" + name
	}
	return name
}

func (w Weighting) addTo(host fields) fields {
	var named fields
	var listed []float64
	for _, class := range w.Weights {
		named = named.add(class.Label, class.Weight)
		listed = append(listed, class.Weight)
	}
	if w.Listed {
		host = host.add("class_weights", listed)
	} else if named != nil {
		host = host.add("class_weights", named)
	}
	return host.addIfSet("ignore_label", w.Ignored)
}
