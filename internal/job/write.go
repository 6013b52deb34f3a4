package job

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// YAML returns a bound job as a file for the directory dir. Paths inside
// dir are relative, so that the directory can move, and the others absolute.
func (j *Job) YAML(dir string) []byte {
	var out strings.Builder
	list := func(key string, items []fields) {
		if len(items) > 0 {
			fmt.Fprintf(&out, "%s:\n", key)
		}
		for _, item := range items {
			fmt.Fprintf(&out, "  - %v\n", item)
		}
	}
	var plugins, layers, metrics []fields
	for _, p := range j.Plugins {
		plugins = append(plugins, fields{}.add("path", portable(p.Path, dir)).addIfSet("sha256", p.SHA256))
	}
	for _, layer := range j.Model {
		layers = append(layers, layer.fields())
	}
	for _, m := range j.Metrics {
		metrics = append(metrics, fields{}.add("type", m.Type).add("name", m.Name).addAll(m.Options))
	}
	list("plugins", plugins)
	list("model", layers)
	list("metrics", metrics)
	device, _, _ := strings.Cut(j.Strategy.Device, ":") // a job file cannot name a native library
	fmt.Fprintf(&out, "loss: %v\noptimizer: %v\ndata: %v\ntrain: %v\nstrategy: %v\n",
		j.Loss.fields(), j.Optimizer.fields(), j.Data.fields(dir), j.Train.fields(dir),
		fields{}.add("type", j.Strategy.Type).addIfSet("replicas", j.Strategy.Replicas).add("device", device))
	return []byte(out.String())
}

func (l Layer) fields() fields {
	var inputs []string
	for _, ref := range l.Inputs {
		inputs = append(inputs, ref.String())
	}
	f := fields{}.add("type", l.Type).add("name", l.Name).add("inputs", inputs).addAll(l.Options).
		add("trainable", l.Trainable).add("partitions", l.Partitions)
	var ties fields
	for _, name := range slices.Sorted(maps.Keys(l.Variables)) {
		v := l.Variables[name]
		if v.Initializer != nil {
			f = f.add(name+initializerSuffix, fields{}.add("type", v.Initializer.Type).addAll(v.Initializer.Options))
		}
		if v.HasRegularizer {
			f = f.add(name+regularizerSuffix, fields{}.add("l1", v.L1).add("l2", v.L2))
		}
		if v.Collections != nil {
			f = f.add(name+collectionsSuffix, v.Collections)
		}
		if v.TiedTo != "" {
			ties = ties.add(name, fields{}.add("variable", v.TiedTo).add("transpose", v.Transposed))
		}
	}
	if ties != nil {
		f = f.add("host", fields{}.add("tie", ties))
	}
	return f
}

func (o Optimizer) fields() fields {
	f := fields{}.add("type", o.Type).add("learning_rate", o.LearningRate.plain()).addAll(o.Options).
		addIfSet("clipvalue", o.ClipValue).addIfSet("clipnorm", o.ClipNorm).addIfSet("global_clipnorm", o.GlobalClipNorm)
	var groups []string
	for _, g := range o.Groups {
		group := fields{}.add("variables", g.Variables).add("collections", g.Collections)
		if g.LearningRate != nil {
			group = group.add("learning_rate", g.LearningRate.plain())
		}
		if g.Trainable != nil {
			group = group.add("trainable", *g.Trainable)
		}
		groups = append(groups, group.addAll(g.Options).String())
	}
	if groups != nil {
		f = append(f, "groups: ["+strings.Join(groups, ", ")+"]")
	}
	return f
}

func (s Schedule) plain() any {
	if s.Type == "" {
		return s.Constant
	}
	return fields{}.add("type", s.Type).addAll(s.Options)
}

func (t Train) fields(dir string) fields {
	f := fields{}.add("batch_size", t.BatchSize)
	if t.Epochs > 0 {
		f = f.add("epochs", t.Epochs)
	} else {
		f = f.add("steps", t.Steps)
	}
	if t.RefitStatistics != nil {
		f = f.add("refit_statistics", *t.RefitStatistics)
	}
	return f.add("accumulate", t.Accumulate).addIfSet("checkpoint_every", t.CheckpointEvery).
		add("keep_checkpoints", t.KeepCheckpoints).addEarlyStopping(t.EarlyStopping).
		add("seed", t.Seed).add("precision", t.Precision).addIfSet("init", t.InitRules.plain(portable(t.Init, dir)))
}

func portable(path, dir string) string {
	absolute, err := filepath.Abs(path)
	if path == "" || err != nil {
		return path
	}
	if base, err := filepath.Abs(dir); err == nil {
		if relative, err := filepath.Rel(base, absolute); err == nil && filepath.IsLocal(relative) {
			return filepath.ToSlash(relative)
		}
	}
	return absolute
}

// fields is a map in YAML's flow style, in the order that its keys were added.
type fields []string

func (f fields) String() string { return "{" + strings.Join(f, ", ") + "}" }

func (f fields) add(key string, value any) fields {
	if nested, ok := value.(fields); ok {
		return append(f, quote(key)+": "+nested.String())
	}
	return append(f, quote(key)+": "+flow(nodeOf(value, Position{})))
}

func (f fields) addIfSet(key string, value any) fields {
	if value == "" || value == 0 || value == 0.0 {
		return f
	}
	return f.add(key, value)
}

func (f fields) addAll(options any) fields { return f.addEntries(nodeOf(options, Position{})) }

func (f fields) addEntries(n *node) fields {
	for _, e := range n.value.([]entry) {
		f = append(f, quote(e.key)+": "+flow(e.value))
	}
	return f
}

func flow(n *node) string {
	switch value := n.value.(type) {
	case []entry:
		return fields{}.addEntries(n).String()
	case []*node:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = flow(item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case string:
		return quote(value)
	case float64:
		text := strconv.FormatFloat(value, 'g', -1, 64)
		if !strings.Contains(text, ".") { // YAML 1.1 readers, such as PyYAML, take 1e-07 for text
			text = strings.Replace(text, "e", ".0e", 1)
		}
		return text
	default:
		return fmt.Sprint(value)
	}
}

var (
	plainText   = regexp.MustCompile(`^[A-Za-z_/][\w./-]*$`)
	keywordText = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

func quote(text string) string {
	if plainText.MatchString(text) && !keywordText.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}
