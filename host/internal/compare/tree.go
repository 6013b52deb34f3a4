package compare

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/job"
)

// tree is a map of a job file. Its values are trees, lists of scalars, strings, bools and float64s.
// A list of maps is a tree too, whose keys count from 0.
type tree map[string]any

// at returns nil for a setting that is absent.
func (t tree) at(path ...string) any {
	var value any = t
	for _, key := range path {
		parent, _ := value.(tree)
		value = parent[key]
	}
	return value
}

// sub returns nil unless the setting is a map.
func (t tree) sub(path ...string) tree {
	child, _ := t.at(path...).(tree)
	return child
}

func (t tree) text(path ...string) string {
	text, _ := t.at(path...).(string)
	return text
}

// keys has the type first, and numbers in their order.
func (t tree) keys() []string { return slices.SortedFunc(maps.Keys(t), compareKeys) }

func compareKeys(a, b string) int {
	weight := func(key string) int {
		if key == "type" {
			return -2
		}
		if key == "learning_rate" {
			return -1
		}
		index, _ := strconv.Atoi(key)
		return index
	}
	return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(a, b))
}

// without returns a copy that lacks those keys, and all values that are false or 0, which an older release may not have written.
func (t tree) without(keys ...string) tree {
	kept := tree{}
	for key, value := range t {
		if !slices.Contains(keys, key) && !isZero(value) {
			kept[key] = value
		}
	}
	return kept
}

func isZero(value any) bool {
	switch value := value.(type) {
	case tree:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == false || value == 0.0
}

// normalize returns a job's settings as a tree in which equal settings are spelled alike, and the names of its layers in order.
func normalize(stored map[string]any) (settings tree, layers []string) {
	list, _ := stored["model"].([]any)
	settings = normalValue(stored).(tree)
	if list == nil {
		return settings, nil
	}
	model, previous := tree{}, job.InputName
	for _, item := range list {
		layer, _ := normalValue(item).(tree)
		name := cmp.Or(layer.text("name"), strconv.Itoa(len(layers)))
		delete(layer, "name")
		if layer.text("inputs") == previous {
			delete(layer, "inputs")
		}
		model[name], previous = layer, name
		layers = append(layers, name)
	}
	settings["model"] = model
	return settings, layers
}

func normalValue(value any) any {
	switch value := value.(type) {
	case int64:
		return float64(value)
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) { // which JSON cannot hold
			return fmt.Sprint(value)
		}
	case map[string]any:
		t := tree{}
		for key, child := range value {
			if child != nil {
				t[key] = normalValue(child)
			}
		}
		return t
	case []any:
		return normalList(value)
	}
	return value
}

func normalList(list []any) any {
	items := make([]any, len(list))
	hasMaps := false
	for i, item := range list {
		items[i] = normalValue(item)
		_, isMap := items[i].(tree)
		hasMaps = hasMaps || isMap
	}
	switch {
	case hasMaps:
		t := tree{}
		for i, item := range items {
			t[strconv.Itoa(i)] = item
		}
		return t
	case len(items) == 1: // a job file takes a single value for a list of one
		return items[0]
	}
	return items
}

// keyOf returns the same text for equal values.
func keyOf(value any) string {
	text, _ := json.Marshal(value) // a tree has only finite numbers
	return string(text)
}

// brief spells a value for a table. A component is its type.
func brief(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
		return absent
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < 1e15 {
			return strconv.FormatFloat(value, 'f', -1, 64)
		}
	case []any:
		for _, item := range value {
			parts = append(parts, brief(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case tree:
		if name := value.text("type"); name != "" {
			return name
		}
		isList := value["0"] != nil && value[strconv.Itoa(len(value)-1)] != nil
		for _, key := range value.keys() {
			if isList {
				parts = append(parts, brief(value[key]))
			} else if !isEmptyList(value[key]) {
				parts = append(parts, key+": "+brief(value[key]))
			}
		}
		if isList {
			return "[" + strings.Join(parts, ", ") + "]"
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(value)
}

func isEmptyList(value any) bool {
	list, isList := value.([]any)
	return isList && len(list) == 0
}

func (t tree) replaceTexts(change func(string) string) {
	for key, value := range t {
		t[key] = replaceTexts(value, change)
	}
}

func replaceTexts(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case tree:
		value.replaceTexts(change)
	case []any:
		for i, item := range value {
			value[i] = replaceTexts(item, change)
		}
	}
	return value
}

func unionOfKeys(trees []tree) []string {
	union := tree{}
	for _, t := range trees {
		for key := range t {
			union[key] = nil
		}
	}
	return union.keys()
}
