package job

import (
	"slices"
	"strings"
)

// Axis is a setting that a sweep varies, as `--over PATH=A,B,C` gives it.
type Axis struct {
	Path   string
	Values []Value
}

// Value is one of an axis.
type Value struct {
	// Text is YAML, as it was written.
	Text string
	// Canonical is the same for all spellings, such as 1e-3 and 0.001. It is empty for null.
	Canonical string

	node *node
}

// ParseAxis reads PATH=A,B,C. The path and each value are what Set takes.
func ParseAxis(text string) (Axis, error) {
	pos := Position{Origin: "--over " + text}
	path, list, ok := strings.Cut(text, "=")
	axis := Axis{Path: strings.TrimSpace(path)}
	if !ok {
		return Axis{}, pos.Errorf("write PATH=A,B,C, such as optimizer.learning_rate=0.001,0.01")
	}
	if slices.Contains(strings.Split(axis.Path, "."), "") {
		return Axis{}, pos.Errorf("a path is keys joined by dots, such as model.bn1.momentum")
	}
	spellings := map[string]string{}
	for _, item := range splitValues(list) {
		if item == "" { // usually an unset shell variable, or a space after a comma
			return Axis{}, pos.Errorf(`a value is empty; separate the values by commas alone, and write null for the default`)
		}
		value, err := ParseValue(axis.Path, item)
		if err != nil {
			return Axis{}, err
		}
		if earlier, isRepeated := spellings[value.Canonical]; isRepeated {
			return Axis{}, pos.Errorf("%.80s and %.80s are the same value, which would give the same run twice; keep one", earlier, item)
		}
		spellings[value.Canonical] = item
		axis.Values = append(axis.Values, value)
	}
	return axis, nil
}

// ParseValue reads one value of the axis with that path.
func ParseValue(path, text string) (Value, error) {
	n, err := parseYAML("--over "+path+"="+text, false, []byte(text))
	if err != nil {
		return Value{}, err
	}
	return Value{Text: text, Canonical: textOf(n), node: n}, nil
}

// splitValues cuts a list at the commas that are outside quotes, lists and maps.
// As in YAML, a quote or a bracket in the middle of plain text is only a letter.
func splitValues(list string) []string {
	var values []string
	var depth, begin int
	atStart := true // of a value, of an item or of a key
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == ' ' || c == '\t':
		case c == ',' && depth == 0:
			values = append(values, strings.TrimSpace(list[begin:i]))
			begin = i + 1
			atStart = true
		case (c == '"' || c == '\'') && atStart:
			i = closingQuote(list, i)
			atStart = false
		case (c == '[' || c == '{') && atStart:
			depth++
		case (c == ']' || c == '}') && depth > 0:
			depth--
			atStart = false
		default:
			atStart = c == ',' || c == ':'
		}
	}
	return append(values, strings.TrimSpace(list[begin:]))
}

// closingQuote returns the index of the quote that matches the one at open, or the length of a text that has none.
func closingQuote(text string, open int) int {
	quote := text[open]
	for i := open + 1; i < len(text); i++ {
		isEscape := (quote == '"' && text[i] == '\\') || (quote == '\'' && strings.HasPrefix(text[i:], "''"))
		if isEscape {
			i++
		} else if text[i] == quote {
			return i
		}
	}
	return len(text)
}
