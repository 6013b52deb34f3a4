package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trainhost/trainhost/host/internal/chat/engine"
	"github.com/trainhost/trainhost/internal/sandbox"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

var specialTokens = map[string]any{"bos_token": "<s>", "eos_token": "</s>"}

const (
	turns = `{{ bos_token }}{% for m in messages %}{{ '<' + m['role'] + '>\n' + m['content']|trim + eos_token }}{% endfor %}` +
		`{% if add_generation_prompt %}<assistant>{% endif %}`
	greeting = `{"messages": [{"role": "user", "content": " Hi "}]}`
)

func readLines(t testing.TB, name string) []string {
	content, err := os.ReadFile("testdata/" + name)
	tooltest.Check(t, err)
	return slices.Collect(strings.Lines(string(content)))
}

// recorded is what transformers makes of a template and the first of the conversations. Text is nil for an error.
type recorded struct {
	Template string
	Text     *string
}

func readCases(t testing.TB) (cases []recorded) {
	for _, line := range readLines(t, "cases.jsonl") {
		var c recorded
		tooltest.Check(t, json.Unmarshal([]byte(line), &c))
		cases = append(cases, c)
	}
	return cases
}

func renderOnce(ctx context.Context, limits sandbox.Limits, template, conversation string) (string, error) {
	compiled, err := open(ctx, template, specialTokens, limits)
	if err != nil {
		return "", err
	}
	defer compiled.Close()
	return compiled.Render(ctx, json.RawMessage(conversation), true)
}

func expectText(t *testing.T, what, got string, err error, want *string) {
	t.Helper()
	switch {
	case err != nil && strings.Contains(err.Error(), "crashed"):
		t.Errorf("%s: %v", what, err)
	case want == nil && err == nil:
		t.Errorf("%s: got %q, want an error", what, got)
	case want != nil && (err != nil || got != *want):
		t.Errorf("%s:\n got %q, %v\nwant %q", what, got, err, *want)
	}
}

func TestRecordedCases(t *testing.T) {
	conversation := readLines(t, "conversations.jsonl")[0]
	for _, c := range readCases(t) {
		got, err := renderOnce(t.Context(), defaultLimits, c.Template, conversation)
		expectText(t, c.Template, got, err, c.Text)
	}
}

func TestATemplateMayBeSavedOnWindows(t *testing.T) {
	got, err := renderOnce(t.Context(), defaultLimits, "\ufeff{% if true %}\r\na\r\n{% endif %}\r\n", greeting)
	expectText(t, "a byte-order mark and CRLF", got, err, new("a\n"))
}

func TestErrorsSayWhatIsWrong(t *testing.T) {
	deep := strings.Repeat("[", 400) + strings.Repeat("]", 400)
	for _, c := range []struct{ template, conversation, want string }{
		{"a\n{% if x %}\n{{ 1 + }}", greeting, "line 3: expected an expression"},
		{"{{ raise_exception('Roles must\x1b alternate') }}", greeting, `refuses the conversation: Roles must\x1b alternate`},
		{"{% include 'other' %}", greeting, "the tag include, which is not implemented"},
		{"{% for a in b recursive %}{% endfor %}", greeting, "a recursive loop, which is not implemented"},
		{"{% macro f() %}{{ varargs }}{% endmacro %}", greeting, "a macro's varargs, which is not implemented"},
		{"{{ __call(1) }}", greeting, "the name __call"},
		{"{{ 'a'|center(3) }}", greeting, `the filter "center", which is not implemented`},
		{"{{ 'ab'.find('b', 1) }}", greeting, "find with 2 arguments, which is not implemented"},
		{"{{ 1|tojson(default=1) }}", greeting, "the argument default of tojson"},
		{"{{ 2 ** 64 }}", greeting, "over 64 bits"},
		{"{{ {1: 2} }}", greeting, "a dictionary whose key is a number"},
		{"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", greeting, "look for endless recursion"},
		{"{{ " + deep + " }}", greeting, "nests more than 200 deep"},
		{"{{ 'a' * 40000000 }}", greeting, "more than 32 MiB of one conversation"},
		{strings.Repeat("a", maxTemplateBytes+1), greeting, "the limit is 1.0 MiB"},
		{"\xff", greeting, "not UTF-8"},
		{turns, `{"messages": [{"role": null}]}`, "it applies + to a string and null"},
		{turns, `{"messages": ["Hi"]}`, "messages is a string, and must be an object"},
		{turns, `{"messages": []}`, "no messages"},
		{turns, `[]`, "not an object with a list of messages"},
		{turns, `{"messages": [{}], "tools": "[]"}`, "tools are a string"},
		{turns, `{"messages": [`, "not valid JSON"},
		{turns, `{"messages": ` + deep + `}`, "nests more than 300 deep"},
		{turns, strings.Repeat(" ", maxConversationBytes) + greeting, "the limit is 16 MiB"},
	} {
		_, err := renderOnce(t.Context(), defaultLimits, c.template, c.conversation)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s: got %v, want %s", c.template, err, c.want)
		}
	}
}

const endless = `{% if messages[0].stuck %}{% set r = range(1000) %}` +
	`{% for a in r %}{% for b in r %}{% for c in r %}{% for d in r %}{% endfor %}{% endfor %}{% endfor %}{% endfor %}{% endif %}done`

func TestATemplateIsHeldToItsLimits(t *testing.T) {
	_, err := renderOnce(t.Context(), sandbox.Limits{Time: time.Second}, endless, `{"messages": [{"stuck": true}]}`)
	if err == nil || !strings.Contains(err.Error(), "the chat template ran for more than 1s") {
		t.Errorf("an endless loop gave %v", err)
	}
	const doubling = `{% set ns = namespace(s='a') %}{% for i in range(40) %}{% set ns.s = ns.s + ns.s %}{% endfor %}`
	_, err = renderOnce(t.Context(), sandbox.Limits{Memory: 32 << 20, Time: time.Minute}, doubling, greeting)
	if err == nil || !strings.Contains(err.Error(), "the chat template needs more than 32 MiB of memory") {
		t.Errorf("an endless string gave %v", err)
	}
}

func TestATemplateOutlivesAnInterruption(t *testing.T) {
	template, err := Open(t.Context(), endless, nil)
	tooltest.Check(t, err)
	defer template.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = template.Render(ctx, json.RawMessage(`{"messages": [{"stuck": true}]}`), false)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	if got, err := template.Render(t.Context(), json.RawMessage(greeting), false); got != "done" {
		t.Errorf("afterwards it gave %q, %v", got, err)
	}
}

func TestRenderingsShareNothing(t *testing.T) {
	template, err := Open(t.Context(), "{{ seen }}{{ extra }}{% set seen = 1 %}"+turns, specialTokens)
	tooltest.Check(t, err)
	defer template.Close()
	var group sync.WaitGroup
	for worker := range 6 {
		group.Go(func() {
			for i := range 50 {
				fields, want := "", fmt.Sprintf("<s><user>\n%d %d</s>", worker, i)
				if i%2 == 0 {
					fields, want = `, "chat_template_kwargs": {"extra": "x"}`, "x"+want+"<assistant>"
				}
				conversation := fmt.Appendf(nil, `{"messages": [{"role": "user", "content": "%d %d"}]%s}`, worker, i, fields)
				got, err := template.Render(t.Context(), conversation, i%2 == 0)
				expectText(t, string(conversation), got, err, &want)
			}
		})
	}
	group.Wait()
}

func TestStringsAreReadAsEncodingJSONDoes(t *testing.T) {
	template, err := engine.Compile("{{ messages[0].a }}|{{ messages[0].b }}", "null")
	tooltest.Check(t, err)
	pieces := []string{"", "é", `\"`, `\\`, `\/`, `\b\f\n\r\t`, `\u00e9`, `\ud83d`, `\ude42`, "u"}
	for _, first := range pieces {
		for _, second := range pieces {
			for _, third := range pieces {
				literal := `"` + first + second + third + `"`
				var want string
				tooltest.Check(t, json.Unmarshal([]byte(literal), &want))
				want += "|end"
				got, err := template.Render(`{"messages":[{"a":`+literal+`,"b":"end"}]}`, false)
				expectText(t, literal, got, err, &want)
			}
		}
	}
}

// FuzzEngine looks for panics. Natively nothing limits a template, so it keeps to those that cannot loop.
func FuzzEngine(f *testing.F) {
	conversation := readLines(f, "conversations.jsonl")[0]
	for _, c := range readCases(f) {
		f.Add(c.Template)
	}
	f.Fuzz(func(_ *testing.T, source string) {
		template, err := engine.Compile(strings.ToValidUTF8(source, ""), "null")
		if err == nil && !strings.Contains(source, "range") && !strings.Contains(source, "macro") {
			_, _ = template.Render(conversation, true)
		}
	})
}

func BenchmarkRender(b *testing.B) {
	template, err := Open(b.Context(), turns, specialTokens)
	tooltest.Check(b, err)
	defer template.Close()
	message := fmt.Sprintf(`{"role": "user", "content": %q}`, strings.Repeat("The harbour was quiet.\n", 10))
	conversation := json.RawMessage(`{"messages": [` + strings.Repeat(message+",", 3) + message + "]}")
	for b.Loop() {
		_, err := template.Render(b.Context(), conversation, false)
		tooltest.Check(b, err)
	}
}
