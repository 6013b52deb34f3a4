package link

// The sections of a component that make core items. The others describe its interface, which the ABI already fixes.
const (
	componentCoreModule   = 1
	componentCoreInstance = 2
	componentAlias        = 6
	componentCanonical    = 8
)

// exports maps names to a *function or a *global. A table or a memory is the *instance that defines it.
type exports map[string]any

// A component is the state of a component's core modules once all are instantiated.
type component struct {
	modules   [][]byte
	instances []exports
	items     [kindCount][]any
	// linked lists the instances of modules, in order.
	linked []*instance
}

func readComponent(file []byte) *component {
	c := &component{}
	sections(file, componentHeader, func(id byte, r *reader) {
		read := map[byte]func(*reader){componentCoreInstance: c.instance, componentAlias: c.alias, componentCanonical: c.canonical}[id]
		switch {
		case id == componentCoreModule:
			c.modules = append(c.modules, r.rest)
		case read != nil:
			for range r.u32() {
				read(r)
			}
		}
	})
	return c
}

func (c *component) instance(r *reader) {
	const fromModule = 0
	if r.byte() != fromModule {
		bundle := exports{}
		for range r.u32() {
			name, kind := r.name(), r.byte()
			bundle[name] = at(at(c.items[:], uint32(kind), "kind of item"), r.u32(), "item")
		}
		c.instances = append(c.instances, bundle)
		return
	}
	module := at(c.modules, r.u32(), "module")
	arguments := map[string]exports{}
	for range r.u32() {
		name := r.name()
		r.expect("\x12", "an instance as an argument")
		arguments[name] = at(c.instances, r.u32(), "instance")
	}
	in := instantiate(module, arguments)
	c.linked = append(c.linked, in)
	c.instances = append(c.instances, in.exports)
}

func (c *component) alias(r *reader) {
	const coreSort, ofCoreExport, ofOuter = 0, 1, 2
	var kind byte
	if r.byte() == coreSort {
		kind = r.byte()
	}
	switch target, from := r.byte(), r.u32(); {
	case target == ofOuter:
		r.u32()
	case target == ofCoreExport && kind < kindCount:
		c.items[kind] = append(c.items[kind], at(c.instances, from, "instance")[r.name()])
	default:
		r.name()
	}
}

// canonical only counts the functions that the component model provides, since instantiate replaces them by name.
func (c *component) canonical(r *reader) {
	const lift, lower = 0, 1
	const firstOptionWithIndex, lastOptionWithIndex = 3, 5
	op := r.byte()
	if op != lift && op != lower {
		failf("it uses the canonical function %#x", op)
	}
	r.byte()
	r.u32()
	for range r.u32() {
		if option := r.byte(); option >= firstOptionWithIndex && option <= lastOptionWithIndex {
			r.u32()
		}
	}
	if op == lift {
		r.u32()
	} else {
		c.items[kindFunction] = append(c.items[kindFunction], &function{name: "a function of the component"})
	}
}
