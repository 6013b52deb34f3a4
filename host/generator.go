package host

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/trainhost/trainhost/host/internal/run"
	"github.com/trainhost/trainhost/host/internal/sampling"
	"github.com/trainhost/trainhost/internal/job"
)

// MaxPromptBytes is the size of the largest prompt, or of all the messages of a chat.
const MaxPromptBytes = run.MaxPromptBytes

// GeneratorOptions are the settings of a [Generator]. The zero value is ready to use.
type GeneratorOptions struct {
	// Device is named as in a job's strategy. The default is "cpu", whatever a run was trained on.
	Device string
	// PluginFiles and Plugins are modules for the architecture of a published model. A run has its own, and takes none.
	// A file may also be an oci:// reference.
	PluginFiles []string
	Plugins     []Plugin
	// The rest are as in [Options]. Root confines the published model, which then cannot be on the hub.
	Root            string
	AllowRegistries []string
	Threads         int
	Limits          Limits
	Logger          *zap.Logger
	Download        func(Download)
}

// GenerateOptions are the settings of one text. A nil field takes its value from the model's generation_config.json.
// Without one there, a text has at most 512 tokens, which are sampled at a temperature of 0.7 and a top-p of 0.9.
type GenerateOptions struct {
	MaxTokens *int
	// Temperature divides the logits. At 0 each token is the likeliest one.
	Temperature *float64
	// TopK keeps that many of the likeliest tokens, or with 0 all. TopP keeps the fewest that together have that probability.
	// MinP keeps those that have at least that share of the likeliest one's.
	TopK       *int
	TopP, MinP *float64
	// RepetitionPenalty above 1 makes the tokens of the prompt and the text less likely to come again.
	RepetitionPenalty *float64
	// Seed decides the random numbers. By default each text has a new one.
	Seed *int64

	// Stream, if set, gets the text piece by piece as it is made, in whole characters. An error from it ends the text, and is returned.
	// It must not call the generator.
	Stream func(piece string) error
}

// Validate returns the error that a [Generator] would give for a value that is out of range.
func (o GenerateOptions) Validate() error { return o.internal().Check() }

func (o GenerateOptions) internal() run.TextOptions {
	changes := sampling.Changes{
		MaxTokens: o.MaxTokens, Temperature: o.Temperature, TopK: o.TopK, TopP: o.TopP, MinP: o.MinP, RepetitionPenalty: o.RepetitionPenalty,
	}
	return run.TextOptions{Changes: changes, Seed: o.Seed, Stream: o.Stream}
}

// Message is one turn of a chat.
type Message struct {
	// Role is usually "system", "user" or "assistant".
	Role    string
	Content string
}

// Ending says why a generated text ended.
type Ending string

const (
	// EndedByModel is for a whole text: the model gave one of its end tokens.
	EndedByModel = Ending(run.EndToken)
	// EndedAtMaxTokens is for a text that GenerateOptions.MaxTokens cut short.
	EndedAtMaxTokens = Ending(run.MaxTokens)
	// EndedAtLastPosition is for one that, with its prompt, is as long as the model allows.
	EndedAtLastPosition = Ending(run.LastPosition)
)

// Generation is what a model wrote.
type Generation struct {
	// Text is valid UTF-8, without the prompt and special tokens. It may hold any control character.
	Text string
	// Tokens counts those of the text, without an end token.
	PromptTokens, Tokens int
	// Ending is empty if an error ended the text.
	Ending Ending
	// Seed gives the same text again, with the same prompt and settings.
	Seed int64
}

// Generator writes text with a causal language model. It is safe for concurrent use, and calls take turns.
//
// A prompt that the model cannot take, or a setting out of range, is a [*JobError]. A call that fails returns the text so far too.
type Generator struct {
	mu    sync.Mutex
	inner *run.Generator // nil once closed
}

// OpenGenerator loads the model of a finished run whose task is causal_lm, or a published one: hf:NAME, hf:NAME@REVISION or a folder.
// It trusts none of their files. Anything else is a [*JobError]. Close the generator when done.
func OpenGenerator(ctx context.Context, from string, options GeneratorOptions) (*Generator, error) {
	shared := Options{
		Root: options.Root, Threads: options.Threads, Limits: options.Limits, Logger: options.Logger, Download: options.Download,
		AllowRegistries: options.AllowRegistries,
	}
	var plugins []job.Plugin
	for _, path := range options.PluginFiles {
		plugins = append(plugins, job.Plugin{Path: path, Pos: job.Position{Origin: "--plugin"}})
	}
	plugins = append(plugins, suppliedPlugins(options.Plugins)...)
	inner, err := run.OpenGenerator(ctx, from, run.GeneratorOptions{
		Environment: shared.environment(), Device: options.Device, Plugins: plugins,
	})
	if err != nil {
		return nil, publicError(cmp.Or(ctx.Err(), err))
	}
	return &Generator{inner: inner}, nil
}

// Generate continues a prompt. An empty one stands for the token that begins a text.
func (g *Generator) Generate(ctx context.Context, prompt string, options GenerateOptions) (Generation, error) {
	return g.use(ctx, func() (run.Generation, error) { return g.inner.Generate(ctx, prompt, options.internal()) })
}

// Chat writes the assistant's reply to the messages, which go through the model's chat template.
func (g *Generator) Chat(ctx context.Context, messages []Message, options GenerateOptions) (Generation, error) {
	turns := make([]run.Message, len(messages))
	for i, message := range messages {
		turns[i] = run.Message(message)
	}
	return g.use(ctx, func() (run.Generation, error) { return g.inner.Chat(ctx, turns, options.internal()) })
}

// Close waits for a call that is at work, and frees the model's plugins, threads and memory.
func (g *Generator) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.close()
	return nil
}

func (g *Generator) close() {
	if g.inner != nil {
		g.inner.Close()
		g.inner = nil
	}
}

// use writes a text when it is its turn.
func (g *Generator) use(ctx context.Context, write func() (run.Generation, error)) (Generation, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inner == nil {
		return Generation{}, errors.New("the generator is closed")
	}
	made, err := write()
	if g.inner.IsAbandoned() {
		g.close()
	}
	if err != nil {
		err = publicError(cmp.Or(ctx.Err(), err))
	}
	return Generation{
		Text: made.Text, PromptTokens: made.PromptTokens, Tokens: made.Tokens, Ending: Ending(made.Ending), Seed: made.Seed,
	}, err
}
