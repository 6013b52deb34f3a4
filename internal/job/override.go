package job

import (
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/suggest"
)

// Override is a change to a job that comes from outside its file. Paths in it are relative to the working directory.
type Override struct {
	path  string
	apply func(root *node) (*node, error)
	// siblings is set in the one override that a sweep adds to each of its jobs.
	siblings *siblings
}

// Set is the override of `--set PATH=VALUE`, whose value is YAML.
func Set(assignment string) Override {
	pos := Position{Origin: "--set " + WithoutLogin(assignment)}
	path, text, ok := strings.Cut(assignment, "=")
	path = strings.TrimSpace(path)
	return Override{path: path, apply: func(root *node) (*node, error) {
		if !ok {
			return nil, pos.Errorf("write PATH=VALUE, such as optimizer.learning_rate=0.01")
		}
		value, err := parseYAML(pos.Origin, false, []byte(text))
		if err != nil {
			return nil, err
		}
		return assign(root, path, value)
	}}
}

// Flag is the override of a flag that stands for the key at path. Nil removes the key.
func Flag(name, path string, value any) Override {
	return Override{path: path, apply: func(root *node) (*node, error) {
		return assign(root, path, nodeOf(value, Position{Origin: name}))
	}}
}

// AddPlugin is the override of `--plugin`. The module loads after the job's own.
func AddPlugin(path string) Override {
	return Override{path: "plugins", apply: func(root *node) (*node, error) {
		pos := Position{Origin: "--plugin"}
		plugins := append(slices.Clone(root.get("plugins").asList()), nodeOf(path, pos))
		return assign(root, "plugins", &node{value: plugins, pos: pos})
	}}
}

func assign(root *node, path string, value *node) (*node, error) {
	keys := strings.Split(path, ".")
	if slices.Contains(keys, "") {
		return nil, value.pos.Errorf("a path is keys joined by dots, such as model.bn1.momentum")
	}
	root, err := replace(root, keys, 0, value)
	if err != nil {
		return nil, err
	}
	// An override also beats the setting that would contradict it.
	switch replicas := root.get("strategy").get("replicas"); {
	case path == "train.epochs" && !value.isNull():
		return assign(root, "train.steps", &node{pos: value.pos})
	case path == "strategy.type" && value.value == "default" && replicas != nil && replicas.pos.Line > 0:
		return assign(root, "strategy.replicas", &node{pos: value.pos})
	case path == "strategy.replicas" && !value.isNull() && isDefaultInFile(root.get("strategy").get("type")):
		return assign(root, "strategy.type", &node{pos: value.pos})
	}
	return root, nil
}

func isDefaultInFile(n *node) bool { return n != nil && n.value == "default" && n.pos.Line > 0 }

// replace returns a copy of n, which is at keys[:depth], that has value at keys.
func replace(n *node, keys []string, depth int, value *node) (*node, error) {
	if depth == len(keys) {
		return value, nil
	}
	if n.isNull() {
		n = &node{value: []entry{}, pos: value.pos}
	}
	key, parent := keys[depth], strings.Join(keys[:depth], ".")
	if parent == "train.init" {
		n = n.underKey("path")
	}
	if parent == "pretrained" {
		n = n.underKey("from")
	}
	if items, isList := n.value.([]*node); isList && parent == "loss" && len(items) == 1 && key != "0" {
		n = items[0] // as a run's job.yaml has it
	}
	var err error
	switch children := n.longForm().value.(type) {
	case []entry:
		children = slices.Clone(children)
		index := slices.IndexFunc(children, func(e entry) bool { return e.key == key })
		if index < 0 {
			index, children = len(children), append(children, entry{key: key, pos: value.pos})
		}
		children[index].value, err = replace(children[index].value, keys, depth+1, value)
		return &node{value: children, pos: n.pos}, err
	case []*node:
		index, notNumber := strconv.Atoi(key)
		if parent == "model" {
			names := layerNames(children)
			if named := slices.Index(names, key); named >= 0 {
				index, notNumber = named, nil
			} else if notNumber != nil {
				return nil, value.pos.Errorf("the model has no layer %q%s", key, suggest.Hint(key, names))
			}
		}
		if notNumber != nil || index < 0 || index >= len(children) {
			return nil, value.pos.Errorf("%s is a list of %d, counted from 0, and has no item %q", parent, len(children), key)
		}
		children = slices.Clone(children)
		children[index], err = replace(children[index], keys, depth+1, value)
		return &node{value: children, pos: n.pos}, err
	default:
		return nil, value.pos.Errorf("%s is %v, which has no key %q; set all of %[1]s instead", parent, n, key)
	}
}
