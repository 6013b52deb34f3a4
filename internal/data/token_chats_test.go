package data

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

// chatFormat stands for a chat template. Its fields are the habits of real ones.
type chatFormat struct {
	start, end string
	// trims removes the spaces around a content, and forgets the reasoning of each reply but the last.
	trims, forgets bool
	lacksTools     bool
	// opening is written after the header of a generation prompt, and not of a reply.
	opening  string
	onRender func()
}

func (f chatFormat) render(_ context.Context, text json.RawMessage, addGenerationPrompt bool) (string, error) {
	if f.onRender != nil {
		f.onRender()
	}
	var c struct {
		Messages []map[string]any
		Tools    json.RawMessage
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return "", err
	}
	out := f.start + string(c.Tools)
	for i, m := range c.Messages {
		content := fmt.Sprint(m["content"])
		if _, answer, thinks := strings.Cut(content, "</think>"); thinks && f.forgets && i < len(c.Messages)-1 {
			content = answer
		}
		if f.trims {
			content = strings.TrimSpace(content)
		}
		if calls, has := m["tool_calls"]; has && !f.lacksTools {
			content += fmt.Sprint(calls)
		}
		out += fmt.Sprintf("%.1s\n%s%s\n", m["role"], content, f.end)
	}
	if addGenerationPrompt {
		out += "a\n" + f.opening
	}
	return out, nil
}

// chatOf takes a role and a content for each message.
func chatOf(parts ...string) string {
	var messages []string
	for i := 0; i < len(parts); i += 2 {
		messages = append(messages, fmt.Sprintf(`{"role": %q, "content": %q}`, parts[i], parts[i+1]))
	}
	return `{"messages": [` + strings.Join(messages, ", ") + "]}"
}

func TestEachReplyCountsUpToItsEndBehindItsOwnPrompt(t *testing.T) {
	const end = "<|endoftext|>"
	for name, c := range map[string]struct {
		format chatFormat
		chat   string
		want   []string
	}{
		"contents that repeat": {
			chatFormat{end: end}, chatOf("system", "a", "user", "a", "assistant", "a", "user", "a", "assistant", "a", "user", "a"),
			[]string{"s\na$\nu\na$\na\n«a$»\nu\na$\na\n«a$»"},
		},
		"trimmed": {chatFormat{end: end, trims: true}, chatOf("user", " b ", "assistant", "\n c "), []string{"u\nb$\na\n«c$»"}},
		"rewritten": {
			chatFormat{end: end, forgets: true}, chatOf("user", "b", "assistant", "c</think>d", "user", "e", "assistant", "f</think>g"),
			[]string{"u\nb$\na\n«c</think>d$»", "u\nb$\na\nd$\nu\ne$\na\n«f</think>g$»"},
		},
		"a greeting": {
			chatFormat{end: end}, chatOf("assistant", "b", "user", "c", "assistant", "d"),
			[]string{"a\nb$\nu\nc$\na\n«d$»"},
		},
		"an end in it":   {chatFormat{end: end}, chatOf("user", "b", "assistant", "c"+end+"d"), []string{"u\nb$\na\n«c$d$»"}},
		"another stop":   {chatFormat{end: "<|end|>"}, chatOf("user", "b", "assistant", "c"), []string{"u\nb<|end|>\na\n«c<|end|>»"}},
		"no stop at all": {chatFormat{end: "."}, chatOf("user", "b", "assistant", "c"), []string{"u\nb.\na\n«c.\n$»"}},
		"ShareGPT": {
			chatFormat{end: end}, `{"system": "b", "conversations": [{"from": "human", "value": "c"}, {"from": "gpt", "value": "d"}]}`,
			[]string{"s\nb$\nu\nc$\na\n«d$»"},
		},
		"Alpaca": {chatFormat{end: end}, `{"instruction": "b", "input": "c", "output": "d"}`, []string{"u\nb\n\nc$\na\n«d$»"}},
		"tools, parts, nulls and weights": {
			chatFormat{end: end}, `{"tools": [{"z": 1, "y": 2}], "messages": [{"role": "user", "content": [{"type": "text", "text": "b"}]},
				{"role": "assistant", "content": null, "tool_calls": [{"function": {"arguments": "{\"k\": 7}"}}]},
				{"role": "tool", "content": "c"},
				{"role": "assistant", "content": "d", "weight": 0, "tool_calls": null},
				{"role": "assistant", "content": "e", "tool_calls": []}]}`,
			[]string{`[{"z":1,"y":2}]` + "u\nb$\na\n«[map[function:map[arguments:map[k:7]]]]$»\nt\nc$\na\nd$\na\n«e$»"},
		},
		"a prompt of messages": {
			chatFormat{end: end}, `{"prompt": [{"role": "user", "content": "b"}, {"role": "assistant", "content": "c"}],
				"completion": [{"role": "assistant", "content": "d"}]}`,
			[]string{"u\nb$\na\nc$\na\n«d$»"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := causalJob(t, "a.json", "["+c.chat+"]")
			j.Tokens.Render, j.Tokens.Stops = c.format.render, []int32{tokenizertest.TurnEnd}
			j.expectRows(c.want...)
		})
	}
}

func TestDecodingArgumentsKeepsTheOrderOfKeys(t *testing.T) {
	calls := `[{"type": "f", "function" : {"name": "{}", "arguments" : "{\"z\": 1, \"a\": 2}" , "b": 3}, "id": 4},
		{"function": {"name": "c", "arguments": "no JSON"}}, {"function": "d"}, null]`
	const want = `[{"type":"f","function":{"name":"{}","arguments":{"z":1,"a":2},"b":3},"id":4},` +
		`{"function":{"name":"c","arguments":"no JSON"}},{"function":"d"},null]`
	if got := string(decodeArguments(json.RawMessage(calls))); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAChatHasOnlyTheBOSThatItsTemplateWrites(t *testing.T) {
	j := newTextJob(t, CausalLM, tokenizertest.ByteFallback(), "a.jsonl", chatOf("user", "b", "assistant", "c"))
	j.Tokens.Render = chatFormat{start: "<s>", end: "</s>"}.render
	j.expectRows("<s>u\nb</s>\na\n«c</s>»")
}

func TestAChatIsCutAfterItsLastReplyThatFits(t *testing.T) {
	j := causalJob(t, "a.jsonl", chatOf("user", "b", "assistant", "c", "user", "0123", "assistant", "d")+"\n"+
		chatOf("user", "b", "assistant", "0123456789")+"\n"+chatOf("user", "0123456789", "assistant", "b")+"\n"+chatOf("user", "b"))
	j.TextRows.MaxLength = 12
	j.expectRows("u\nb$\na\n«c$»", "u\nb$\na\n«01234»")
	j.expectNotice("2 rows of 4 cut at")
	j.expectNotice("1 row of 4 with no reply within data.max_length (12 tokens): left out, first at line 3")
	j.expectNotice("1 row of 4 with no reply by the assistant: left out, first at line 4")
}

func TestAChatThatCannotBeTrainedOnIsRefused(t *testing.T) {
	good := chatOf("user", "b", "assistant", "c")
	for chat, want := range map[string]string{
		chatOf("user", "b", "robot", "c"):                                  `line 2, field "messages": message 2 has the role "robot"`,
		`{"messages": [{"content": "b"}]}`:                                 `message 1 has no "role"`,
		`{"messages": [null]}`:                                             `message 1 has no "role"`,
		`{"messages": [{"role": "user", "text": "b"}]}`:                    `message 1 has no "content"`,
		`{"messages": [{"role": "user", "content": [{"type": "image"}]}]}`: `message 1 has a part that is no text`,
		`{"messages": [{"role": "user", "content": "b", "weight": 0.5}]}`:  `message 1 has the weight 0.5`,
		`{"messages": "hello"}`:                                            `"hello" is not a JSON list of messages`,
		`{"messages": [], "tools": "hammer"}`:                              `line 2, field "tools": "hammer" is not a JSON list`,
	} {
		causalJob(t, "a.jsonl", good+"\n"+chat).expectError(want)
	}
	j := causalJob(t, "a.jsonl", good)
	j.Tokens.Render = chatFormat{end: "<|endoftext|>", opening: "<think>"}.render
	j.expectError("message 2: the model's chat template does not write this reply after the prompt")
	j = causalJob(t, "a.jsonl", `{"messages": [{"role": "user", "content": "b"}, {"role": "assistant", "tool_calls": [7]}]}`)
	j.Tokens.Render = chatFormat{end: "<|endoftext|>", lacksTools: true}.render
	j.expectError("message 2: the model's chat template leaves out tool_calls")
	j.Tokens.Render = nil
	j.expectError("the model has no chat template")
}
