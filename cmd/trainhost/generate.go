package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/safetext"
)

// generateFlags are those of the command generate.
type generateFlags struct {
	prompt, system string
	chat           bool
	model          host.GeneratorOptions
	// text returns the settings that were given.
	text func() host.GenerateOptions
}

func newGenerateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate DIR|SOURCE --prompt TEXT",
		Short: "Continue a text, or reply to a message, with a language model",
		Long: `Write what a causal language model makes of a prompt, as it is made. Only that text goes to stdout.
DIR is a finished run of a pretrained model. SOURCE is hf:NAME, hf:NAME@REVISION or a model's folder.
Without --prompt, the prompt is stdin. The defaults of sampling are those of the model's generation_config.json.
Without any there, they are --max-tokens 512 --temperature 0.7 --top-p 0.9.`,
		Example: `  trainhost generate runs/chat --chat --prompt "What is the capital of France?"
  trainhost generate hf:distilbert/distilgpt2 --prompt "Once upon a time" --max-tokens 40 --temperature 0
  trainhost generate ./my-model --chat --system "Summarize the letter." < letter.txt`,
	}
	var f generateFlags
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.prompt, "prompt", "", "continue this `TEXT` (default: stdin)")
	flags.BoolVar(&f.chat, "chat", false, "reply to the prompt as to a user's message, through the model's chat template")
	flags.StringVar(&f.system, "system", "", "start the chat with this `TEXT` as its system message")
	f.text = addSamplingFlags(flags)
	flags.StringArrayVar(&f.model.PluginFiles, "plugin", nil, "load a SOURCE's architecture from `FILE` or oci://...; may repeat")
	flags.StringVar(&f.model.Device, "device", "cpu", "run on this `DEVICE`, whichever the run was trained on")
	completeWith(cmd, "device", job.DeviceNames)
	addResourceFlags(cmd, &f.model.Threads, &f.model.Limits)
	cmd.Args = cobra.MatchAll(arguments(1, 1, "one run directory or model, and the prompt after --prompt"), f.check)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error { return f.generate(cmd, args[0]) })
	return cmd
}

func addSamplingFlags(flags *pflag.FlagSet) (given func() host.GenerateOptions) {
	maxTokens := flags.Int("max-tokens", 0, "write at most `N` tokens")
	temperature := flags.Float64("temperature", 0, "divide the logits by `T`; 0 takes the likeliest token each time")
	topP := flags.Float64("top-p", 0, "sample from the fewest tokens that together have the probability `P`; 1 keeps all")
	topK := flags.Int("top-k", 0, "sample from the `K` likeliest tokens; 0 keeps all")
	minP := flags.Float64("min-p", 0, "sample from the tokens that are at least `P` times as likely as the likeliest; 0 keeps all")
	penalty := flags.Float64("repetition-penalty", 0, "make the tokens so far less likely by the factor `R` on their logits; 1 does not")
	seed := flags.Int64("seed", 0, "seed sampling with `N` (default: a new number, which is shown)")
	return func() host.GenerateOptions {
		return host.GenerateOptions{
			MaxTokens:         ifGiven(flags, "max-tokens", maxTokens),
			Temperature:       ifGiven(flags, "temperature", temperature),
			TopP:              ifGiven(flags, "top-p", topP),
			TopK:              ifGiven(flags, "top-k", topK),
			MinP:              ifGiven(flags, "min-p", minP),
			RepetitionPenalty: ifGiven(flags, "repetition-penalty", penalty),
			Seed:              ifGiven(flags, "seed", seed),
		}
	}
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value *T) *T {
	if flags.Changed(name) {
		return value
	}
	return nil
}

// check finds the mistakes of the command line before a model is loaded.
func (f *generateFlags) check(cmd *cobra.Command, _ []string) error {
	stdin, isFile := cmd.InOrStdin().(*os.File)
	switch {
	case !cmd.Flags().Changed("prompt") && isFile && term.IsTerminal(int(stdin.Fd())):
		return errors.New("generate needs a prompt, after --prompt or from a pipe")
	case f.system != "" && !f.chat:
		return errors.New("--system is a message of a chat; add --chat")
	}
	return f.text().Validate()
}

func (f *generateFlags) generate(cmd *cobra.Command, from string) (err error) {
	ctx, screen := cmd.Context(), newConsole(cmd.ErrOrStderr())
	if !cmd.Flags().Changed("prompt") {
		f.prompt, err = awaitPrompt(cmd)
		if err != nil {
			return err
		}
	}
	f.model.Logger = screen.logger()
	f.model.Download = showDownloads(screen)
	generator, err := host.OpenGenerator(ctx, from, f.model)
	screen.showStatus("")
	if err != nil {
		return err
	}
	defer generator.Close()

	out, options := newTextOutput(cmd.OutOrStdout()), f.text()
	options.Stream = out.write
	var made host.Generation
	if f.chat {
		made, err = generator.Chat(ctx, f.messages(), options)
	} else {
		made, err = generator.Generate(ctx, f.prompt, options)
	}
	out.endLine()
	if errors.Is(err, errUnread) {
		return nil
	}
	tokens := english.Plural(made.Tokens, "token", "")
	switch {
	case made.Ending == host.EndedAtMaxTokens:
		fmt.Fprintf(screen, "the text was cut short after %s; --max-tokens allows more\n", tokens)
	case made.Ending == host.EndedAtLastPosition:
		fmt.Fprintf(screen, "the text was cut short after %s, at the model's last position; the prompt took %d\n", tokens, made.PromptTokens)
	case made.Ending == host.EndedByModel && made.Text == "":
		fmt.Fprintln(screen, "the model ended the text without adding to it")
	}
	return err
}

func (f *generateFlags) messages() []host.Message {
	var messages []host.Message
	if f.system != "" {
		messages = append(messages, host.Message{Role: "system", Content: f.system})
	}
	return append(messages, host.Message{Role: "user", Content: f.prompt})
}

// awaitPrompt reads stdin. Nothing can interrupt that, so Ctrl-C leaves it behind.
func awaitPrompt(cmd *cobra.Command) (string, error) {
	var prompt string
	done := make(chan error, 1)
	go func() {
		var err error
		prompt, err = readPrompt(cmd.InOrStdin())
		done <- err
	}()
	select {
	case err := <-done:
		return prompt, err
	case <-cmd.Context().Done():
		return "", cmd.Context().Err()
	}
}

// readPrompt gives a file's text as training reads it, but without the line end that an editor or echo puts last.
func readPrompt(input io.Reader) (string, error) {
	decoded := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, host.MaxPromptBytes+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("reading the prompt from stdin: %w", err)
	case len(text) > host.MaxPromptBytes:
		return "", fmt.Errorf("the prompt on stdin is larger than the limit of %d MiB; shorten it", host.MaxPromptBytes>>20)
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	return strings.TrimSuffix(lines, "\n"), nil
}

// errUnread ends a text whose reader has gone.
var errUnread = errors.New("stdout is closed")

// textOutput writes a model's text: exactly, or on a terminal so that it cannot control that.
type textOutput struct {
	out        io.Writer
	isTerminal bool
	isMidLine  bool
}

func newTextOutput(out io.Writer) *textOutput {
	s, ok := out.(*stream)
	return &textOutput{out: out, isTerminal: ok && term.IsTerminal(int(s.file.Fd()))}
}

func (o *textOutput) write(piece string) error {
	o.isMidLine = !strings.HasSuffix(piece, "\n")
	if o.isTerminal {
		piece = safetext.Prose(piece)
	}
	_, err := io.WriteString(o.out, piece)
	if s, ok := o.out.(*stream); ok && s.isUnread.Load() {
		return errUnread
	}
	return err
}

// endLine keeps a notice or the shell's prompt off the text's last line.
func (o *textOutput) endLine() {
	if o.isTerminal && o.isMidLine {
		fmt.Fprintln(o.out)
	}
}
