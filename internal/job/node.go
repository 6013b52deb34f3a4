package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// node is a value of a job file with its position. Aliases share nodes, so never modify one.
type node struct {
	value any    // nil, bool, int64, float64, string, []*node or []entry
	text  string // how a number was spelled, for where a name is wanted
	pos   Position
}

// entry is one key of a map.
type entry struct {
	key   string
	pos   Position
	value *node
}

func (n *node) isNull() bool { return n == nil || n.value == nil }

// get returns the value of a map's key, or nil.
func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	entries, _ := n.value.([]entry)
	return find(entries, key)
}

func find(entries []entry, key string) *node {
	for _, e := range entries {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// asString returns a string's value or a number's spelling.
func (n *node) asString() (string, bool) {
	if n == nil {
		return "", false
	}
	if s, ok := n.value.(string); ok {
		return s, true
	}
	return n.text, n.text != ""
}

// asList returns a list's items. Any other value is a list of one, and null is empty.
func (n *node) asList() []*node {
	if n.isNull() {
		return nil
	}
	if items, ok := n.value.([]*node); ok {
		return items
	}
	return []*node{n}
}

// longForm turns the short form of a component, its type alone, into a map.
func (n *node) longForm() *node {
	if n != nil {
		if _, short := n.value.(string); short {
			return &node{value: []entry{{key: "type", pos: n.pos, value: n}}, pos: n.pos}
		}
	}
	return n
}

// underKey makes a single value the map that has it under key.
func (n *node) underKey(key string) *node {
	if _, short := n.asString(); short {
		return &node{value: []entry{{key: key, pos: n.pos, value: n}}, pos: n.pos}
	}
	return n
}

// String describes the value for an error message.
func (n *node) String() string {
	switch value := n.value.(type) {
	case nil:
		return "null"
	case []*node:
		return "a list"
	case []entry:
		return "a map"
	case string:
		return fmt.Sprintf("%.80q", value)
	default:
		return fmt.Sprint(value)
	}
}

// decoded is the reverse of nodeOf.
func (n *node) decoded() any {
	switch value := n.value.(type) {
	case []entry:
		object := make(map[string]any, len(value))
		for _, e := range value {
			object[e.key] = e.value.decoded()
		}
		return object
	case []*node:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = item.decoded()
		}
		return items
	}
	return n.value
}

// nodeOf converts plain Go values, such as those of decoded JSON.
func nodeOf(value any, pos Position) *node {
	if f, ok := value.(fields); ok {
		return f.node()
	}
	n := &node{pos: pos}
	if number, ok := value.(json.Number); ok {
		n.value = plainScalar(string(number))
		return n
	}
	switch v := reflect.ValueOf(value); {
	case value == nil:
	case v.CanInt():
		n.value = v.Int()
	case v.CanUint():
		n.value = plainScalar(strconv.FormatUint(v.Uint(), 10))
	case v.CanFloat():
		n.value = v.Float()
	case v.Kind() == reflect.Bool:
		n.value = v.Bool()
	case v.Kind() == reflect.Slice:
		items := make([]*node, v.Len())
		for i := range items {
			items[i] = nodeOf(v.Index(i).Interface(), pos)
		}
		n.value = items
	case v.Kind() == reflect.Map:
		fields := map[string]any{}
		for key, field := range v.Seq2() {
			fields[fmt.Sprint(key)] = field.Interface()
		}
		entries := []entry{}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			entries = append(entries, entry{key: key, pos: pos, value: nodeOf(fields[key], pos)})
		}
		n.value = entries
	default:
		n.value = fmt.Sprint(value)
	}
	return n
}
