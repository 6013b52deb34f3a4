package job

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

const optimizerType = "optimizer.type"

// Sweep makes a job for each combination of its axes' values. It is safe for concurrent use, but for Remember.
type Sweep struct {
	Axes []Axis

	file File
	// The overrides that are the same in all jobs. Those within a swept map, and the plugins that are added, must follow the axes.
	before, within, added []Override
	// root is the file's content after the first of those.
	root     *node
	siblings siblings
}

// siblings is what a job must know of the others in its sweep.
type siblings struct {
	// names holds those that their components mention. A module that has one of them need not be used by this job.
	names map[string]bool
	// optimizers lists their types, if those are swept.
	optimizers []string
}

// NewSweep refuses a path that is swept twice, or also set by one of the fixed overrides.
func NewSweep(file File, fixed []Override, axes []Axis) (*Sweep, error) {
	s := &Sweep{Axes: axes, file: file, siblings: siblings{names: map[string]bool{}}}
	for i, axis := range axes {
		for _, earlier := range axes[:i] {
			if isSameSetting(earlier.Path, axis.Path) {
				return nil, Position{Origin: "--over " + axis.Path}.Errorf("--over %s sets this too; give all values to one --over", earlier.Path)
			}
		}
	}
	for _, override := range fixed {
		if err := s.place(override); err != nil {
			return nil, err
		}
	}
	root, err := parseRoot(file.Path, file.Text)
	if err != nil {
		return nil, err
	}
	s.root = root
	for _, override := range s.before {
		// A draft's layers are not chosen yet. Any other error comes again with the first job.
		if changed, err := override.apply(s.root); err == nil {
			s.root = changed
		}
	}
	for _, axis := range axes {
		for _, value := range axis.Values {
			s.Remember(axis.Path, value)
		}
		if own, ok := s.root.get("optimizer").longForm().get("type").asString(); ok && axis.Path == optimizerType {
			s.siblings.optimizers = append(s.siblings.optimizers, own)
		}
	}
	return s, nil
}

// isSameSetting knows that a run has one length, which either of two keys gives.
func isSameSetting(a, b string) bool {
	isLength := func(path string) bool { return path == "train.epochs" || path == "train.steps" }
	return a == b || (isLength(a) && isLength(b))
}

// IsWithin reports whether path is outer, or a key at any depth below it.
func IsWithin(path, outer string) bool { return path == outer || strings.HasPrefix(path, outer+".") }

// place sorts a fixed override into one of the three lists.
func (s *Sweep) place(override Override) error {
	value, err := override.value()
	if err != nil {
		return err
	}
	if value.pos.Origin == "--plugin" {
		s.added = append(s.added, override)
		return nil
	}
	isInside := false
	for _, axis := range s.Axes {
		if isSameSetting(override.path, axis.Path) && !value.isNull() { // --data also removes data.test
			return value.pos.Errorf("--over %s sets this too; leave one of them out", axis.Path)
		}
		isInside = isInside || strings.HasPrefix(override.path, axis.Path+".")
	}
	if isInside {
		s.within = append(s.within, override)
	} else {
		s.before = append(s.before, override)
	}
	return nil
}

// value returns what the override assigns.
func (o Override) value() (*node, error) {
	n, err := o.apply(&node{value: []entry{}})
	if err != nil {
		return nil, err
	}
	for key := range strings.SplitSeq(o.path, ".") {
		n = n.get(key)
	}
	return n, nil
}

// Remember tells the jobs of a value that another run of the sweep has. No job gets that value.
func (s *Sweep) Remember(path string, value Value) {
	root, _ := assign(&node{value: []entry{}}, path, value.node) // only a list or a scalar on the way can fail
	if root != nil {
		mentions(root, s.siblings.names)
	}
	if name, ok := value.node.asString(); ok && path == optimizerType {
		s.siblings.optimizers = append(s.siblings.optimizers, name)
	}
}

// Job returns the job that has one value of each axis, and then the extra overrides.
func (s *Sweep) Job(values []Value, extra ...Override) (*Job, error) {
	var swept []Override
	for i, axis := range s.Axes {
		apply := func(root *node) (*node, error) { return assign(root, axis.Path, values[i].node) }
		swept = append(swept, Override{path: axis.Path, apply: apply})
	}
	// A map would replace the keys that were set inside it, so it comes first.
	swept = append(swept, s.within...)
	slices.SortStableFunc(swept, func(a, b Override) int { return cmp.Compare(strings.Count(a.path, "."), strings.Count(b.path, ".")) })
	among := Override{apply: func(root *node) (*node, error) { return root, nil }, siblings: &s.siblings}
	return s.file.Parse(slices.Concat(s.before, swept, s.added, extra, []Override{among})...)
}

// meetSiblings tells a job of the others in its sweep, if the overrides come from one.
func (j *Job) meetSiblings(overrides []Override) {
	for _, override := range overrides {
		if override.siblings != nil {
			maps.Copy(j.SwitchedOff, override.siblings.names)
			j.Optimizer.alternatives = override.siblings.optimizers
		}
	}
}

// withoutForeignOptions leaves out the options that the optimizer lacks and another of its sweep has, and lists them in Omitted.
// One that is swept itself stays, and so is refused: its values would all give the same run.
func (o *Optimizer) withoutForeignOptions(given []entry, catalog Catalog) []entry {
	return slices.DeleteFunc(slices.Clone(given), func(e entry) bool {
		isTakenBy := func(optimizer string) bool {
			return slices.ContainsFunc(catalog[optimizer].Options, func(option abi.Option) bool { return option.Name == e.key })
		}
		isForeign := !isTakenBy(o.Type) && slices.ContainsFunc(o.alternatives, isTakenBy)
		if !isForeign || strings.HasPrefix(e.value.pos.Origin, "--over ") {
			return false
		}
		o.Omitted = append(o.Omitted, e.key)
		return true
	})
}

// Settings returns what the file and the fixed overrides state for all jobs, by path. It has no default and no plugin.
func (s *Sweep) Settings() map[string]string {
	settings := map[string]string{}
	for _, section := range s.root.value.([]entry) {
		if section.key != "plugins" && !strings.HasPrefix(section.key, "x-") {
			flatten(settings, section.key, section.value)
		}
	}
	maps.DeleteFunc(settings, func(path, _ string) bool {
		return slices.ContainsFunc(s.Axes, func(axis Axis) bool { return IsWithin(path, axis.Path) })
	})
	for _, override := range slices.Concat(s.before, s.within) {
		isOfLayer := strings.HasPrefix(override.path, "model.") && s.file.IsBuiltin // which root may lack
		if isOfLayer || slices.ContainsFunc(s.within, func(o Override) bool { return o.path == override.path }) {
			value, _ := override.value() // NewSweep has tried that
			flatten(settings, override.path, value)
		}
	}
	return settings
}

// flatten gives each value within a map, or within a list of maps, a path of its own.
func flatten(settings map[string]string, path string, n *node) {
	if n.isNull() {
		settings[path] = "null" // which need not be the default
		return
	}
	entries, _ := n.value.([]entry)
	items, _ := n.value.([]*node)
	switch {
	case len(entries) > 0:
		for _, e := range entries {
			flatten(settings, path+"."+e.key, e.value)
		}
	case len(items) > 0 && path == "model":
		names := layerNames(items)
		settings[path] = "[" + strings.Join(names, ", ") + "]"
		for i, item := range items {
			flatten(settings, path+"."+names[i], item.longForm())
		}
	case slices.ContainsFunc(items, func(item *node) bool { return len(partsOf(nil, item)) > 0 }):
		for i, item := range items {
			flatten(settings, path+"."+strconv.Itoa(i), item)
		}
	default:
		settings[path] = textOf(n)
	}
}

// IsBuiltin reports whether the sweep has no job file.
func (s *Sweep) IsBuiltin() bool { return s.file.IsBuiltin }
