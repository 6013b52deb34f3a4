package job

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/abi"
)

// InitRules turn the tensors of another framework's file into variables: first Skip, then Rename, then Transpose.
type InitRules struct {
	Skip      []Pattern
	Rename    []Rename
	Transpose []Transpose
}

// Pattern selects tensors by name. Text is a glob or a regular expression, as the job has it.
type Pattern struct {
	Text   string
	Regexp *regexp.Regexp
	Pos    Position
}

// Rename replaces each match in a name with Template, which has the syntax of regexp.Expand.
type Rename struct {
	Pattern
	Template string

	key, to string
}

// Transpose reorders the axes of the tensors whose new name matches. A nil Permutation stands for PyTorch's layout.
type Transpose struct {
	Pattern
	Permutation []int
}

const (
	pytorchLayout = "pytorch"
	everyKernel   = "*kernel"
)

var (
	initSchema = schema{owner: "train.init", others: []string{"rename", "transpose"}, options: []abi.Option{
		{Name: "path", Type: abi.TypeString},
		{Name: "skip", Type: abi.TypeStrings},
	}}
	renameSchema = schema{owner: "train.init: a rename rule", options: []abi.Option{
		{Name: "from", Type: abi.TypeString},
		{Name: "regex", Type: abi.TypeString},
		{Name: "to", Type: abi.TypeString, Required: true},
	}}
	transposeSchema = schema{owner: "train.init: a transpose rule", options: []abi.Option{
		{Name: "variables", Type: abi.TypeStrings, Default: []string{everyKernel}},
		{Name: "permutation", Type: abi.TypeInts, Required: true, Choices: []string{pytorchLayout}},
	}}
)

func (r reader) init(n *node) error {
	if n.isNull() {
		return nil
	}
	n = n.underKey("path")
	options, err := initSchema.bindMap(n, n.pos)
	if err != nil {
		return err
	}
	path, t := n.get("path"), &r.job.Train
	if path.isNull() {
		return n.pos.Errorf("train.init has rules but no file; add `path: FILE` or use --init")
	}
	t.Init, t.InitPos = r.resolve(valueOf[string](options, "path"), path.pos), path.pos
	for _, glob := range valueOf[[]string](options, "skip") {
		t.InitRules.Skip = append(t.InitRules.Skip, globPattern(glob, n.get("skip").pos))
	}
	for _, item := range n.get("rename").asList() {
		rule, err := readRename(item)
		if err != nil {
			return err
		}
		t.InitRules.Rename = append(t.InitRules.Rename, rule)
	}
	for _, item := range n.get("transpose").asList() {
		rules, err := readTranspose(item.underKey("permutation"))
		if err != nil {
			return err
		}
		t.InitRules.Transpose = append(t.InitRules.Transpose, rules...)
	}
	return nil
}

// globPattern matches whole names, with a group for each star.
func globPattern(glob string, pos Position) Pattern {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(glob, "\ufffd"))
	return Pattern{Text: glob, Regexp: regexp.MustCompile("(?s)^" + strings.ReplaceAll(quoted, `\*`, "(.*)") + "$"), Pos: pos}
}

// groupReference matches $$, $1, \1, $name and ${name}. Go alone would read $1_x as the group "1_x".
var groupReference = regexp.MustCompile(`\$\$|[$\\]\d+|\$\w+|\$\{\w+\}`)

func readRename(n *node) (Rename, error) {
	options, err := renameSchema.bindMap(n, n.pos)
	if err != nil {
		return Rename{}, err
	}
	glob, expression, to := valueOf[string](options, "from"), valueOf[string](options, "regex"), valueOf[string](options, "to")
	if (glob == "") == (expression == "") {
		return Rename{}, n.pos.Errorf("%s needs either from, which is a glob, or regex", renameSchema.owner)
	}
	if glob != "" {
		parts := strings.Split(strings.ReplaceAll(to, "$", "$$"), "*")
		if len(parts)-1 > strings.Count(glob, "*") {
			return Rename{}, n.pos.Errorf("%s: %q has more stars than %q, whose matches they stand for", renameSchema.owner, to, glob)
		}
		for i := 1; i < len(parts); i++ {
			parts[i] = "${" + strconv.Itoa(i) + "}" + parts[i]
		}
		return Rename{Pattern: globPattern(glob, n.pos), Template: strings.Join(parts, ""), key: "from", to: to}, nil
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return Rename{}, n.pos.Errorf("%s: %w", renameSchema.owner, err)
	}
	template := groupReference.ReplaceAllStringFunc(to, func(reference string) string {
		group := strings.Trim(reference, `$\{}`)
		if group == "" {
			return reference
		}
		number, notNumber := strconv.Atoi(group)
		if notNumber == nil {
			group = strconv.Itoa(number)
		}
		if number > compiled.NumSubexp() || notNumber != nil && compiled.SubexpIndex(group) < 0 {
			err = n.pos.Errorf("%s: %q has no group %s", renameSchema.owner, expression, group)
		}
		return "${" + group + "}"
	})
	return Rename{Pattern: Pattern{Text: expression, Regexp: compiled, Pos: n.pos}, Template: template, key: "regex", to: to}, err
}

// readTranspose returns a rule for each of the item's globs.
func readTranspose(n *node) ([]Transpose, error) {
	options, err := transposeSchema.bindMap(n, n.pos)
	if err != nil {
		return nil, err
	}
	var permutation []int
	if axes, explicit := options["permutation"].([]int64); explicit {
		permutation = make([]int, len(axes))
		sorted := slices.Sorted(slices.Values(axes))
		for i, axis := range axes {
			permutation[i] = int(axis)
			if sorted[i] != int64(i) {
				return nil, n.pos.Errorf("%s: the permutation %v must have each axis from 0 to %d once", transposeSchema.owner, axes, len(axes)-1)
			}
		}
	}
	var rules []Transpose
	for _, glob := range valueOf[[]string](options, "variables") {
		rules = append(rules, Transpose{Pattern: globPattern(glob, n.pos), Permutation: permutation})
	}
	return rules, nil
}

// plain returns the value of train.init.
func (r InitRules) plain(path string) any {
	if len(r.Skip)+len(r.Rename)+len(r.Transpose) == 0 {
		return path
	}
	var skip, rename, transpose []any
	for _, rule := range r.Skip {
		skip = append(skip, rule.Text)
	}
	for _, rule := range r.Rename {
		rename = append(rename, map[string]string{rule.key: rule.Text, "to": rule.to})
	}
	for _, rule := range r.Transpose {
		var permutation any = rule.Permutation
		if rule.Permutation == nil {
			permutation = pytorchLayout
		}
		transpose = append(transpose, map[string]any{"variables": rule.Text, "permutation": permutation})
	}
	return fields{}.add("path", path).add("skip", skip).add("rename", rename).add("transpose", transpose)
}
