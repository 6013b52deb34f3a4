package job

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// Limits of a job file.
const (
	maxFileBytes = 4 << 20
	maxValues    = 1 << 20 // with every alias expanded
	maxLayers    = 50_000  // more would not fit in the file that a run records
)

// converter turns YAML's syntax tree into nodes, with aliases and merge keys resolved.
type converter struct {
	origin   string
	hasLines bool
	anchors  map[string]anchor
	values   int
}

type anchor struct {
	value *node
	size  int
}

// parseYAML reads one document. Positions have no line when the text comes from a flag.
func parseYAML(origin string, hasLines bool, text []byte) (root *node, err error) {
	c := &converter{origin: origin, hasLines: hasLines, anchors: map[string]anchor{}}
	whole := Position{Origin: origin}
	if len(text) > maxFileBytes {
		return nil, whole.Errorf("a job file may have at most %d MiB", maxFileBytes>>20)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, whole.Errorf("this is not UTF-8 text; a job file is YAML or JSON, saved as UTF-8")
	}
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	if json.Valid(text) { // JSON may be indented with tabs, and YAML may not
		text = bytes.ReplaceAll(text, []byte("\t"), []byte(" "))
	}
	defer func() {
		if recover() != nil { // the parser dereferences nil on some malformed texts
			root, err = nil, whole.Errorf("this is not valid YAML")
		}
	}()
	if err := c.checkTabs(text); err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(string(text))
	if err := c.checkExtent(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return nil, c.position(syntax.GetToken()).Errorf("invalid YAML: %s", syntax.GetMessage())
	} else if err != nil {
		return nil, whole.Errorf("invalid YAML: %w", err)
	}
	root = &node{pos: whole}
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if !root.isNull() {
			return nil, c.position(document.Body.GetToken()).Errorf("a second YAML document starts here; a job file has one")
		}
		if root, err = c.convert(document.Body); err != nil {
			return nil, err
		}
	}
	return root, nil
}

func (c *converter) position(t *token.Token) Position {
	if t == nil {
		return Position{Origin: c.origin}
	}
	return c.atLine(t.Position.Line)
}

func (c *converter) atLine(line int) Position {
	if !c.hasLines {
		return Position{Origin: c.origin}
	}
	return Position{Origin: c.origin, Line: max(line, 1)}
}

func (c *converter) convert(source ast.Node) (*node, error) {
	n := &node{pos: c.position(source.GetToken())}
	if c.values++; c.values > maxValues {
		return nil, n.pos.Errorf("the job has more than %d values once its aliases are expanded", maxValues)
	}
	switch source := source.(type) {
	case *ast.AnchorNode:
		before := c.values
		value, err := c.convert(source.Value)
		c.anchors[source.Name.GetToken().Value] = anchor{value: value, size: c.values - before}
		return value, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		target, ok := c.anchors[name]
		if !ok {
			return nil, n.pos.Errorf("no anchor %q comes before this alias; put quotes around text that starts with *", "&"+name)
		}
		c.values += target.size
		return target.value, nil
	case *ast.TagNode:
		return c.convertTagged(source, n.pos)
	case *ast.MappingKeyNode:
		return c.convert(source.Value)
	case *ast.MappingValueNode:
		return c.convertMap([]*ast.MappingValueNode{source}, n)
	case *ast.MappingNode:
		if text, ok := splitAtColon(source); ok {
			n.value = text
			break
		}
		return c.convertMap(source.Values, n)
	case *ast.SequenceNode:
		items := make([]*node, len(source.Values))
		for i, item := range source.Values {
			var err error
			if items[i], err = c.convert(item); err != nil {
				return nil, err
			}
		}
		n.value = items
	case *ast.NullNode:
	case *ast.BoolNode:
		n.value = source.Value
	case *ast.LiteralNode:
		n.value = source.Value.Value
	default:
		t := source.GetToken()
		if n.value = t.Value; t.Type != token.SingleQuoteType && t.Type != token.DoubleQuoteType {
			n.value, n.text = plainScalar(t.Value), t.Value
		}
	}
	return n, nil
}

// splitAtColon recovers the text a:b in {key: [a:b]}, which YAML reads as one string and the parser as a map.
func splitAtColon(source *ast.MappingNode) (string, bool) {
	if len(source.Values) != 1 || source.Start.Type == token.MappingStartType {
		return "", false
	}
	pair := source.Values[0]
	key, value := pair.Key.GetToken(), pair.Value.GetToken()
	plain := key.Indicator == token.NotIndicator && value.Indicator == token.NotIndicator && value.Type != token.ImplicitNullType
	return key.Value + ":" + value.Value, plain && pair.Start.Next == value && strings.HasPrefix(value.Origin, value.Value)
}

func (c *converter) convertTagged(source *ast.TagNode, pos Position) (*node, error) {
	value, err := c.convert(source.Value)
	if err != nil {
		return nil, err
	}
	switch tag := source.Start.Value; tag {
	case "!!str":
		if text, ok := value.asString(); ok {
			return &node{value: text, pos: pos}, nil
		}
		return &node{value: value.String(), pos: pos}, nil
	case binaryTag:
		text, _ := value.asString()
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, pos.Errorf("%s needs base64, not %v", binaryTag, value)
		}
		return &node{value: string(decoded), pos: pos}, nil
	case "!!float", "!!int", "!!bool", "!!null", "!!map", "!!seq":
		return value, nil
	default:
		return nil, pos.Errorf("the YAML tag %q is not supported; write a plain value", tag)
	}
}

func (c *converter) convertMap(pairs []*ast.MappingValueNode, n *node) (*node, error) {
	entries, seen := []entry{}, map[string]bool{}
	var merged []*node
	for _, pair := range pairs {
		key, err := c.convert(pair.Key)
		if err != nil {
			return nil, err
		}
		value, err := c.convert(pair.Value)
		if err != nil {
			return nil, err
		}
		name, ok := key.asString()
		switch {
		case pair.Key.IsMergeKey():
			merged = append(merged, value.asList()...)
		case !ok:
			return nil, key.pos.Errorf("a key must be a name, not %v", key)
		case seen[name]:
			return nil, key.pos.Errorf("the key %q appears twice in this map; keep one", name)
		default:
			seen[name] = true
			entries = append(entries, entry{key: name, pos: key.pos, value: value})
		}
	}
	for _, base := range merged {
		inherited, ok := base.value.([]entry)
		if !ok {
			return nil, n.pos.Errorf("<< merges maps, not %v", base)
		}
		for _, e := range inherited {
			if !seen[e.key] {
				seen[e.key] = true
				entries = append(entries, e)
			}
		}
	}
	n.value = entries
	return n, nil
}

var decimal = regexp.MustCompile(`^[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d+)?$`)

// plainScalar gives unquoted text its type. Unlike the parser, it follows YAML 1.2: 1e-3 is a number and 010 is ten.
func plainScalar(text string) any {
	if decimal.MatchString(text) {
		digits := strings.ReplaceAll(text, "_", "")
		if whole, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return whole
		}
		number, _ := strconv.ParseFloat(digits, 64) // out of range gives an infinity, which options refuse
		return number
	}
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return whole
	}
	switch strings.ToLower(text) {
	case ".inf", "+.inf":
		return math.Inf(1)
	case "-.inf":
		return math.Inf(-1)
	case ".nan":
		return math.NaN()
	}
	return text
}
