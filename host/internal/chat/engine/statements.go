package engine

import (
	"fmt"
	"slices"
	"strings"
)

// maxNesting bounds blocks and brackets within each other. Python's own stack gives out at about half as many.
const maxNesting = 200

// translator turns a template's tokens into the source that the library gets. Its methods return such source.
type translator struct {
	tokens  []token
	nesting int
	// temporaries counts the variables that the translation has made up.
	temporaries int
	// assigned lists the variables that the current scope sets.
	assigned []string
	// aliases gives what to write for a loop's variables within its condition.
	aliases map[string]string
	// canBreak says that the innermost scope is a loop's body.
	canBreak bool
	// parameters is nil outside a macro.
	parameters []string
}

func translate(source string) string {
	t := translator{tokens: lex(source)}
	body, _ := t.body()
	return body
}

// isReserved reports whether a name could be that of a helper or a temporary.
func isReserved(name string) bool { return strings.HasPrefix(name, "__") }

// variableName avoids the words that the library reads as keywords and Jinja does not.
func variableName(name string) string {
	if name == "null" || name == "recursive" {
		return "__" + name
	}
	return name
}

func (t *translator) temporary() string {
	t.temporaries++
	return fmt.Sprint("__", t.temporaries)
}

func (t *translator) peek() token { return t.tokens[0] }

func (t *translator) next() token {
	first := t.tokens[0]
	if first.kind != tokenEOF {
		t.tokens = t.tokens[1:]
	}
	return first
}

// is reports whether a token is one of the given keywords or symbols.
func (t token) is(texts ...string) bool {
	return (t.kind == tokenName || t.kind == tokenSymbol) && slices.Contains(texts, t.text)
}

func (t *translator) accept(text string) bool {
	found := t.peek().is(text)
	if found {
		t.next()
	}
	return found
}

func (t *translator) failAt(found token, wanted string) {
	if found.kind == tokenEOF {
		fail("line %d: expected %s, but the template ends", found.line, wanted)
	}
	fail("line %d: expected %s, and found %.40q", found.line, wanted, found.text)
}

func (t *translator) refuse(what string) {
	fail("line %d: it uses %s, which is not implemented", t.peek().line, what)
}

func (t *translator) expect(text string) {
	if !t.accept(text) {
		t.failAt(t.peek(), fmt.Sprintf("%q", text))
	}
}

func (t *translator) name() string {
	found := t.next()
	if found.kind != tokenName {
		t.failAt(found, "a name")
	}
	if isReserved(found.text) {
		t.refuse("the name " + found.text)
	}
	return found.text
}

func (t *translator) endTag() {
	if found := t.next(); found.kind != tokenEnd {
		t.failAt(found, "the end of the tag")
	}
}

// nest counts one more level, until the function that it returns is called.
func (t *translator) nest() func() {
	t.nesting++
	if t.nesting > maxNesting {
		fail("line %d: it nests more than %d deep", t.peek().line, maxNesting)
	}
	return func() { t.nesting-- }
}

func output(expression string) string { return "{{ " + expression + " }}" }

func tag(parts ...string) string { return "{% " + strings.Join(parts, " ") + " %}" }

func assignment(name, expression string) string { return tag("set", name, "=", expression) }

// body translates up to one of the closing keywords, and returns which it took. Without any it goes on to the end.
func (t *translator) body(closers ...string) (source, closer string) {
	defer t.nest()()
	var body strings.Builder
	for {
		switch found := t.next(); {
		case found.kind == tokenEOF && len(closers) > 0:
			t.failAt(found, closers[len(closers)-1])
		case found.kind == tokenEOF:
			return body.String(), ""
		case found.kind == tokenText:
			body.WriteString(output(quote(found.text)))
		case found.kind == tokenOutput:
			body.WriteString(output(printed(t.tuple(t.expression))))
			t.endTag()
		case t.peek().is(closers...):
			return body.String(), t.next().text
		default:
			body.WriteString(t.statement())
		}
	}
}

// scopedBody translates a body whose variables are its own, and returns them too. It starts at the end of the opening tag.
func (t *translator) scopedBody(canBreak bool, closers ...string) (source, closer string, assigned []string) {
	outerAssigned, outerCanBreak := t.assigned, t.canBreak
	defer func() { t.assigned, t.canBreak = outerAssigned, outerCanBreak }()
	t.assigned, t.canBreak = nil, canBreak
	t.endTag()
	source, closer = t.body(closers...)
	return source, closer, t.assigned
}

// block is scopedBody for a body that one keyword ends. It takes that whole tag.
func (t *translator) block(closer string) string {
	source, _, _ := t.scopedBody(false, closer)
	t.endTag()
	return source
}

// inScope keeps what a body sets from being seen after it.
func inScope(body string) string { return tag("call __scope()") + body + tag("endcall") }

func (t *translator) statement() string {
	switch keyword := t.next(); {
	case keyword.is("if"):
		return t.ifStatement()
	case keyword.is("for"):
		return t.forStatement()
	case keyword.is("set"):
		return t.setStatement()
	case keyword.is("macro"):
		return t.macroStatement()
	case keyword.is("call"):
		return t.callStatement()
	case keyword.is("with"):
		return t.withStatement()
	case keyword.is("generation"): // it marks the replies for transformers, and changes no text
		return inScope(t.block("endgeneration"))
	case keyword.is("filter"):
		captured := t.temporary()
		filtered := t.filters(t.filter(captured))
		return capture(captured, t.block("endfilter")) + output(printed(filtered))
	case keyword.is("break", "continue"):
		if !t.canBreak {
			t.refuse(keyword.text + " outside the body of a loop")
		}
		t.endTag()
		return tag(keyword.text)
	case keyword.is("include", "import", "from", "extends", "block", "autoescape", "print"):
		t.refuse("the tag " + keyword.text)
	default:
		t.failAt(keyword, "a statement")
	}
	return ""
}

func capture(name, body string) string { return tag("set", name) + inScope(body) + tag("endset") }

func (t *translator) ifStatement() string {
	var source strings.Builder
	for keyword := "if"; keyword != "endif"; {
		closers := []string{"endif"}
		if keyword == "else" {
			source.WriteString(tag("else"))
		} else {
			source.WriteString(tag(keyword, t.tuple(t.or)))
			closers = []string{"elif", "else", "endif"}
		}
		t.endTag()
		var body string
		body, keyword = t.body(closers...)
		source.WriteString(body)
	}
	t.endTag()
	return source.String() + tag("endif")
}

// targets takes the names before the "in" of a loop or the "=" of an assignment.
func (t *translator) targets() []string {
	inBrackets := t.accept("(")
	names := []string{variableName(t.name())}
	for t.accept(",") {
		names = append(names, variableName(t.name()))
	}
	if inBrackets {
		t.expect(")")
	}
	return names
}

// parts gives the expression for each of the names that a value is unpacked into.
func parts(names []string, whole string) map[string]string {
	byName := map[string]string{names[0]: whole}
	if len(names) > 1 {
		for i, name := range names {
			byName[name] = fmt.Sprintf("__unpack(%s, %d)[%d]", whole, len(names), i)
		}
	}
	return byName
}

func (t *translator) forStatement() string {
	names := t.targets()
	t.expect("in")
	element := t.temporary()
	head := element + " in " + call("__iterate", t.tuple(t.or))
	unpacked := parts(names, element)
	if t.accept("if") {
		t.aliases = unpacked
		head += " if (" + t.expression() + ")"
		t.aliases = nil
	}
	if t.peek().is("recursive") {
		t.refuse("a recursive loop")
	}
	body, closer, assigned := t.scopedBody(true, "else", "endfor")
	if closer == "else" {
		body += tag("else") + inScope(t.block("endfor"))
	} else {
		t.endTag()
	}
	// In Jinja each turn starts afresh. The library keeps what the last one set, so the outer values are put back.
	var save, start strings.Builder
	slices.Sort(assigned)
	for _, name := range slices.Compact(assigned) {
		outer := t.temporary()
		save.WriteString(assignment(outer, name))
		start.WriteString(assignment(name, outer))
	}
	for _, name := range names {
		start.WriteString(assignment(name, unpacked[name]))
	}
	return save.String() + tag("for", head) + start.String() + body + tag("endfor")
}

func (t *translator) setStatement() string {
	names := t.targets()
	attribute := ""
	if len(names) == 1 && t.accept(".") {
		attribute = t.name()
	}
	var source, result string
	if t.accept("=") {
		result = t.tuple(t.expression)
		t.endTag()
	} else {
		captured := t.temporary()
		result = t.filters(captured)
		source = capture(captured, t.block("endset"))
	}
	if attribute != "" {
		return source + output(call("__assign", names[0], quote(attribute), result))
	}
	t.assigned = append(t.assigned, names...)
	if len(names) == 1 {
		return source + assignment(names[0], result)
	}
	whole := t.temporary()
	source += assignment(whole, result)
	unpacked := parts(names, whole)
	for _, name := range names {
		source += assignment(name, unpacked[name])
	}
	return source
}

func (t *translator) withStatement() string {
	var evaluate, bind strings.Builder
	for t.peek().kind != tokenEnd {
		name, held := variableName(t.name()), t.temporary()
		t.expect("=")
		evaluate.WriteString(assignment(held, t.expression()))
		bind.WriteString(assignment(name, held))
		t.accept(",")
	}
	return evaluate.String() + inScope(bind.String()+t.block("endwith"))
}

func (t *translator) macroStatement() string {
	name := variableName(t.name())
	t.assigned = append(t.assigned, name)
	outer := t.parameters
	defer func() { t.parameters = outer }()
	t.parameters = append([]string{}, outer...)
	var declared []string
	var defaults strings.Builder
	t.expect("(")
	t.list(")", func() {
		parameter := variableName(t.name())
		t.parameters = append(t.parameters, parameter)
		if t.accept("=") {
			// The library splits the parameters at every comma, also within a default, so defaults go into the body.
			defaults.WriteString(tag("if", call("__is_default", parameter)) + assignment(parameter, t.expression()) + tag("endif"))
			parameter += "=__is_default"
		}
		declared = append(declared, parameter)
	})
	return tag("macro", call(name, declared...)) + defaults.String() + t.block("endmacro") + tag("endmacro")
}

func (t *translator) callStatement() string {
	var parameters []string
	if t.accept("(") {
		t.list(")", func() { parameters = append(parameters, variableName(t.name())) })
	}
	invocation := t.expression()
	if !strings.HasPrefix(invocation, "__call(") {
		t.failAt(t.peek(), "a call of a macro")
	}
	return tag("call", call("", parameters...), invocation) + t.block("endcall") + tag("endcall")
}
