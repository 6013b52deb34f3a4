package data

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	assistantRole = "assistant"
	toolCallsKey  = "tool_calls"
)

// roles has for each name that data sets use the one that templates know. They leave out a message of any other without a word.
var roles = map[string]string{
	"system": "system", "developer": "developer", "user": "user", assistantRole: assistantRole,
	"tool": "tool", "function": "function", "ipython": "ipython",
	"human": "user", "gpt": assistantRole, "model": assistantRole, "bot": assistantRole, "observation": "tool",
}

// IsChatRole reports whether templates know a role by that name.
func IsChatRole(name string) bool { return name != "" && roles[name] == name }

// message is one of a conversation, with the keys that a template gets.
type message struct {
	keys map[string]json.RawMessage
	// isReply says that the model is trained to write it.
	isReply bool
}

func (m message) MarshalJSON() ([]byte, error) { return json.Marshal(m.keys) }

func newMessage(role, content string) message {
	return message{keys: map[string]json.RawMessage{"role": quoteJSON(role), "content": quoteJSON(content)}, isReply: role == assistantRole}
}

func quoteJSON(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always can be
	return quoted
}

func (m message) hasRole(role string) bool { return string(m.keys["role"]) == string(quoteJSON(role)) }

// parseMessages takes a JSON list, which a CSV file has as a text.
func parseMessages(text string) ([]message, error) {
	var objects []map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &objects) != nil {
		return nil, fmt.Errorf(`%.40q is not a JSON list of messages; write it as [{"role": "user", "content": "..."}, ...]`, text)
	}
	messages := make([]message, len(objects))
	for i, keys := range objects {
		var err error
		if messages[i], err = parseMessage(keys); err != nil {
			return nil, fmt.Errorf("message %d %w", i+1, err)
		}
	}
	return messages, nil
}

// parseMessage also takes ShareGPT's keys. It removes nulls and an empty list of calls, which a template would take for being there.
func parseMessage(keys map[string]json.RawMessage) (message, error) {
	for key, value := range keys {
		if string(value) == "null" || (key == toolCallsKey && string(value) == "[]") {
			delete(keys, key)
		}
	}
	take := func(key, otherwise string) json.RawMessage {
		if keys[key] == nil {
			key = otherwise
		}
		defer delete(keys, key)
		return keys[key]
	}
	var given string
	if json.Unmarshal(take("role", "from"), &given) != nil {
		return message{}, errors.New(`has no "role"; give it one, such as "user" or "assistant"`)
	}
	role := roles[strings.ToLower(strings.TrimSpace(given))]
	if role == "" {
		return message{}, fmt.Errorf("has the role %.40q; use system, user, assistant or tool", given)
	}
	content, err := parseContent(take("content", "value"), keys[toolCallsKey] != nil)
	if err != nil {
		return message{}, err
	}
	m := newMessage(role, content)
	weight := string(take("weight", "weight"))
	if !slices.Contains([]string{"", "0", "0.0", "1", "1.0"}, weight) {
		return message{}, fmt.Errorf("has the weight %.20s; give it 1 to train on it, or 0 not to", weight)
	}
	m.isReply = m.isReply && !strings.HasPrefix(weight, "0")
	maps.Copy(m.keys, keys)
	if calls := keys[toolCallsKey]; calls != nil {
		m.keys[toolCallsKey] = decodeArguments(calls)
	}
	return m, nil
}

// decodeArguments gives templates the object that they expect, where OpenAI's format has a call's arguments as JSON in a string.
// All keys keep their order, since a template may write a call whole, and the model would learn to name the function last.
func decodeArguments(calls json.RawMessage) json.RawMessage {
	var list []json.RawMessage
	if json.Unmarshal(calls, &list) != nil {
		return calls
	}
	for i, call := range list {
		list[i] = changeMember(call, "function", func(function json.RawMessage) json.RawMessage {
			return changeMember(function, "arguments", unquoteJSON)
		})
	}
	calls, _ = json.Marshal(list) // of valid JSON
	return calls
}

// unquoteJSON returns the JSON that a string holds, and any other value as it is.
func unquoteJSON(value json.RawMessage) json.RawMessage {
	var text string
	if json.Unmarshal(value, &text) != nil || !json.Valid([]byte(text)) {
		return value
	}
	return json.RawMessage(text)
}

// changeMember takes valid JSON. It changes nothing unless that is an object with the key.
func changeMember(object json.RawMessage, key string, change func(json.RawMessage) json.RawMessage) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return object
	}
	for decoder.More() {
		name, _ := decoder.Token()
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			break
		}
		if name == key {
			end := int(decoder.InputOffset())
			return slices.Concat(object[:end-len(value)], change(value), object[end:])
		}
	}
	return object
}

// parseContent takes a string, or a list of parts that are text.
func parseContent(content json.RawMessage, callsTools bool) (text string, err error) {
	var parts []struct {
		Text *string `json:"text"`
	}
	switch {
	case content == nil && callsTools:
		return "", nil
	case content == nil:
		return "", errors.New(`has no "content"; give it a text`)
	case json.Unmarshal(content, &text) == nil:
		return text, nil
	case json.Unmarshal(content, &parts) != nil:
		return "", errors.New(`has a "content" that is no text; put it in quotes`)
	}
	var joined strings.Builder
	for _, part := range parts {
		if part.Text == nil {
			return "", errors.New("has a part that is no text, such as an image; remove it")
		}
		joined.WriteString(*part.Text)
	}
	return joined.String(), nil
}
