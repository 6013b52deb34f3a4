package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// absent stands for a setting or a score that a run does not have.
const absent = "-"

// sections orders the columns. Those of an unknown section come first.
var sections = []string{"optimizer", "method", "pretrained", "model", "loss", "metrics", "data", "train", "strategy"}

// hostKeys mean the same whichever type a component has.
var hostKeys = []string{"learning_rate", "clipvalue", "clipnorm", "global_clipnorm", "groups", "host", "reduction", "inputs", "trainable"}

// column is a setting in which rows differ.
type column struct {
	// name is the path as --set takes it.
	name string
	path []string
	// value is nil for a row that lacks the setting.
	value func(*row) any
}

func (c column) text(r *row) string { return brief(c.value(r)) }

func (c column) number(r *row) (value float64, isNumber bool) {
	value, isNumber = c.value(r).(float64)
	return value, isNumber
}

// isNumeric allows for rows that lack the setting.
func (c column) isNumeric(rows []*row) bool {
	return !slices.ContainsFunc(rows, func(r *row) bool {
		_, isNumber := c.number(r)
		return !isNumber && c.value(r) != nil
	})
}

// differ walks the rows' settings side by side. Where a component's type differs, the type is the difference, and its options
// are compared only among rows of one type: another optimizer brings other defaults, which nobody chose.
type differ struct {
	columns []column
	taken   map[string]bool
}

func differingSettings(rows []*row) []column {
	d := differ{taken: map[string]bool{}}
	if c, ok := layersColumn(rows); ok {
		d.columns = append(d.columns, c)
	}
	d.compareKeys(nil, rows, func(string) bool { return true })
	slices.SortStableFunc(d.columns, func(a, b column) int { return slices.Index(sections, a.path[0]) - slices.Index(sections, b.path[0]) })
	if c, ok := pluginsColumn(rows, d.columns); ok {
		d.columns = append(d.columns, c)
	}
	return d.columns
}

func (d *differ) add(path []string, value func(*row) any) {
	if key := keyOf(path); !d.taken[key] {
		d.taken[key] = true
		d.columns = append(d.columns, column{name: strings.Join(path, "."), path: path, value: value})
	}
}

func valueAt(path []string) func(*row) any {
	return func(r *row) any { return r.first().settings.at(path...) }
}

// compareKeys takes rows that all have a map at path.
func (d *differ) compareKeys(path []string, rows []*row, wanted func(key string) bool) {
	var maps []tree
	for _, r := range rows {
		maps = append(maps, r.first().settings.sub(path...))
	}
	keys, isModel := unionOfKeys(maps), slices.Equal(path, []string{"model"})
	if isModel {
		position := map[string]int{}
		for i, layer := range rows[0].first().layers {
			position[layer] = i
		}
		slices.SortStableFunc(keys, func(a, b string) int { return position[a] - position[b] })
	}
	for _, key := range filter(keys, wanted) {
		child, owners := append(slices.Clone(path), key), rows
		if isModel { // layersColumn tells which layers a row has
			owners = filter(rows, func(r *row) bool { return valueAt(child)(r) != nil })
		}
		if !comesWithModule(path, key, owners) {
			d.compare(child, owners)
		}
	}
}

// comesWithModule reports whether a key is a default that only some rows have, as the others' plugins or release lack it.
func comesWithModule(path []string, key string, rows []*row) bool {
	value := valueAt(append(slices.Clone(path), key))
	holders := filter(rows, func(r *row) bool { return value(r) != nil })
	isMixed := func(same []*row) bool { return varies(same, func(r *row) bool { return value(r) == nil }) }
	if len(holders) == 0 || varies(holders, func(r *row) string { return keyOf(value(r)) }) ||
		slices.ContainsFunc(groupBy(rows, (*row).moduleSums), isMixed) {
		return false
	}
	isOption := len(path) == 1 && (path[0] == "optimizer" || path[0] == "method")
	if isOption && !slices.ContainsFunc(holders, func(r *row) bool { return r.first().conditions == nil }) {
		return !wasChosen(path, key, holders)
	}
	return isZero(value(holders[0]))
}

func (d *differ) compare(path []string, rows []*row) {
	value := valueAt(path)
	whole := func(r *row) string { return keyOf(value(r)) }
	if !varies(rows, whole) {
		return
	}
	mapOf := func(r *row) tree { return r.first().settings.sub(path...) }
	typeOf := func(r *row) string {
		if path[0] == "strategy" { // its keys are the same for every type
			return ""
		}
		return mapOf(r).text("type")
	}
	withMaps := filter(rows, func(r *row) bool { return mapOf(r) != nil })
	hasScalars := slices.ContainsFunc(rows, func(r *row) bool { return value(r) != nil && mapOf(r) == nil })
	hasUntyped := slices.ContainsFunc(withMaps, func(r *row) bool { return typeOf(r) == "" })
	switch {
	case len(withMaps) == len(rows) && !varies(rows, typeOf), len(withMaps) > 0 && slices.Equal(path, []string{"model"}):
	case !hasScalars && !hasUntyped:
		typePath := append(slices.Clone(path), "type")
		d.add(typePath, valueAt(typePath))
	case hasUntyped && varies(withMaps, whole): // its keys get columns of their own
		d.add(path, func(r *row) any {
			if mapOf(r) != nil && typeOf(r) == "" {
				return "{...}"
			}
			return value(r)
		})
	default:
		d.add(path, value)
	}
	types := groupBy(withMaps, typeOf)
	if len(types) > 1 {
		d.compareKeys(path, withMaps, func(key string) bool { return wasChosen(path, key, withMaps) })
	}
	for _, same := range types {
		d.compareKeys(path, same, func(string) bool { return true })
	}
}

// wasChosen reports whether a key of components that differ in type is more than a default of theirs.
func wasChosen(path []string, key string, rows []*row) bool {
	name := strings.Join(path, ".") + "." + key
	return slices.ContainsFunc(rows, func(r *row) bool {
		conditions := r.first().conditions
		if conditions != nil && slices.Contains(conditions.Customized, name) {
			return true
		}
		return slices.Contains(hostKeys, key) && (name != "optimizer.learning_rate" || conditions == nil || r.first().isStandIn)
	})
}

// mostLayerNames is how many a cell lists.
const mostLayerNames = 4

// layersColumn shows, of models with different layers, those between the start and the end that all share.
func layersColumn(rows []*row) (column, bool) {
	layersOf := func(r *row) string { return keyOf(r.first().layers) }
	models := groupBy(rows, layersOf)
	if len(models) == 1 {
		return column{}, false
	}
	first := rows[0].first().layers
	start, end := len(first), len(first)
	for _, model := range models {
		start = min(start, commonPrefix(first, model[0].first().layers))
	}
	for _, model := range models {
		end = min(end, commonPrefix(reversed(first[start:]), reversed(model[0].first().layers[start:])))
	}
	labels, uses := map[string]any{}, map[string]int{}
	for _, model := range models {
		layers := model[0].first().layers
		own := layers[start : len(layers)-end]
		label := strings.Join(own, ", ")
		if len(own) > mostLayerNames {
			label = fmt.Sprintf("%d layers", len(layers))
		}
		if uses[label]++; uses[label] > 1 {
			label += fmt.Sprintf(" (%d)", uses[label])
		}
		if label != "" {
			labels[layersOf(model[0])] = label
		}
	}
	return column{name: "model", path: []string{"model"}, value: func(r *row) any { return labels[layersOf(r)] }}, true
}

func reversed(items []string) []string {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

// pluginsColumn shows the modules that not all rows have, with a SHA-256 where a name has several. It is left out
// where the other columns say as much, as when a module comes with its optimizer.
func pluginsColumn(rows []*row, others []column) (column, bool) {
	if !varies(rows, (*row).moduleSums) {
		return column{}, false
	}
	uses, sumOfName, isAmbiguous := map[string]int{}, map[string]string{}, map[string]bool{}
	for _, r := range rows {
		for _, m := range r.first().modules {
			uses[m.sha256]++
			sumOfName[m.name] = cmp.Or(sumOfName[m.name], m.sha256)
			if sumOfName[m.name] != m.sha256 {
				isAmbiguous[m.name] = true
			}
		}
	}
	types := filter(others, func(c column) bool { return c.path[len(c.path)-1] == "type" || c.name == "model" })
	typesOf := func(r *row) string { return textsOf(r, types) }
	differsWithinTypes := slices.ContainsFunc(groupBy(rows, typesOf), func(same []*row) bool { return varies(same, (*row).moduleSums) })
	if len(isAmbiguous) == 0 && !differsWithinTypes {
		return column{}, false
	}
	value := func(r *row) any {
		var names []string
		for _, m := range r.first().modules {
			if uses[m.sha256] < len(rows) && isAmbiguous[m.name] {
				names = append(names, fmt.Sprintf("%s@%.*s", m.name, shortSum, m.sha256))
			} else if uses[m.sha256] < len(rows) {
				names = append(names, m.name)
			}
		}
		if names == nil {
			return nil
		}
		return strings.Join(names, ", ")
	}
	return column{name: "plugins", path: []string{"plugins"}, value: value}, true
}

func textsOf(r *row, columns []column) string {
	texts := make([]string, len(columns))
	for i, c := range columns {
		texts[i] = c.text(r)
	}
	return keyOf(texts)
}
