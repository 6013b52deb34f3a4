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
	once     sync.Once
	compiled *chat.Template
	err      error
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
	template.once.Do(func() { template.compiled, template.err = chat.Open(ctx, template.source, c.variables) })
	if template.err != nil {
		return "", template.err
	}
	return template.compiled.Render(ctx, conversation, addGenerationPrompt)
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
