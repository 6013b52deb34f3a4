package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// Metric is a component that each evaluation reports as test_NAME.
type Metric struct {
	Component
	Name string
	// Output and Target are set by Bind. Target is a column, or empty for a metric that takes none.
	Output Ref
	Target string
	// IsBuiltin says that the metric is the host's own accuracy, and so has no component.
	IsBuiltin bool
	// HostPos is where the job has the metric's `host` key, or else the metric.
	HostPos Position

	host Options
	// usualMode is the mode of early stopping that its component declares, or empty.
	usualMode string
}

// Owner is what messages call the metric.
func (m Metric) Owner() string { return fmt.Sprintf("metric %q", m.Name) }

var (
	metricSchema = schema{owner: "a metric", others: []string{"type", "host"}, options: []abi.Option{
		{Name: "name", Type: abi.TypeString},
	}}
	metricHostSchema = schema{owner: "a metric: host", options: []abi.Option{
		{Name: "output", Type: abi.TypeString},
		{Name: "target", Type: abi.TypeString},
	}}
)

func (r reader) metrics(n *node) error {
	taken := map[string]bool{"loss": true}
	for _, item := range n.asList() {
		metric, err := readMetric(item)
		if err != nil {
			return err
		}
		if taken[metric.Name] {
			return metric.nameIsTaken()
		}
		taken[metric.Name] = true
		r.job.Metrics = append(r.job.Metrics, metric)
	}
	return nil
}

func readMetric(n *node) (Metric, error) {
	component, options, err := metricSchema.component(n)
	if err != nil {
		return Metric{}, err
	}
	name := valueOf[string](options, "name")
	if strings.ContainsFunc(name, forbiddenInName) {
		return Metric{}, n.pos.Errorf("metric %q: a name has none of / . : * and no control characters", name)
	}
	host := n.get("host")
	metric := Metric{Component: component, Name: cmp.Or(name, component.Type), HostPos: component.Pos}
	if !host.isNull() {
		metric.HostPos = host.pos
	}
	metric.host, err = metricHostSchema.bindMap(host, Position{})
	return metric, err
}

func (m Metric) nameIsTaken() error {
	return m.Pos.Errorf("an evaluation already reports test_%s; give this metric another name, as in {type: %s, name: NAME}", m.Name, m.Type)
}

// bindMetrics leaves the list that it was given as it was, so copies of a job can share it. The losses must be bound.
func (j *Job) bindMetrics(catalog Catalog) error {
	var bound []Metric
	for _, m := range j.Metrics {
		definition, isProvided := catalog[m.Type]
		if m.Type == "mae" && definition.Kind == abi.KindLoss { // in Keras, that names the metric too
			m.Type = "mean_absolute_error"
		}
		m.IsBuiltin = m.Type == "accuracy" && m.given == nil && !isProvided
		// Evaluations report accuracy unasked, but those who know Keras will ask.
		if m.IsBuiltin && m.Name == m.Type && len(m.host) == 0 {
			continue
		}
		if err := j.bindMetric(&m, catalog); err != nil {
			return err
		}
		bound = append(bound, m)
	}
	j.Metrics = bound
	j.Train.EarlyStopping = j.Train.EarlyStopping.withModeOf(bound)
	return nil
}

func (j *Job) bindMetric(m *Metric, catalog Catalog) error {
	if slices.ContainsFunc(j.Losses, func(l Loss) bool { return l.Score("loss") == m.Name }) {
		return m.nameIsTaken()
	}
	if err := j.connectMetric(m); err != nil || m.IsBuiltin {
		return err
	}
	definition, err := catalog.find(m.Owner(), m.Component, abi.KindMetric)
	if err != nil {
		return err
	}
	if err := checkHostKeys(m.Owner(), m.Component, definition, metricHostSchema); err != nil {
		return err
	}
	if !definition.takesTarget() {
		if m.host["target"] != nil {
			return m.HostPos.Errorf("%s: %v takes no target; remove it", m.Owner(), definition)
		}
		m.Target = ""
	}
	m.usualMode = modeByBetter[definition.Better]
	m.Options, err = optionsOf(m.Owner(), definition, metricSchema).bind(m.given, m.Pos)
	return err
}

// connectMetric settles a metric's output and target. What the job leaves out follows from the loss that has the other.
func (j *Job) connectMetric(m *Metric) (err error) {
	output := valueOf[string](m.host, "output")
	m.Target = columnName(m.host, "target")
	if output == "" {
		output = j.usualOutput(m.Target).String()
	}
	m.Output, err = j.FindOutput(output)
	if err != nil {
		return m.HostPos.Errorf("%s: output: %w", m.Owner(), err)
	}
	if m.Target == "" {
		m.Target = j.usualTarget(m.Output)
	}
	return nil
}

// usualOutput returns the output that is trained on a target, or on any if that is empty. Of several, the last layer comes first.
func (j *Job) usualOutput(target string) Ref {
	var trained []Ref
	for _, loss := range j.Losses {
		if target == "" || loss.Target == target {
			trained = append(trained, loss.Output)
		}
	}
	if len(trained) == 0 || slices.Contains(trained, j.lastOutput()) {
		return j.lastOutput()
	}
	return trained[0]
}

// usualTarget returns the column that an output is trained on.
func (j *Job) usualTarget(output Ref) string {
	for _, loss := range j.Losses {
		if loss.Output == output && loss.Target != "" {
			return loss.Target
		}
	}
	return DefaultTarget
}

func (m Metric) fields() fields {
	f := fields{}.add("type", m.Type).add("name", m.Name).addAll(m.Options)
	if len(m.host) > 0 {
		f = f.add("host", m.host)
	}
	return f
}
