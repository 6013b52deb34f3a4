package basemodel

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/trainhost/trainhost/host/internal/chat"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// chatTemplates is those of a model. Few models have one for tools.
type chatTemplates struct {
	usual, forTools lazyTemplate
	variables       map[string]any
}

// lazyTemplate is compiled when it is first used, since most data has no chats.
type lazyTemplate struct {
	source   string
	mu       sync.Mutex
	compiled *chat.Template
	err      error
}

// open remembers an error, unless that is only the end of this call's context.
func (l *lazyTemplate) open(ctx context.Context, variables map[string]any) (*chat.Template, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.compiled != nil || l.err != nil {
		return l.compiled, l.err
	}
	compiled, err := chat.Open(ctx, l.source, variables)
	if err != nil && ctx.Err() != nil {
		return nil, err
	}
	l.compiled, l.err = compiled, err
	return compiled, err
}

func (c *chatTemplates) readFrom(t *tokenizer.Tokenizer) {
	c.usual.source, c.variables = t.ChatTemplate()
	c.forTools.source = t.ToolTemplate()
}

// render chooses the template as apply_chat_template does. Several goroutines may call it.
func (c *chatTemplates) render(ctx context.Context, conversation json.RawMessage, addGenerationPrompt bool) (string, error) {
	template := &c.usual
	if c.forTools.source != "" && hasTools(conversation) {
		template = &c.forTools
	}
	compiled, err := template.open(ctx, c.variables)
	if err != nil {
		return "", err
	}
	return compiled.Render(ctx, conversation, addGenerationPrompt)
}

// hasTools leaves it to the renderer to say what is wrong with a conversation.
func hasTools(conversation json.RawMessage) bool {
	var fields struct {
		Tools []json.RawMessage `json:"tools"`
	}
	return json.Unmarshal(conversation, &fields) == nil && fields.Tools != nil
}

func (c *chatTemplates) close() {
	for _, template := range []*lazyTemplate{&c.usual, &c.forTools} {
		if template.compiled != nil {
			template.compiled.Close()
		}
	}
}
