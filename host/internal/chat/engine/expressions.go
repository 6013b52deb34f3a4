package engine

import (
	"slices"
	"strconv"
	"strings"
)

// The methods here follow Jinja's grammar, from the loosest operator to the tightest.
// Each returns source that can stand anywhere without further brackets.

var escapeForLibrary = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func quote(text string) string { return "'" + escapeForLibrary.Replace(text) + "'" }

func call(function string, arguments ...string) string {
	return function + "(" + strings.Join(arguments, ", ") + ")"
}

func isLiteral(expression string) bool { return strings.HasPrefix(expression, "'") }

// isText reports whether an expression is sure to give a string: it is a literal, or a sum that starts with one.
func isText(expression string) bool { return isLiteral(strings.TrimPrefix(expression, sumPrefix)) }

func printed(expression string) string {
	if isText(expression) {
		return expression
	}
	return call("__text", expression)
}

// list calls element for each of the elements, separated by commas, up to a closing bracket.
func (t *translator) list(closer string, element func()) {
	for !t.accept(closer) {
		element()
		if !t.peek().is(closer) {
			t.expect(",")
		}
	}
}

// tuple takes one element, or several with commas between them.
func (t *translator) tuple(element func() string) string {
	first := element()
	if !t.peek().is(",") {
		return first
	}
	elements := []string{first}
	for t.accept(",") && t.peek().kind != tokenEnd && !t.peek().is(")") {
		elements = append(elements, element())
	}
	return call("__tuple", elements...)
}

// chain counts one more operator of a row, since each wraps all that came before it.
func (t *translator) chain(length *int) {
	const longest = 1000
	*length++
	if *length > longest {
		fail("line %d: an expression has more than %d operators in a row", t.peek().line, longest)
	}
}

func (t *translator) expression() string {
	defer t.nest()()
	result := t.or()
	for length := 0; t.accept("if"); t.chain(&length) {
		result += " if " + t.or()
		if t.accept("else") {
			result += " else " + t.expression()
		}
		result = "(" + result + ")"
	}
	return result
}

// binary takes operands with any of the operators between them, from left to right.
func (t *translator) binary(operand func() string, operators ...string) string {
	left := operand()
	for length := 0; t.peek().is(operators...); t.chain(&length) {
		operator := t.next().text
		left = operation(operator, left, operand())
	}
	return left
}

// Python's type for text that is safe in HTML escapes whatever is added to it. That is followed within one expression.
const markupPrefix = "__filter('safe', "

const sumPrefix = "__add("

func operation(operator, left, right string) string {
	// The library is right about these, and faster than a helper.
	comparesText := (operator == "==" || operator == "!=") && (isLiteral(left) || isLiteral(right))
	if operator == "and" || operator == "or" || comparesText {
		return "(" + left + " " + operator + " " + right + ")"
	}
	isMarkup := func(operand string) bool { return strings.HasPrefix(operand, markupPrefix) }
	switch {
	case operator != "+":
		return call("__operate", quote(operator), left, right)
	case isMarkup(left), isMarkup(right):
	case strings.HasPrefix(left, sumPrefix): // templates add many strings in a row, and one call joins them all
		return strings.TrimSuffix(left, ")") + ", " + right + ")"
	default:
		return sumPrefix + left + ", " + right + ")"
	}
	escaped := func(operand string) string {
		if isMarkup(operand) {
			return operand
		}
		return call("__filter", "'escape'", operand)
	}
	return markupPrefix + call("__operate", "'+'", escaped(left), escaped(right)) + ")"
}

func (t *translator) or() string { return t.binary(t.and, "or") }

func (t *translator) and() string { return t.binary(t.not, "and") }

func (t *translator) not() string {
	if !t.accept("not") {
		return t.comparison()
	}
	defer t.nest()()
	return "(not " + t.not() + ")"
}

// comparison reads a < b < c as Python does.
func (t *translator) comparison() string {
	left := t.sum()
	var pairs []string
	for {
		var operator string
		switch {
		case t.peek().is("==", "!=", "<", "<=", ">", ">=", "in"):
			operator = t.next().text
		case t.peek().is("not") && t.tokens[1].is("in"):
			operator = t.next().text + " " + t.next().text
		case len(pairs) == 0:
			return left
		case len(pairs) == 1:
			return pairs[0]
		default:
			return "(" + strings.Join(pairs, " and ") + ")"
		}
		right := t.sum()
		pairs = append(pairs, operation(operator, left, right))
		left = right
	}
}

func (t *translator) sum() string { return t.binary(t.concatenation, "+", "-") }

func (t *translator) concatenation() string { return t.binary(t.product, "~") }

func (t *translator) product() string { return t.binary(t.power, "*", "/", "//", "%") }

func (t *translator) power() string { return t.binary(t.filtered, "**") }

func (t *translator) filtered() string {
	result := t.signed()
	for length := 0; ; t.chain(&length) {
		switch {
		case t.accept("|"):
			result = t.filter(result)
		case t.accept("is"):
			result = t.test(result)
		default:
			return result
		}
	}
}

func (t *translator) signed() string {
	if !t.peek().is("-", "+") {
		return t.postfix()
	}
	defer t.nest()()
	sign := t.next().text
	return operation(sign, "0", t.signed())
}

func (t *translator) filters(input string) string {
	for length := 0; t.accept("|"); t.chain(&length) {
		input = t.filter(input)
	}
	return input
}

func (t *translator) filter(input string) string {
	name := t.name()
	arguments := []string{quote(name), input}
	if t.accept("(") {
		arguments = append(arguments, t.arguments()...)
	}
	if name == "e" || name == "escape" {
		return markupPrefix + call("__filter", arguments...) + ")"
	}
	return call("__filter", arguments...)
}

// libraryTests are those that the library is right about.
var libraryTests = []string{"defined", "undefined", "none", "string", "true", "false"}

func (t *translator) test(input string) string {
	isNegated := t.accept("not")
	name := t.name()
	arguments := []string{quote(name), input}
	following := t.peek()
	isOperand := following.kind == tokenName || following.kind == tokenString || following.kind == tokenNumber || following.is("[", "{")
	if t.accept("(") {
		arguments = append(arguments, t.arguments()...)
	} else if isOperand && !following.is("else", "or", "and") {
		arguments = append(arguments, t.postfix())
	}
	result := call("__test", arguments...)
	if len(arguments) == 2 && slices.Contains(libraryTests, name) {
		result = "(" + input + " is " + name + ")"
	}
	if isNegated {
		return "(not " + result + ")"
	}
	return result
}

// arguments starts after the opening bracket.
func (t *translator) arguments() (arguments []string) {
	t.list(")", func() {
		if t.peek().is("*", "**") {
			t.refuse("unpacked arguments")
		}
		keyword := ""
		if t.peek().kind == tokenName && t.tokens[1].is("=") {
			keyword = variableName(t.name()) + "="
			t.next()
		}
		arguments = append(arguments, keyword+t.expression())
	})
	return arguments
}

func (t *translator) postfix() string {
	result := t.primary()
	for length := 0; ; t.chain(&length) {
		switch {
		case t.accept("."):
			result = t.attribute(result)
		case t.accept("["):
			result = t.subscript(result)
		case t.accept("("):
			result = t.invocation(result)
		default:
			return result
		}
	}
}

func (t *translator) attribute(object string) string {
	if t.peek().kind == tokenNumber {
		return call("__item", object, t.primary())
	}
	if object == "loop" && t.peek().is("depth", "depth0", "changed") {
		t.refuse("loop." + t.peek().text)
	}
	return call("__attribute", object, quote(t.name()))
}

func (t *translator) subscript(object string) string {
	bound := func() string {
		if t.peek().is(":", "]") {
			return "none"
		}
		return t.expression()
	}
	bounds := []string{bound()}
	for len(bounds) < 3 && t.accept(":") {
		bounds = append(bounds, bound())
	}
	t.expect("]")
	if len(bounds) == 1 {
		return call("__item", object, bounds[0])
	}
	return call("__slice", append([]string{object}, bounds...)...)
}

func (t *translator) invocation(function string) string {
	arguments := t.arguments()
	if function != "dict" {
		return call("__call", append([]string{function}, arguments...)...)
	}
	// The library hands over keywords in a Go map, which would lose their order.
	var positional, pairs []string
	for _, argument := range arguments {
		keyword, expression, found := strings.Cut(argument, "=")
		if found && strings.TrimLeftFunc(keyword, isNamePart) == "" {
			pairs = append(pairs, quote(strings.TrimPrefix(keyword, "__")), expression)
		} else {
			positional = append(positional, argument)
		}
	}
	return call("__call", slices.Concat([]string{function}, positional, []string{call("__dict", pairs...)})...)
}

func (t *translator) primary() string {
	switch found := t.peek(); {
	case found.kind == tokenName:
		return t.variable()
	case found.kind == tokenNumber:
		return t.numberLiteral()
	case found.kind == tokenString:
		var text strings.Builder
		for t.peek().kind == tokenString {
			text.WriteString(t.next().text)
		}
		return quote(text.String())
	case t.accept("("):
		if t.accept(")") {
			return call("__tuple")
		}
		inner := t.tuple(t.expression)
		t.expect(")")
		return inner
	case t.accept("["):
		var elements []string
		t.list("]", func() { elements = append(elements, t.expression()) })
		return "[" + strings.Join(elements, ", ") + "]"
	case t.accept("{"):
		var pairs []string
		t.list("}", func() {
			key := t.expression()
			t.expect(":")
			pairs = append(pairs, key, t.expression())
		})
		return call("__dict", pairs...)
	default:
		t.failAt(found, "an expression")
		return ""
	}
}

func (t *translator) variable() string {
	name := variableName(t.name())
	if alias, found := t.aliases[name]; found {
		return alias
	}
	isImplicit := t.parameters != nil && !slices.Contains(t.parameters, name) && !slices.Contains(t.assigned, name)
	if isImplicit && (name == "varargs" || name == "kwargs") {
		t.refuse("a macro's " + name)
	}
	return name
}

func (t *translator) numberLiteral() string {
	text := strings.ReplaceAll(t.next().text, "_", "")
	if !strings.ContainsAny(text, ".eE") {
		if _, err := strconv.ParseInt(text, 10, 64); err != nil {
			t.refuse("an integer of over 64 bits")
		}
		return text
	}
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.refuse("the number " + text)
	}
	return strconv.FormatFloat(fraction, 'e', 17, 64)
}
