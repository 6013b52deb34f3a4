package job

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// Weighting is the loss's `host` key. Its labels are as the job spells them: the name of a class, or a number.
type Weighting struct {
	Weights []ClassWeight
	// Listed says that Weights was a list, so its labels are class numbers and it must have them all.
	Listed bool
	// Ignored is the label that does not count, or empty.
	Ignored string
	Pos     Position
}

// NamesLabels reports whether the job refers to labels by their values.
func (w Weighting) NamesLabels() bool { return w.Ignored != "" || len(w.Weights) > 0 && !w.Listed }

// ClassWeight multiplies the loss of one class.
type ClassWeight struct {
	Label  string
	Weight float64
}

// Metric is a component that each evaluation reports as test_NAME.
type Metric struct {
	Component
	Name string
}

var (
	weightingSchema = schema{owner: "loss: host", others: []string{"class_weights"}, options: []abi.Option{
		{Name: "ignore_label", Type: abi.TypeString},
	}}
	metricSchema = schema{owner: "a metric", others: []string{"type"}, options: []abi.Option{
		{Name: "name", Type: abi.TypeString},
	}}
)

func readWeighting(n *node) (Weighting, error) {
	options, err := weightingSchema.bindMap(n, Position{})
	if err != nil || n.isNull() {
		return Weighting{}, err
	}
	w, weights := Weighting{Ignored: valueOf[string](options, "ignore_label"), Pos: n.pos}, n.get("class_weights")
	if weights.isNull() {
		return w, nil
	}
	entries, named := weights.value.([]entry)
	if w.Listed = !named; w.Listed {
		for class, item := range weights.asList() {
			entries = append(entries, entry{key: strconv.Itoa(class), pos: item.pos, value: item})
		}
	}
	for _, e := range entries {
		weight, err := readFloat(abi.Option{Min: new(0.0), Max: new(1e30)}, e.value)
		if err != nil {
			return w, e.pos.Errorf("loss: class_weights: the weight of class %.80q %w", e.key, err)
		}
		w.Weights = append(w.Weights, ClassWeight{Label: e.key, Weight: weight})
	}
	return w, nil
}

func (l Loss) fields() fields {
	var host, named fields
	var listed []float64
	for _, w := range l.Weighting.Weights {
		named, listed = named.add(w.Label, w.Weight), append(listed, w.Weight)
	}
	if l.Weighting.Listed {
		host = host.add("class_weights", listed)
	} else if named != nil {
		host = host.add("class_weights", named)
	}
	f := fields{}.add("type", l.Type).addAll(l.Options).add("reduction", l.Reduction)
	if host = host.addIfSet("ignore_label", l.Weighting.Ignored); host != nil {
		f = f.add("host", host)
	}
	return f
}

func (r reader) metrics(n *node) error {
	taken := map[string]bool{"loss": true}
	for _, item := range n.asList() {
		component, options, err := metricSchema.component(item)
		if err != nil {
			return err
		}
		name := component.Type
		if given := valueOf[string](options, "name"); given != "" {
			if name = given; strings.ContainsFunc(name, forbiddenInName) {
				return item.pos.Errorf("metric %q: a name has none of / . : * and no control characters", name)
			}
		}
		if taken[name] {
			return item.pos.Errorf("an evaluation already reports test_%s; give this metric another name, as in {type: %s, name: NAME}", name, component.Type)
		}
		taken[name] = true
		r.job.Metrics = append(r.job.Metrics, Metric{Component: component, Name: name})
	}
	return nil
}

// bindMetrics leaves the list that it was given as it was, so copies of a job can share it.
func (j *Job) bindMetrics(catalog Catalog) error {
	var bound []Metric
	for _, m := range j.Metrics {
		// Evaluations report accuracy unasked, but those who know Keras will ask.
		if _, provided := catalog[m.Type]; m.Type == "accuracy" && m.Name == m.Type && m.given == nil && !provided {
			continue
		}
		owner := fmt.Sprintf("metric %q", m.Name)
		definition, err := catalog.find(owner, m.Component, abi.KindMetric)
		if err != nil {
			return err
		}
		if m.Options, err = optionsOf(owner, definition, metricSchema).bind(m.given, m.Pos); err != nil {
			return err
		}
		bound = append(bound, m)
	}
	j.Metrics = bound
	return nil
}
