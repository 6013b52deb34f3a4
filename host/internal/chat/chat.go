// Package chat turns a conversation into the text that a model was trained on, through the model's own Jinja template.
//
// A template comes with the model and is a program, so it runs in the sandbox: package engine renders it,
// within the Wasm module that package guest makes of that.
package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/chat/guest"
	"github.com/trainhost/trainhost/host/internal/stock"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// Published templates have up to about 30 KiB, and a million tokens are about 4 MiB.
const (
	maxTemplateBytes     = 1 << 20
	maxConversationBytes = 16 << 20
	maxOutputBytes       = 32 << 20
	// maxInstances bounds the memory of concurrent renderings.
	maxInstances = 4
)

// defaultLimits bound compiling, and each rendering.
var defaultLimits = sandbox.Limits{Memory: 512 << 20, Time: 10 * time.Second}

// Template is a compiled chat template. It is safe for concurrent use.
type Template struct {
	source, variables []byte
	limits            sandbox.Limits
	runtime           *sandbox.Runtime
	module            *sandbox.Module
	// turns holds an element for each rendering in progress.
	turns chan struct{}

	mu   sync.Mutex
	idle []*sandbox.Instance
}

// Open compiles a template. The variables are what it may read beside the conversation, such as bos_token.
func Open(ctx context.Context, template string, variables map[string]any) (*Template, error) {
	return open(ctx, template, variables, defaultLimits)
}

func open(ctx context.Context, template string, variables map[string]any, limits sandbox.Limits) (*Template, error) {
	if len(template) > maxTemplateBytes {
		return nil, fmt.Errorf("the chat template has %d bytes, and the limit is %s; %s",
			len(template), size(maxTemplateBytes), adviceOnTemplate)
	}
	if !utf8.ValidString(template) {
		return nil, errors.New("the chat template is not UTF-8; save it in that encoding")
	}
	template = strings.TrimPrefix(template, "\ufeff") // an editor's byte-order mark is not part of the prompt
	encoded, err := json.Marshal(variables)
	if err != nil {
		return nil, fmt.Errorf("the chat template's variables: %w", err)
	}
	wasm, err := stock.ChatWasm()
	if err != nil {
		return nil, err
	}
	t := &Template{
		source: []byte(template), variables: encoded, limits: limits, turns: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxInstances)),
	}
	exports := []string{guest.ExportInput, guest.ExportCompile, guest.ExportRender}
	t.runtime, err = sandbox.New(ctx, sandbox.Config{Limits: limits, Exports: exports})
	if err != nil {
		return nil, err
	}
	if err := t.start(ctx, wasm); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

const adviceOnTemplate = "copy the model to a folder and give it another chat_template.jinja"

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// start makes the first instance, so that a template that does not compile is reported before any row is.
func (t *Template) start(ctx context.Context, wasm []byte) (err error) {
	t.module, err = t.runtime.Load(sandbox.Trusted(ctx), "the renderer of chat templates", wasm)
	if err != nil {
		return err
	}
	instance, err := t.acquire(ctx)
	if err == nil {
		t.release(instance)
	}
	return err
}

// acquire returns an instance that has compiled the template and is not in use.
func (t *Template) acquire(ctx context.Context) (*sandbox.Instance, error) {
	if instance := t.takeIdle(); instance != nil {
		return instance, nil
	}
	instance, err := t.module.Instantiate(ctx)
	if err != nil {
		return nil, t.explain(err)
	}
	answer, err := exchange(ctx, instance, guest.ExportCompile, len(t.source), t.source, t.variables)
	if err != nil {
		return nil, t.explain(err)
	}
	if answer[0] != guest.AnswerText {
		defer instance.Close()
		return nil, fmt.Errorf("the chat template cannot be used: %s; %s", message(answer), adviceOnTemplate)
	}
	return instance, nil
}

func (t *Template) takeIdle() *sandbox.Instance {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle) == 0 {
		return nil
	}
	instance := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	return instance
}

func (t *Template) release(instance *sandbox.Instance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = append(t.idle, instance)
}

// Render returns what transformers' apply_chat_template does. The conversation is an object with messages, and perhaps
// tools, documents and chat_template_kwargs, which holds more variables. The same conversation always gives the same text.
func (t *Template) Render(ctx context.Context, conversation json.RawMessage, addGenerationPrompt bool) (string, error) {
	if len(conversation) > maxConversationBytes {
		return "", fmt.Errorf("the conversation has %d bytes, and the limit is %s; split it", len(conversation), size(maxConversationBytes))
	}
	if !utf8.Valid(conversation) || !json.Valid(conversation) {
		return "", errors.New("the conversation is not valid JSON in UTF-8")
	}
	select {
	case t.turns <- struct{}{}:
		defer func() { <-t.turns }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	instance, err := t.acquire(ctx)
	if err != nil {
		return "", err
	}
	flag := 0
	if addGenerationPrompt {
		flag = 1
	}
	answer, err := exchange(ctx, instance, guest.ExportRender, flag, conversation)
	if err != nil {
		return "", t.explain(err)
	}
	defer t.release(instance) // not before the answer, which lies in its memory, has been copied
	switch {
	case answer[0] == guest.AnswerRefusal:
		return "", fmt.Errorf("the model's chat template refuses the conversation: %s", message(answer))
	case answer[0] != guest.AnswerText:
		return "", fmt.Errorf("the chat template fails on the conversation: %s; check the fields of its messages, or %s",
			message(answer), adviceOnTemplate)
	case len(answer)-1 > maxOutputBytes:
		return "", fmt.Errorf("the chat template makes more than %s of one conversation; %s", size(maxOutputBytes), adviceOnTemplate)
	}
	return string(answer[1:]), nil
}

// exchange hands the inputs to the guest, calls it, and returns a view of its answer. After an error the instance is closed.
func exchange(ctx context.Context, in *sandbox.Instance, export string, argument int, inputs ...[]byte) (answer []byte, err error) {
	defer func() {
		if err != nil {
			in.Close()
		}
	}()
	total := 0
	for _, input := range inputs {
		total += len(input)
	}
	address, err := in.CallValue(ctx, nil, guest.ExportInput, uint64(total))
	if err != nil {
		return nil, err
	}
	room, err := in.Bytes(uint32(address), uint32(total))
	if err != nil {
		return nil, err
	}
	for _, input := range inputs {
		room = room[copy(room, input):]
	}
	place, err := in.CallValue(ctx, nil, export, uint64(argument))
	if err != nil {
		return nil, err
	}
	return in.Bytes(uint32(place>>32), max(uint32(place), 1))
}

func message(answer []byte) string {
	const longest = 500
	text := answer[1:]
	return fmt.Sprintf("%.*s", longest, safetext.Line(string(text[:min(len(text), longest*utf8.UTFMax)])))
}

// explain rewords the sandbox's errors, which speak of plugins and of their flags.
func (t *Template) explain(err error) error {
	trap, ok := errors.AsType[*sandbox.Trap](err)
	switch {
	case !ok:
		return err
	case trap.Exceeded == sandbox.TimeLimit:
		return fmt.Errorf("the chat template ran for more than %v, as in an endless loop; %s", t.limits.Time, adviceOnTemplate)
	case trap.Exceeded == sandbox.MemoryLimit:
		return fmt.Errorf("the chat template needs more than %s of memory; %s", size(t.limits.Memory), adviceOnTemplate)
	}
	return fmt.Errorf("the chat template crashed its renderer, which %s; %s", trap.Reason, adviceOnTemplate)
}

// Close frees the template. A rendering in progress returns an error shortly after.
func (t *Template) Close() {
	_ = t.runtime.Close() // it has no error to report
}
