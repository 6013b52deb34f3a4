package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data/source"
	"github.com/trainhost/trainhost/internal/data/vocabulary"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// TextForm is what a source's rows hold. Its value is a few words for a message.
type TextForm string

// The forms of rows.
const (
	PlainText    TextForm = "text"
	LabelledText TextForm = "labelled text"
	Completions  TextForm = "prompts and completions"
	Chats        TextForm = "chats"
)

// TextFields names the fields that rows of some form are made of.
type TextFields struct {
	Form  TextForm `json:"form"`
	Text  string   `json:"text,omitempty"`
	Label string   `json:"label,omitempty"`
	// Prompt lists those that are joined with an empty line.
	Prompt     []string `json:"prompt,omitempty"`
	Completion string   `json:"completion,omitempty"`
	// Chat says that a prompt and its completion become a user's message and the reply.
	Chat     bool   `json:"chat,omitempty"`
	Messages string `json:"messages,omitempty"`
}

// The names by which fields are found, if the job states none.
var (
	messagesNames   = []string{"messages", "conversations", "conversation"}
	completionNames = []string{"completion", "response"}
	labelNames      = []string{"label", "labels"}
	// likelyLabelNames count only for short values.
	likelyLabelNames = []string{"class", "target", "sentiment", "category", "intent"}
	idNames          = []string{"id", "idx", "index", "unnamed: 0"}
)

// A chat also takes these fields, if its row has them.
const (
	systemField = "system"
	toolsField  = "tools"
)

// TextSurvey describes a source of text before a tokenizer is known.
type TextSurvey struct {
	Form   TextForm
	Fields TextFields
	// Rows is an estimate for a text file that is cut into windows. Bytes is the length of the text in all rows.
	Rows  int
	Bytes int64
}

// Task returns the one that such rows are usually for.
func (s TextSurvey) Task() string {
	if s.Form == LabelledText {
		return Classification
	}
	return CausalLM
}

// SurveyText reads a job's training source for a task, which may be empty. It gives no notices, since Load will.
func SurveyText(ctx context.Context, config job.Data, task string, options Options) (TextSurvey, error) {
	options.Inform = nil
	options.Tokens = &Tokens{Task: task}
	r := request{Options: options, config: config}
	records, err := r.openRecords(ctx, config.Train)
	if err != nil {
		return TextSurvey{}, r.errorf(config.Train, "training data: %w", err)
	}
	fields, err := findFields(records, config, task)
	if err != nil {
		return TextSurvey{}, r.errorf(config.Train, "training data: %v: %w", config.Train, err)
	}
	survey := TextSurvey{Form: fields.Form, Fields: fields, Rows: len(records.Rows)}
	for _, name := range fields.names() {
		field := records.Field(name)
		for _, row := range records.Rows {
			survey.Bytes += int64(row.Len(field))
		}
	}
	if records.SampleBy == job.ByDocument {
		const bytesPerToken = 4
		window := cmp.Or(config.TextRows.MaxLength, documentWindow)
		survey.Rows = int(survey.Bytes/bytesPerToken)/window + 1
	}
	return survey, nil
}

// names lists those of the fields that are set.
func (f TextFields) names() []string {
	names := slices.Concat([]string{f.Text, f.Label}, f.Prompt, []string{f.Completion, f.Messages})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (f TextFields) isValid() bool {
	return map[TextForm]bool{
		PlainText:    f.Text != "",
		LabelledText: f.Text != "" && f.Label != "",
		Completions:  len(f.Prompt) > 0 && f.Completion != "",
		Chats:        f.Messages != "",
	}[f.Form]
}

// mayBeChats reports whether any row goes through the chat template, as one whose prompt is a list of messages does too.
func (f TextFields) mayBeChats(records *source.Records) bool {
	return f.Chat || f.Form == Chats || len(f.Prompt) == 1 && records.Field(f.Prompt[0]).Lists > 0
}

// String returns the form, and the fields as a job would state them.
func (f TextFields) String() string {
	var keys []string
	add := func(key string, names ...string) {
		if len(names) > 1 {
			keys = append(keys, fmt.Sprintf("data.%s: [%s]", key, source.Preview(names)))
		} else if len(names) == 1 && names[0] != "" {
			keys = append(keys, fmt.Sprintf("data.%s: %s", key, source.Preview(names)))
		}
	}
	add("text", f.Text)
	add("label", f.Label)
	add("prompt", f.Prompt...)
	add("completion", f.Completion)
	add("messages", f.Messages)
	if f.Chat {
		keys = append(keys, "data.chat: true")
	}
	return fmt.Sprintf("%s (%s)", f.Form, strings.Join(keys, ", "))
}

// inform tells of fields that the job does not state, and then of those that are left out.
func (f TextFields) inform(records *source.Records, config job.Data, inform func(format string, args ...any)) {
	if records.SampleBy != "" || len(statedFields(config).names()) == len(f.names()) {
		return
	}
	used := f.names()
	if f.mayBeChats(records) {
		used = append(used, systemField, toolsField)
	}
	unused := namesOfFields(otherFields(records, used...))
	if unused == nil {
		inform("the rows are %v", f)
		return
	}
	inform("the rows are %v; not used: %s", f, source.Preview(unused))
}

func statedFields(config job.Data) TextFields {
	t := config.TextRows
	f := TextFields{Text: t.Text, Prompt: t.Prompt, Completion: t.Completion, Messages: t.Messages}
	if len(config.Table.Label) > 0 {
		f.Label = config.Table.Label[0]
	}
	return f
}

// findFields completes what a job states about its training source. An empty task goes by the fields.
func findFields(records *source.Records, config job.Data, task string) (f TextFields, err error) {
	f = statedFields(config)
	if len(config.Table.Label) > 1 {
		return f, errors.New("data.label lists several fields, and a pretrained classifier predicts one class; name one")
	}
	if err := f.checkPresent(records); err != nil {
		return f, err
	}
	if len(f.names()) == 0 && namedForms(records) == nil && firstField(records, labelNames...) == "" {
		if err := records.CheckHeader(); err != nil {
			return f, err
		}
	}
	hasReplies := f.Messages != "" || f.Completion != "" || len(f.Prompt) > 0
	switch {
	case task == Classification, task == "" && !hasReplies && (f.Label != "" || looksLabelled(records, f)):
		f, err = findLabelledText(records, f)
	case f.Messages != "":
		f.Form = Chats
	case f.Text != "":
		f.Form = PlainText
	case hasReplies:
		f, err = completePair(records, f)
	default:
		f, err = findCausalFields(records)
	}
	if err != nil {
		return f, err
	}
	if config.TextRows.Chat != nil {
		f.Chat = *config.TextRows.Chat
	}
	return f, f.checkPresent(records)
}

// checkPresent also refuses one field in two uses.
func (f TextFields) checkPresent(records *source.Records) error {
	seen := map[*source.Field]bool{}
	for _, name := range f.names() {
		field, err := fieldOf(records, name)
		if err != nil {
			return err
		}
		if seen[field] {
			return fmt.Errorf("the job names the field %.60q twice; give each of its keys another of %s", name, listFields(records))
		}
		seen[field] = true
	}
	return nil
}

func fieldOf(records *source.Records, name string) (*source.Field, error) {
	field := records.Field(name)
	switch {
	case field == nil:
		return nil, fmt.Errorf("it has no field %.60q%s", name, suggest.Choices(name, namesOfFields(records.Fields)))
	case field.Unreadable != nil:
		return nil, fmt.Errorf("the field %.60q %w", field.Name, field.Unreadable)
	}
	return field, nil
}

// firstField returns the source's spelling of the first of the names that it has, or nothing.
func firstField(records *source.Records, names ...string) string {
	for _, name := range names {
		if field := records.Field(name); field != nil {
			return field.Name
		}
	}
	return ""
}

// otherFields returns those that have values, but for ids and the named ones.
func otherFields(records *source.Records, but ...string) []*source.Field {
	var named []*source.Field
	for _, name := range but {
		named = append(named, records.Field(name))
	}
	return slices.DeleteFunc(slices.Clone(records.Fields), func(f *source.Field) bool {
		return slices.Contains(named, f) || f.Values == 0 || slices.Contains(idNames, vocabulary.Key(f.Name))
	})
}

func namesOfFields(fields []*source.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}

func listFields(records *source.Records) string { return source.Preview(namesOfFields(records.Fields)) }

func hasWords(f *source.Field) bool   { return 2*f.Words > f.Values }
func hasPhrases(f *source.Field) bool { return 2*f.Phrases > f.Values }

// onlyField returns the name of the one field that passes a test, or nothing.
func onlyField(fields []*source.Field, passes func(*source.Field) bool) string {
	fields = slices.DeleteFunc(slices.Clone(fields), func(f *source.Field) bool { return !passes(f) })
	if len(fields) != 1 {
		return ""
	}
	return fields[0].Name
}

// namedLabel returns the field whose name says that it is the label, or nothing.
func namedLabel(records *source.Records) string {
	isLikely := func(f *source.Field) bool {
		return slices.Contains(likelyLabelNames, vocabulary.Key(f.Name)) && !hasPhrases(f)
	}
	return cmp.Or(firstField(records, labelNames...), onlyField(records.Fields, isLikely))
}

// looksLabelled is false for chats and instructions, which often have a category too.
func looksLabelled(records *source.Records, stated TextFields) bool {
	hasReplies := slices.ContainsFunc(namedForms(records), func(f TextFields) bool { return f.Form != PlainText })
	return namedLabel(records) != "" && (stated.Text != "" || !hasReplies)
}

func findLabelledText(records *source.Records, f TextFields) (TextFields, error) {
	f.Form = LabelledText
	if label := namedLabel(records); f.Label == "" && records.Field(label) != records.Field(f.Text) {
		f.Label = label
	}
	others := otherFields(records, f.Label)
	f.Text = cmp.Or(f.Text, firstField(records, "text"), onlyField(others, hasWords), onlyField(others, hasPhrases))
	if f.Text == "" {
		return f, fmt.Errorf("it is not clear which of its fields (%s) is the text; name one with data.text, "+
			"or join several into one field", listFields(records))
	}
	others = otherFields(records, f.Text)
	f.Label = cmp.Or(f.Label, onlyField(others, func(*source.Field) bool { return true }))
	switch {
	case f.Label == "" && len(others) == 0:
		return f, fmt.Errorf("it has no field for the label, only %s; "+
			"a classifier needs a text and a label in each row", listFields(records))
	case f.Label == "":
		return f, fmt.Errorf("it is not clear which of its fields (%s) is the label; name one with data.label", listFields(records))
	}
	return f, nil
}

// completePair finds the prompt or the completion, if the job states only the other.
func completePair(records *source.Records, f TextFields) (TextFields, error) {
	f.Form = Completions
	f.Completion = cmp.Or(f.Completion, firstField(records, completionNames...))
	if prompt := firstField(records, "prompt"); len(f.Prompt) == 0 && prompt != "" {
		f.Prompt = []string{prompt}
	}
	if !f.isValid() {
		return f, fmt.Errorf("data.prompt and data.completion go together; name both among its fields (%s)", listFields(records))
	}
	return f, nil
}

// namedForms returns each way to read a source whose fields have the usual names.
func namedForms(records *source.Records) (forms []TextFields) {
	for _, name := range messagesNames {
		if messages := firstField(records, name); messages != "" {
			forms = append(forms, TextFields{Form: Chats, Messages: messages})
		}
	}
	prompt, completion := firstField(records, "prompt"), firstField(records, completionNames...)
	if prompt != "" && completion != "" {
		forms = append(forms, TextFields{Form: Completions, Prompt: []string{prompt}, Completion: completion})
	}
	// Alpaca's and Dolly's names.
	instruction, output := firstField(records, "instruction"), firstField(records, "output", "response")
	if instruction != "" && output != "" {
		f := TextFields{Form: Completions, Prompt: []string{instruction}, Completion: output, Chat: true}
		if input := firstField(records, "input", "context"); input != "" {
			f.Prompt = append(f.Prompt, input)
		}
		forms = append(forms, f)
	}
	if text := firstField(records, "text"); text != "" {
		forms = append(forms, TextFields{Form: PlainText, Text: text})
	}
	return forms
}

func findCausalFields(records *source.Records) (TextFields, error) {
	forms := namedForms(records)
	text := onlyField(otherFields(records, namedLabel(records)), hasWords)
	hasLists := slices.ContainsFunc(records.Fields, func(f *source.Field) bool { return f.Lists > 0 })
	switch {
	case len(forms) == 1:
		return forms[0], nil
	case len(forms) > 1:
		return TextFields{}, fmt.Errorf("with the fields %s, its rows may be %v or %v; "+
			"put the keys of one in the job, or give them with --set",
			listFields(records), forms[0], forms[1])
	case records.Field("role") != nil && records.Field("content") != nil:
		return TextFields{}, errors.New(`each of its rows is one message; give each a whole chat, as in {"messages": [...]}`)
	case text != "" && !hasLists: // a prompt beside lists of messages is not the text
		return TextFields{Form: PlainText, Text: text}, nil
	}
	return TextFields{}, fmt.Errorf("it is not clear which of its fields (%s) to train on; "+
		"name them with data.text, with data.prompt and data.completion, or with data.messages", listFields(records))
}

// fieldsIn returns those of a source that the run was not fitted to: the training source's, or else those with the usual names.
// It guesses nothing from the values, since a wrong field would give scores that look right.
func (t *TextEncoding) fieldsIn(records *source.Records, r request, inform func(format string, args ...any)) (TextFields, error) {
	f := t.Fields
	if r.predicts {
		f.Label = ""
	}
	lack := f.checkPresent(records)
	if lack == nil {
		return f, nil
	}
	if r.usual.Header != nil && !*r.usual.Header && r.config.Table.Header == nil {
		lack = fmt.Errorf("%w; if it has no header, as the training file had none, add --set data.header=false", lack)
	}
	forms := namedForms(records)
	switch {
	case t.Task == Classification:
		f.Text = firstField(records, f.Text, "text")
		if header := r.config.Table.Header; header != nil && !*header && len(records.Fields) == 1 {
			f.Text = records.Fields[0].Name
		}
		if !r.predicts {
			f.Label = cmp.Or(firstField(records, f.Label), firstField(records, labelNames...))
		}
		if f.Text == "" || (f.Label == "" && !r.predicts) {
			return f, lack
		}
	case len(forms) != 1:
		return f, lack
	case forms[0].Form == Completions && f.Form == Completions:
		f.Prompt, f.Completion = forms[0].Prompt, forms[0].Completion
	default:
		f = forms[0]
		f.Chat = f.Chat && r.Tokens.Render != nil
	}
	if records.SampleBy == "" {
		inform("the rows are %v", f)
	}
	return f, f.checkPresent(records)
}
