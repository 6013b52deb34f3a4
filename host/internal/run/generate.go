package run

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/host/internal/sampling"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// MaxPromptBytes bounds a prompt, or all messages together, before they are tokenized. It is millions of tokens.
const MaxPromptBytes = 16 << 20

// Ending says why a text ended. host.Ending documents the values.
type Ending string

// The endings.
const (
	EndToken     Ending = "end token"
	MaxTokens    Ending = "max tokens"
	LastPosition Ending = "last position"
)

// Message is a turn of a chat, as a template reads it.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// TextOptions are the settings of one text. host.GenerateOptions documents them.
type TextOptions struct {
	sampling.Changes
	Seed   *int64
	Stream func(text string) error
}

// Generation is a text that a model wrote. host.Generation documents it.
type Generation struct {
	Text                 string
	PromptTokens, Tokens int
	Ending               Ending
	Seed                 int64
}

// Generate continues a prompt, whose tokens are those of a row that starts with it.
func (g *Generator) Generate(ctx context.Context, prompt string, options TextOptions) (Generation, error) {
	if err := checkPrompt(prompt); err != nil {
		return Generation{}, err
	}
	if g.wasTrainedOnChats() {
		g.log.inform("the run was trained on chats, but this prompt is continued as plain text; add --chat to get a reply")
	}
	words := g.tokens.Tokenizer
	ids, err := words.Encode(prompt)
	if err != nil {
		return Generation{}, job.Position{}.Errorf("the prompt: %w", err)
	}
	if len(ids) == 0 {
		first, ok := words.BOS()
		if !ok {
			return Generation{}, job.Position{}.Errorf("the prompt is empty, and the model has no token that begins a text; give it some words")
		}
		ids = []int32{first}
	}
	if prompt == "" {
		g.log.inform("the prompt is empty, so the model starts a text of its own")
	}
	return g.write(ctx, ids, words.NewDecoder(ids...), options)
}

// Chat writes the assistant's reply to some messages, behind the tokens that a reply is trained behind.
func (g *Generator) Chat(ctx context.Context, messages []Message, options TextOptions) (Generation, error) {
	if err := checkMessages(messages); err != nil {
		return Generation{}, err
	}
	pos := job.Position{Origin: "--chat"}
	if g.tokens.Render == nil {
		return Generation{}, pos.Errorf("the model has no chat template; leave this out to continue the prompt as text, " +
			"or use a model that was made for chats")
	}
	if g.trainedOn != nil && g.trainedOn.Form == data.Completions && !g.trainedOn.Chat {
		g.log.inform("the run was trained on %s; unless those prompts were messages, leave out --chat", data.Completions)
	}
	conversation, err := json.Marshal(map[string]any{"messages": messages})
	if err != nil {
		return Generation{}, err
	}
	prompt, err := g.tokens.Render(ctx, conversation, true)
	if err != nil {
		return Generation{}, pos.Errorf("%w", err)
	}
	ids, err := g.tokens.Tokenizer.EncodePlain(prompt)
	switch {
	case err != nil:
		return Generation{}, pos.Errorf("%w", err)
	case len(ids) == 0:
		return Generation{}, pos.Errorf("the model's chat template makes no text of the messages")
	}
	// A reply is a text of its own, without the space that some tokenizers put before each.
	return g.write(ctx, ids, g.tokens.Tokenizer.NewDecoder(), options)
}

func (g *Generator) wasTrainedOnChats() bool {
	return g.trainedOn != nil && (g.trainedOn.Form == data.Chats || g.trainedOn.Chat)
}

func checkPrompt(texts ...string) error {
	size := 0
	for _, text := range texts {
		size += len(text)
		switch {
		case size > MaxPromptBytes:
			return job.Position{}.Errorf("the prompt is larger than the limit of %d MiB; shorten it", MaxPromptBytes>>20)
		case !utf8.ValidString(text):
			return job.Position{}.Errorf("the prompt is not valid UTF-8; convert it to UTF-8")
		}
	}
	return nil
}

func checkMessages(messages []Message) error {
	if len(messages) == 0 || strings.TrimSpace(messages[len(messages)-1].Content) == "" {
		return job.Position{}.Errorf("the prompt is empty, so there is nothing to reply to; give it some words")
	}
	var texts []string
	for i, message := range messages {
		if !data.IsChatRole(message.Role) {
			return job.Position{}.Errorf("message %d has the role %.40q; use system, user, assistant or tool", i+1, message.Role)
		}
		texts = append(texts, message.Content)
	}
	return checkPrompt(texts...)
}

// checkFits refuses a prompt that the model cannot read.
func (g *Generator) checkFits(prompt []int32) error {
	if most := g.tokens.MaxPositions; most > 0 && len(prompt) > most {
		return job.Position{}.Errorf("the prompt has %d tokens, and the model takes at most %d; shorten it", len(prompt), most)
	}
	if id := slices.Max(prompt); g.tokens.Vocabulary > 0 && int(id) >= g.tokens.Vocabulary {
		return job.Position{}.Errorf("the prompt has the token %.80q, whose id is %d, but the model has embeddings for only %d; leave it out",
			g.tokens.Tokenizer.Token(id), id, g.tokens.Vocabulary)
	}
	return nil
}

// write returns what it has written so far with any error.
func (g *Generator) write(ctx context.Context, prompt []int32, decoder *tokenizer.Decoder, options TextOptions) (Generation, error) {
	if err := options.Check(); err != nil {
		return Generation{}, job.Position{}.Errorf("%w", err)
	}
	if err := g.checkFits(prompt); err != nil {
		return Generation{}, err
	}
	settings := g.published.With(options.Changes)
	result := Generation{PromptTokens: len(prompt), Seed: int64(rand.Uint32())}
	if options.Seed != nil {
		result.Seed = *options.Seed
	}
	switch {
	case !settings.IsGreedy():
		g.log.inform("sampling with %v --seed %d", settings, result.Seed)
	case options.RepetitionPenalty == nil && settings.RepetitionPenalty != 1:
		g.log.inform("the model asks for --repetition-penalty %g; 1 turns that off", settings.RepetitionPenalty)
	}

	var text strings.Builder
	emit := func(piece string) error {
		text.WriteString(piece)
		if piece == "" || options.Stream == nil {
			return nil
		}
		return options.Stream(piece)
	}
	var err error
	result.Ending, err = g.eachToken(ctx, prompt, settings, result.Seed, func(id int32) error {
		result.Tokens++
		return emit(decoder.Add(id))
	})
	if err == nil {
		err = emit(decoder.Flush())
	}
	result.Text = text.String()
	return result, err
}

// eachToken visits the tokens that follow a prompt, but not the one that ends the text.
func (g *Generator) eachToken(
	ctx context.Context, prompt []int32, settings sampling.Settings, seed int64, visit func(id int32) error,
) (Ending, error) {
	g.logits.Reset()
	sampler, text := sampling.New(settings, seed, prompt), slices.Clone(prompt)
	for range settings.MaxTokens {
		if most := g.tokens.MaxPositions; most > 0 && len(text) > most {
			return LastPosition, nil
		}
		logits, err := g.logits.Logits(ctx, text)
		if err != nil {
			return "", err
		}
		id, err := sampler.Next(logits)
		if err != nil {
			return "", fmt.Errorf("after %d tokens, %w; its weights are damaged, or its training diverged", len(text), err)
		}
		if slices.Contains(g.tokens.Stops, id) {
			return EndToken, nil
		}
		if err := visit(id); err != nil {
			return "", err
		}
		text = append(text, id)
	}
	return MaxTokens, nil
}
