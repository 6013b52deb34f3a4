package job

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// YAML returns a bound job as a file for the directory dir. Paths inside
// dir are relative, so that the directory can move, and the others absolute.
func (j *Job) YAML(dir string) []byte { return document(j.fields(dir).node()) }

func (j *Job) fields(dir string) fields {
	var plugins, layers, metrics []fields
	for _, p := range j.Plugins {
		path := p.Path
		if !IsReference(path) {
			path = portable(path, dir)
		}
		plugins = append(plugins, fields{}.add("path", path).addIfSet("sha256", p.SHA256).addIfSet("from", p.From))
	}
	for _, layer := range j.Model {
		layers = append(layers, layer.fields())
	}
	for _, m := range j.Metrics {
		metrics = append(metrics, m.fields())
	}
	device, _, _ := strings.Cut(j.Strategy.Device, ":") // a job file cannot name a native library
	strategy := fields{}.add("type", j.Strategy.Type).addIfSet("replicas", j.Strategy.Replicas).add("device", device)
	if j.Strategy.ShardOptimizer {
		strategy = strategy.add("shard_optimizer", true)
	}

	f := addList(fields{}, "plugins", plugins)
	if j.Pretrained != nil {
		f = f.add("pretrained", j.Pretrained.fields(dir))
	} else {
		f = addList(f, "model", layers)
	}
	f = addList(f, "metrics", metrics)
	if len(j.Losses) > 0 {
		f = f.add("loss", j.lossFields())
	}
	f = f.add("optimizer", j.Optimizer.fields())
	if j.Method != nil {
		f = f.add("method", j.Method.fields())
	}
	return f.add("data", j.Data.fields(dir)).add("train", j.Train.fields(dir)).add("strategy", strategy)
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
	var groups []fields
	for _, g := range o.Groups {
		groups = append(groups, g.fields())
	}
	return addList(f, "groups", groups)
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
	if t.Recompute != nil {
		f = f.add("recompute", *t.Recompute)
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

// fields is a map in the order that its keys were added.
type fields []entry

func (f fields) node() *node { return &node{value: []entry(f)} }

func (f fields) add(key string, value any) fields {
	return append(f, entry{key: key, value: nodeOf(value, Position{})})
}

func (f fields) addIfSet(key string, value any) fields {
	if value == "" || value == 0 || value == 0.0 {
		return f
	}
	return f.add(key, value)
}

func (f fields) addAll(options any) fields {
	return append(f, nodeOf(options, Position{}).value.([]entry)...)
}
