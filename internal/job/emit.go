package job

import (
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// binaryTag marks text that is not UTF-8, as the name of a file may be.
const binaryTag = "!!binary"

// document returns a map as a file, with a line for each key and for each item of a list.
func document(root *node) []byte {
	mapping := syntaxOf(root).(*ast.MappingNode)
	mapping.IsFlowStyle = false
	for _, pair := range mapping.Values {
		if list, ok := pair.Value.(*ast.SequenceNode); ok {
			list.IsFlowStyle = false
			list.Start.Position.Column += yaml.DefaultIndentSpaces
		}
	}
	return []byte(mapping.String() + "\n")
}

// syntaxOf has the library encode a value in flow style.
func syntaxOf(n *node) ast.Node {
	syntax, err := yaml.ValueToNode(n.plain(), yaml.Flow(true), yaml.AutoInt())
	if err != nil {
		panic(err) // it takes every type that plain returns
	}
	ast.Walk(disambiguator{}, syntax)
	return syntax
}

// plain is the reverse of nodeOf, and keeps the order of keys.
func (n *node) plain() any {
	switch value := n.value.(type) {
	case []entry:
		pairs := make(yaml.MapSlice, len(value))
		for i, e := range value {
			pairs[i] = yaml.MapItem{Key: e.key, Value: e.value.plain()}
		}
		return pairs
	case []*node:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = item.plain()
		}
		return items
	}
	return n.value
}

// disambiguator respells the scalars that would not read back as they were.
// The library leaves 1e3, <<, tabs and line breaks without quotes.
type disambiguator struct{}

var plainText = regexp.MustCompile(`^[A-Za-z_/][\w./-]*$`)

func (d disambiguator) Visit(syntax ast.Node) ast.Visitor {
	switch scalar := syntax.(type) {
	case *ast.StringNode:
		if strings.HasPrefix(scalar.Value, `"`) {
			scalar.Value, _ = strconv.Unquote(scalar.Value) // the library has just quoted it
			scalar.Token.Type = token.DoubleQuoteType
		}
		if !utf8.ValidString(scalar.Value) {
			scalar.Value = binaryTag + " " + strconv.Quote(base64.StdEncoding.EncodeToString([]byte(scalar.Value)))
			scalar.Token.Type = token.StringType
		} else if !plainText.MatchString(scalar.Value) {
			scalar.Token.Type = token.DoubleQuoteType
		}
	case *ast.FloatNode:
		if !strings.Contains(scalar.Token.Value, ".") { // YAML 1.1 readers, such as PyYAML, take 1e-07 for text
			scalar.Token.Value = strings.Replace(scalar.Token.Value, "e", ".0e", 1)
		}
	case *ast.IntegerNode:
		if scalar.Token.Value == "-0" {
			scalar.Token.Value = "-0.0"
		}
	}
	return d
}

// CheckWritten refuses the result of YAML if it is past the limits of a job file, since its run could never be opened.
func CheckWritten(text []byte) error {
	_, err := parseYAML("the job, with every default filled in", false, text)
	return err
}

// ReplaceText returns a job file in which change has been applied to every value that is text.
func ReplaceText(text []byte, change func(string) string) ([]byte, error) {
	root, err := parseYAML("job", true, text)
	if err != nil {
		return nil, err
	}
	if _, isMap := root.value.([]entry); !isMap {
		return nil, root.pos.Errorf("a job is a map, but this is %v", root)
	}
	return document(root.withText(change)), nil
}

func (n *node) withText(change func(string) string) *node {
	switch value := n.value.(type) {
	case string:
		return &node{value: change(value)}
	case []entry:
		entries := make([]entry, len(value))
		for i, e := range value {
			entries[i] = entry{key: e.key, value: e.value.withText(change)}
		}
		return &node{value: entries}
	case []*node:
		items := make([]*node, len(value))
		for i, item := range value {
			items[i] = item.withText(change)
		}
		return &node{value: items}
	}
	return n
}
