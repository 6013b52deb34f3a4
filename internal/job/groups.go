package job

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// Group overrides the optimizer's settings for some variables.
type Group struct {
	// Variables holds globs, in which * also matches a slash. A layer's name matches all its variables.
	Variables   []string
	Collections []string
	// Ranks, unless it is empty, narrows the selection to variables with that many axes.
	Ranks []int64
	// Type names the optimizer of the group's variables. It is empty to leave that as it is.
	Type string
	// LearningRate is nil to leave it as it is. Bind sets it for another type than the job's.
	LearningRate *Schedule
	Trainable    *bool
	// Options is set by Bind. It holds only the overridden ones, or all for another type than the job's.
	Options Options
	Pos     Position

	given []entry
	// byType holds Options for each type of optimizer that the group's variables may have.
	byType map[string]boundOptions
}

// boundOptions is an error where that type does not take the options.
type boundOptions struct {
	options Options
	err     error
}

var (
	groupSchema = schema{owner: "optimizer group", others: []string{"learning_rate", "host"}, options: []abi.Option{
		{Name: "type", Type: abi.TypeString},
		{Name: "variables", Type: abi.TypeStrings},
		{Name: "collections", Type: abi.TypeStrings},
		{Name: "trainable", Type: abi.TypeBool},
	}}
	groupHostSchema = schema{owner: "optimizer group: host", options: []abi.Option{{Name: "rank", Type: abi.TypeInts, Min: new(0.0)}}}
)

// Matches reports whether the group selects a variable: by any of its globs or collections, if it has some, and by its rank.
func (g Group) Matches(name string, collections []string, rank int) bool {
	if len(g.Ranks) > 0 && !slices.Contains(g.Ranks, int64(rank)) {
		return false
	}
	if len(g.Variables)+len(g.Collections) == 0 {
		return true
	}
	layer, _, _ := strings.Cut(name, "/")
	hideSlashes := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	for _, glob := range g.Variables {
		matched, _ := path.Match(hideSlashes(glob), hideSlashes(name))
		if matched || glob == layer || glob == name || strings.HasPrefix(name, glob+".") { // the last is a module of an architecture
			return true
		}
	}
	return slices.ContainsFunc(g.Collections, func(c string) bool { return slices.Contains(collections, c) })
}

func readGroup(n *node) (Group, error) {
	options, rest, err := groupSchema.split(n)
	if err != nil {
		return Group{}, err
	}
	host, err := groupHostSchema.bindMap(n.get("host"), Position{})
	if err != nil {
		return Group{}, err
	}
	group := Group{
		Variables: valueOf[[]string](options, "variables"), Collections: valueOf[[]string](options, "collections"),
		Ranks: valueOf[[]int64](host, "rank"), Type: valueOf[string](options, "type"), Pos: n.pos, given: rest,
	}
	if len(group.Variables)+len(group.Collections)+len(group.Ranks) == 0 {
		return Group{}, n.pos.Errorf(`an optimizer group needs variables, collections or a rank, ` +
			`as in {variables: ["*/bias"]} or {host: {rank: 2}}`)
	}
	for _, glob := range group.Variables {
		if _, err := path.Match(glob, ""); err != nil {
			return Group{}, n.get("variables").pos.Errorf("optimizer group: %q is not a valid glob", glob)
		}
	}
	if trainable, ok := options["trainable"].(bool); ok {
		group.Trainable = &trainable
	}
	rate := n.get("learning_rate")
	if !rate.isNull() {
		group.LearningRate = new(Schedule)
		*group.LearningRate, err = readSchedule(groupSchema.owner, rate)
	}
	return group, err
}

// bindGroups leaves the list that it was given as it was, so copies of a job can share it.
func (o *Optimizer) bindGroups(catalog Catalog) error {
	o.Groups = slices.Clone(o.Groups)
	definitions := []Definition{catalog[o.Type]}
	for i := range o.Groups {
		group := &o.Groups[i]
		if group.Type == "" {
			if len(definitions) == 1 { // after a group with a type, the options may be meant for that
				group.given = o.withoutForeignOptions(group.given, catalog)
			}
			if err := group.bindOverrides(definitions); err != nil {
				return err
			}
			continue
		}
		definition, err := catalog.find(groupSchema.owner, Component{Type: group.Type, Pos: group.Pos}, abi.KindOptimizer)
		if err != nil {
			return err
		}
		if group.Type == o.Type {
			err = group.bindOverrides(definitions[:1])
		} else {
			err = group.bindOtherType(definition)
		}
		if err != nil {
			return err
		}
		definitions = append(definitions, definition)
	}
	return nil
}

// bindOverrides needs the options to suit one of the optimizers so far. Only tracing tells which ones the variables have.
func (g *Group) bindOverrides(definitions []Definition) error {
	g.byType = map[string]boundOptions{}
	g.Options = nil
	for _, definition := range slices.Backward(definitions) {
		var bound boundOptions
		bound.options, bound.err = g.bindOptions(definition, func(s schema) (Options, error) { return s.bindGiven(g.given) })
		g.byType[definition.Name] = bound
		if bound.err == nil {
			g.Options = bound.options
		}
	}
	if g.Options == nil {
		return g.byType[definitions[0].Name].err
	}
	return nil
}

func (g *Group) bindOtherType(definition Definition) (err error) {
	g.Options, err = g.bindOptions(definition, func(s schema) (Options, error) { return s.bind(g.given, g.Pos) })
	if err != nil {
		return err
	}
	g.byType = map[string]boundOptions{g.Type: {options: g.Options}}
	if g.LearningRate != nil {
		return nil
	}
	if definition.LearningRate <= 0 {
		return g.Pos.Errorf("optimizer group: %v has no default learning rate; set learning_rate", definition)
	}
	g.LearningRate = &Schedule{Constant: definition.LearningRate}
	return nil
}

func (g *Group) bindOptions(definition Definition, bind func(schema) (Options, error)) (Options, error) {
	use := Component{Type: definition.Name, given: g.given}
	if err := checkHostKeys(groupSchema.owner, use, definition, groupHostSchema); err != nil {
		return nil, err
	}
	return bind(optionsOf(groupSchema.owner, definition, groupSchema))
}

// NoGroup stands for the optimizer's own learning rate.
const NoGroup = -1

// Rule is how one variable is updated.
type Rule struct {
	Type    string
	Options Options
	// RateGroup is the position of the group whose learning rate it has, or NoGroup.
	RateGroup int
}

// RuleFor applies the groups that match a variable, in order. One that names a type starts afresh.
func (o Optimizer) RuleFor(name string, collections []string, rank int) (Rule, error) {
	groups := make([]int, 0, len(o.Groups))
	rule := Rule{Type: o.Type, Options: Options{}, RateGroup: NoGroup}
	for i, group := range o.Groups {
		if !group.Matches(name, collections, rank) {
			continue
		}
		if group.Type != "" {
			rule.Type = group.Type
			groups = groups[:0]
		}
		groups = append(groups, i)
	}
	if rule.Type == o.Type {
		maps.Copy(rule.Options, o.Options)
	}
	for _, i := range groups {
		group := o.Groups[i]
		bound := group.byType[rule.Type]
		if bound.err != nil {
			return rule, group.Pos.Errorf("this optimizer group matches %q, which %s updates; narrow it, or put it before the group "+
				"that names that type (%w)", name, rule.Type, errors.Unwrap(bound.err))
		}
		maps.Copy(rule.Options, bound.options)
		if group.LearningRate != nil {
			rule.RateGroup = i
		}
	}
	return rule, nil
}

func (g Group) fields() fields {
	f := fields{}.addIfSet("type", g.Type).add("variables", g.Variables).add("collections", g.Collections)
	if len(g.Ranks) > 0 {
		f = f.add("host", fields{}.add("rank", g.Ranks))
	}
	if g.LearningRate != nil {
		f = f.add("learning_rate", g.LearningRate.plain())
	}
	if g.Trainable != nil {
		f = f.add("trainable", *g.Trainable)
	}
	return f.addAll(g.Options)
}
