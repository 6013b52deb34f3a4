// Package engine renders chat templates as transformers does. It has no limits on time or memory, so it runs only in
// the sandbox: package guest is its Wasm module, and package chat is what the host calls.
//
// github.com/ardanlabs/jinja runs the statements, scopes and macros. Left to itself it gives other text than Jinja in
// many small ways: it trims white space across tags, prints None as nothing, sorts and escapes indented JSON, and ignores
// arguments that it does not know. A model would learn that text. So a template is first translated (lexer.go,
// statements.go, expressions.go) into one that has no loose text, and in which each operator, attribute, filter and
// test is a call of a function here (helpers.go). Those follow Python, and fail on whatever they do not implement.
package engine

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/ardanlabs/jinja"
)

// value is the library's. A function that takes a wrong one calls fail.
type value = jinja.Value

// failure ends a translation or a rendering. It travels as a panic, through the library too.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func unsupported(format string, args ...any) {
	fail("it uses %s, which is not implemented", fmt.Sprintf(format, args...))
}

// catch turns a failure back into an error.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	default:
		panic(cause)
	}
}

// Refusal is the message of a template's own raise_exception.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Template is a compiled template. It serves one call at a time.
type Template struct {
	compiled *jinja.Template
	// globals holds the helpers, the variables and the latest conversation. No template can change them.
	globals map[string]value
	depth   int
}

// Compile takes the template's text, and a JSON object of the variables that every conversation gets.
func Compile(source, variables string) (_ *Template, err error) {
	defer catch(&err)
	t := &Template{}
	t.globals = t.helpers()
	if given := parseJSON(variables); given.IsDict() {
		addVariables(t.globals, given.AsDict())
	}
	translated := translate(source)
	// The library copies the globals for each rendering, which takes as long as a short template does.
	maps.DeleteFunc(t.globals, func(name string, _ value) bool { return !strings.Contains(translated, name) })
	t.compiled, err = jinja.Compile(translated)
	return t, err
}

func addVariables(scope map[string]value, variables *jinja.Dict) {
	for name, v := range variables.Data {
		if !isReserved(name) {
			scope[variableName(name)] = v
		}
	}
}

// Render takes valid JSON: an object with messages, and perhaps tools, documents and chat_template_kwargs.
func (t *Template) Render(conversation string, addGenerationPrompt bool) (_ string, err error) {
	defer catch(&err)
	parsed := parseJSON(conversation)
	if !parsed.IsDict() || !parsed.AsDict().Data["messages"].IsList() {
		return "", errors.New("the conversation is not an object with a list of messages")
	}
	fields := parsed.AsDict().Data
	scope := t.globals
	if extra := fields["chat_template_kwargs"]; extra.IsDict() {
		scope = maps.Clone(scope)
		addVariables(scope, extra.AsDict())
	}
	scope["messages"] = checkMessages(fields["messages"])
	scope["tools"] = checkObjects("tools", fields["tools"])
	scope["documents"] = checkObjects("documents", fields["documents"])
	scope["add_generation_prompt"] = jinja.NewBool(addGenerationPrompt)
	t.depth = 0
	return t.compiled.RenderValues(scope)
}

func checkObjects(name string, list value) value {
	if isOmitted(list) {
		return jinja.None()
	}
	if !list.IsList() {
		fail("the conversation's %s are %s, and must be a list of objects", name, typeName(list))
	}
	for _, element := range list.AsList().Items {
		if !element.IsDict() {
			fail("one of the conversation's %s is %s, and must be an object", name, typeName(element))
		}
	}
	return list
}

func checkMessages(messages value) value {
	list := checkObjects("messages", messages).AsList()
	if list.Len() == 0 {
		fail("the conversation has no messages")
	}
	for i, message := range list.Items {
		list.Items[i] = aliasReasoning(message)
	}
	return messages
}

// aliasReasoning gives a message's reasoning both of the names that templates read, as transformers does.
func aliasReasoning(message value) value {
	fields := message.AsDict()
	for _, key := range []string{"reasoning_content", "thinking", "reasoning"} {
		reasoning := fields.Data[key]
		if isOmitted(reasoning) {
			continue
		}
		aliased := jinja.NewDict()
		aliased.AsDict().Set("thinking", reasoning)
		for _, name := range fields.Keys {
			aliased.AsDict().Set(name, fields.Data[name])
		}
		aliased.AsDict().Set("reasoning_content", reasoning)
		return aliased
	}
	return message
}
