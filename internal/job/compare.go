package job

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Change is a setting that differs between two jobs.
type Change struct {
	// Path is as --set takes it.
	Path     string
	Was, Now string
}

func (c Change) String() string {
	return fmt.Sprintf("%s was %.200s and is now %.200s", c.Path, cmp.Or(c.Was, "not set"), cmp.Or(c.Now, "not set"))
}

// Compare lists what differs between two bound jobs, apart from their plugins, however they were spelled.
func Compare(was, now *Job) ([]Change, error) {
	var roots [2]*node
	for i, j := range []Job{*was, *now} {
		j.Plugins = nil
		roots[i] = j.fields("").node()
	}
	return compareNodes(nil, roots[0], roots[1]), nil
}

func compareNodes(path []string, was, now *node) (changes []Change) {
	oldParts, newParts := partsOf(path, was), partsOf(path, now)
	keysOf := func(parts []entry) (keys []string) {
		for _, part := range parts {
			keys = append(keys, part.key)
		}
		return keys
	}
	keys, newKeys := keysOf(oldParts), keysOf(newParts)
	whole := func(was, now string) []Change {
		if was == now {
			return nil
		}
		return []Change{{Path: strings.Join(path, "."), Was: was, Now: now}}
	}
	switch {
	case oldParts == nil || newParts == nil:
		return whole(textOf(was), textOf(now))
	case slices.Equal(path, []string{"model"}) && !slices.Equal(keys, newKeys):
		return whole(fmt.Sprint(keys), fmt.Sprint(newKeys))
	case textOf(was.get("type")) != textOf(now.get("type")) && path[0] != "strategy": // its options follow from that
		return compareNodes(append(path, "type"), was.get("type"), now.get("type"))
	}
	oldValues, newValues := valuesOf(oldParts), valuesOf(newParts)
	for _, key := range newKeys {
		if oldValues[key] == nil {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		changes = append(changes, compareNodes(append(path, key), oldValues[key], newValues[key])...)
	}
	return changes
}

func valuesOf(parts []entry) map[string]*node {
	values := make(map[string]*node, len(parts))
	for _, part := range parts {
		values[part.key] = part.value
	}
	return values
}

// partsOf returns the entries of a map, or of a list of maps. Any other value has none.
func partsOf(path []string, n *node) (parts []entry) {
	if n.isNull() {
		return nil
	}
	if entries, isMap := n.value.([]entry); isMap {
		return entries
	}
	for i, item := range n.asList() {
		if _, isMap := item.value.([]entry); !isMap {
			return nil
		}
		key := strconv.Itoa(i)
		if slices.Equal(path, []string{"model"}) {
			key, _ = item.get("name").asString()
		}
		parts = append(parts, entry{key: key, value: item})
	}
	return parts
}

func textOf(n *node) string {
	if n.isNull() {
		return ""
	}
	return syntaxOf(n).String()
}
