package data

// A reply is trained on exactly the tokens that generation would give it as its prompt: the template's text for the messages
// before it, with the generation prompt. The reply is what the template adds to that text once it has the reply too, up to
// the token at which generation stops. So nothing searches for a message's content, which templates trim and rewrite, and
// which may occur twice.
//
// With most templates each prompt starts with the prompt and the reply before it, and a conversation is one row. Where it
// does not, as when a template removes the reasoning from earlier replies, that reply starts another row.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/format/jsonl"
	"github.com/trainhost/trainhost/internal/job"
)

func (m *rowMaker) chatRows(ctx context.Context, record int) (tokenized, error) {
	value := m.value(record, m.fields.Messages)
	if value.Kind == jsonl.Null {
		return tokenized{outcome: lacksText}, nil
	}
	messages, err := parseMessages(value.Text)
	if err != nil {
		return tokenized{}, err
	}
	return m.conversationRows(ctx, record, messages)
}

// completionRows makes a chat of a prompt and a completion if the job says so, or if they are lists of messages.
func (m *rowMaker) completionRows(ctx context.Context, record int) (tokenized, error) {
	if first := m.value(record, m.fields.Prompt[0]); first.Kind == jsonl.Nested && len(m.fields.Prompt) == 1 {
		return m.continuedChatRows(ctx, record, first)
	}
	var parts []string
	hasPrompt := false
	for _, name := range m.fields.Prompt {
		part, isSet, err := m.text(record, name)
		if err != nil {
			return tokenized{}, err
		}
		hasPrompt = hasPrompt || isSet
		if part != "" {
			parts = append(parts, part)
		}
	}
	prompt := strings.Join(parts, "\n\n")
	completion, isSet, err := m.text(record, m.fields.Completion)
	if err != nil || !isSet || !hasPrompt {
		return tokenized{outcome: lacksText}, err
	}
	if m.fields.Chat {
		return m.conversationRows(ctx, record, []message{newMessage("user", prompt), newMessage(assistantRole, completion)})
	}
	promptIDs, err := m.Tokenizer.Encode(prompt)
	if err != nil {
		return tokenized{}, &job.ColumnError{Column: m.fields.Prompt[0], Err: err}
	}
	reply, err := m.replyIDs(prompt, completion, promptIDs, m.Tokenizer.Encode)
	if err != nil {
		return tokenized{}, err
	}
	builder := replyRows{maxLength: m.maxLength}
	builder.add(promptIDs, append(reply, m.stops[0]))
	return builder.finish(), nil
}

// continuedChatRows is for a prompt that is the messages so far, and a completion that is the next ones or a reply's text.
func (m *rowMaker) continuedChatRows(ctx context.Context, record int, prompt source.Value) (tokenized, error) {
	messages, err := parseMessages(prompt.Text)
	if err != nil {
		return tokenized{}, &job.ColumnError{Column: m.fields.Prompt[0], Err: err}
	}
	for i := range messages {
		messages[i].isReply = false
	}
	completion := m.value(record, m.fields.Completion)
	replies := []message{newMessage(assistantRole, completion.Text)}
	if completion.Kind == jsonl.Nested {
		replies, err = parseMessages(completion.Text)
	}
	if err != nil || completion.Kind == jsonl.Null {
		return tokenized{outcome: lacksText}, err
	}
	return m.conversationRows(ctx, record, append(messages, replies...))
}

// replyIDs returns the ids that follow a prompt's. They are those of the whole text, unless a token of that spans both parts.
func (m *rowMaker) replyIDs(prompt, reply string, promptIDs []int32, encode func(string) ([]int32, error)) ([]int32, error) {
	whole, err := encode(prompt + reply)
	if err == nil && hasPrefix(whole, promptIDs) {
		return whole[len(promptIDs):], nil
	}
	return m.continuation(reply)
}

// conversation is what a template takes.
type conversation struct {
	Messages []message       `json:"messages"`
	Tools    json.RawMessage `json:"tools,omitempty"`
}

// newConversation adds the system message and the tools that a record has in fields of their own.
func (m *rowMaker) newConversation(record int, messages []message) (conversation, error) {
	c := conversation{Messages: messages}
	system, _, err := m.text(record, systemField)
	if system != "" && (len(messages) == 0 || !messages[0].hasRole("system")) {
		c.Messages = slices.Insert(messages, 0, newMessage("system", system))
	}
	tools := strings.TrimSpace(m.value(record, toolsField).Text)
	if tools == "" {
		return c, err
	}
	var list []json.RawMessage
	if json.Unmarshal([]byte(tools), &list) != nil {
		err := fmt.Errorf("%.40q is not a JSON list of tools; correct it, or rename the field", tools)
		return c, &job.ColumnError{Column: toolsField, Err: err}
	}
	if len(list) > 0 {
		c.Tools = json.RawMessage(tools)
	}
	return c, err
}

// render returns the template's text for the first messages of a conversation.
func (m *rowMaker) render(ctx context.Context, c conversation, messages int, addGenerationPrompt bool) (string, error) {
	c.Messages = c.Messages[:messages]
	text, err := json.Marshal(c)
	if err != nil {
		return "", err
	}
	return m.Render(ctx, text, addGenerationPrompt)
}

func (m *rowMaker) conversationRows(ctx context.Context, record int, messages []message) (tokenized, error) {
	if m.Render == nil {
		return tokenized{}, errors.New("this is a chat, and the model has no chat template; use a model that is tuned for chats " +
			"(such names often end in -Instruct), or give each row a prompt and a completion as plain text")
	}
	c, err := m.newConversation(record, messages)
	if err != nil {
		return tokenized{}, err
	}
	builder := replyRows{maxLength: m.maxLength}
	for i, message := range c.Messages {
		if !message.isReply || i == 0 { // a greeting has no prompt
			continue
		}
		prompt, reply, err := m.tokenizeTurn(ctx, c, i)
		if err != nil {
			return tokenized{}, fmt.Errorf("message %d: %w", i+1-len(c.Messages)+len(messages), err)
		}
		if !builder.add(prompt, reply) {
			break
		}
	}
	return builder.finish(), nil
}

// tokenizeTurn returns the ids of the prompt for message i, and of that reply. The template writes any special tokens itself.
func (m *rowMaker) tokenizeTurn(ctx context.Context, c conversation, i int) (promptIDs, replyIDs []int32, err error) {
	prompt, err := m.render(ctx, c, i, true)
	if err != nil {
		return nil, nil, err
	}
	whole, err := m.render(ctx, c, i+1, false)
	if err != nil {
		return nil, nil, err
	}
	reply, follows := strings.CutPrefix(whole, prompt)
	if !follows || reply == "" {
		return nil, nil, errors.New("the model's chat template does not write this reply after the prompt that it gives for it, " +
			"so the reply's tokens cannot be told; give the rows as a prompt and a completion in the model's format")
	}
	if err := m.checkCallsAreWritten(ctx, c, i, whole); err != nil {
		return nil, nil, err
	}
	err = m.within(len(whole), func() (err error) {
		if promptIDs, err = m.Tokenizer.EncodePlain(prompt); err == nil {
			replyIDs, err = m.replyIDs(prompt, reply, promptIDs, m.Tokenizer.EncodePlain)
		}
		return err
	})
	return promptIDs, m.endReply(replyIDs), cmp.Or(err, ctx.Err())
}

// checkCallsAreWritten takes the text up to message i. A template that knows no tools would teach an empty reply in place of a call.
func (m *rowMaker) checkCallsAreWritten(ctx context.Context, c conversation, i int, whole string) error {
	if c.Messages[i].keys[toolCallsKey] == nil {
		return nil
	}
	bare := message{keys: maps.Clone(c.Messages[i].keys)}
	delete(bare.keys, toolCallsKey)
	c.Messages = append(slices.Clip(c.Messages[:i]), bare)
	if without, err := m.render(ctx, c, i+1, false); err == nil && without == whole {
		return errors.New("the model's chat template leaves out tool_calls; " +
			"write the calls into the content, or use a model that takes tools")
	}
	return nil
}

// endReply removes what a template writes after the token that ends a reply, or adds that token.
func (m *rowMaker) endReply(ids []int32) []int32 {
	const mostAfterEnd = 8 // a line break, or the next header. One further back is part of the content.
	for end := len(ids); end > 0 && end >= len(ids)-mostAfterEnd; end-- {
		if slices.Contains(m.stops, ids[end-1]) {
			return ids[:end]
		}
	}
	m.addedEnds.Store(true)
	return append(ids, m.stops[0])
}

// replyRows collects the replies of a record into as few rows as keep each behind its own prompt.
type replyRows struct {
	maxLength int
	rows      []tokenRow
	isCut     bool
}

// add reports whether there may be room for another reply.
func (b *replyRows) add(prompt, reply []int32) bool {
	if len(prompt) >= b.maxLength {
		b.isCut = true
		return false
	}
	ids := slices.Concat(prompt, reply[:min(len(reply), b.maxLength-len(prompt))])
	b.isCut = b.isCut || len(ids) < len(prompt)+len(reply)
	if len(ids) < 2 { // nothing predicts the first
		return true
	}
	row := tokenRow{ids: ids, counts: make([]bool, len(ids))}
	for i := len(prompt); i < len(ids); i++ {
		row.counts[i] = true
	}
	if last := len(b.rows) - 1; last >= 0 && hasPrefix(prompt, b.rows[last].ids) {
		copy(row.counts, b.rows[last].counts)
		b.rows = b.rows[:last]
	}
	b.rows = append(b.rows, row)
	return true
}

func (b *replyRows) finish() tokenized {
	switch {
	case b.rows == nil && b.isCut:
		return tokenized{outcome: lacksRoom}
	case b.rows == nil:
		return tokenized{outcome: lacksReply}
	case b.isCut:
		return tokenized{rows: b.rows, outcome: cutOff}
	}
	return tokenized{rows: b.rows}
}
