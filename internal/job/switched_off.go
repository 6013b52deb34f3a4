package job

// mentions adds to names every text that could name a component. An option can, for a layer that calls another.
func mentions(root *node, names map[string]bool) {
	var visit func(n *node)
	visit = func(n *node) {
		switch value := n.value.(type) {
		case string:
			names[value] = true
		case []*node:
			for _, item := range value {
				visit(item)
			}
		case []entry:
			for _, e := range value {
				if e.key != "name" && e.key != "inputs" && e.key != "host" {
					visit(e.value)
				}
			}
		}
	}
	for _, section := range []string{"model", "loss", "metrics", "optimizer", "method"} {
		if n := root.get(section); n != nil {
			visit(n)
		}
	}
}

// applyOverrides also returns the names that the job's components mentioned at first, and that the overrides took away.
func applyOverrides(root *node, overrides []Override) (_ *node, switchedOff map[string]bool, err error) {
	switchedOff = map[string]bool{}
	for _, override := range overrides {
		mentions(root, switchedOff)
		if root, err = override.apply(root); err != nil {
			return nil, nil, err
		}
	}
	left := map[string]bool{}
	mentions(root, left)
	for name := range left {
		delete(switchedOff, name)
	}
	return root, switchedOff, nil
}
