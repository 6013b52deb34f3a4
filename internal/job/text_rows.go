package job

// TextRows says which fields of a source a pretrained model reads, and how. What is zero is worked out from the source.
type TextRows struct {
	Text, Completion, Messages string
	// Prompt lists the fields that are joined into one.
	Prompt []string
	// Chat says whether prompts and completions go through the model's chat template.
	Chat *bool
	// SampleBy says what a row of a text file is.
	SampleBy string
	// MaxLength is the most tokens in a row.
	MaxLength int
	// MaxLengthPos is where the job states that.
	MaxLengthPos Position
}

// The values of data.sample_by.
const (
	ByDocument  = "document"
	ByParagraph = "paragraph"
	ByLine      = "line"
)

// MostTokens is the largest data.max_length.
const MostTokens = 1 << 20

func readTextRows(n *node, options Options) (TextRows, error) {
	t := TextRows{
		Text:       valueOf[string](options, "text"),
		Prompt:     valueOf[[]string](options, "prompt"),
		Completion: valueOf[string](options, "completion"),
		Messages:   valueOf[string](options, "messages"),
		SampleBy:   valueOf[string](options, "sample_by"),
		MaxLength:  int(valueOf[int64](options, "max_length")),
	}
	if t.MaxLength > 0 {
		t.MaxLengthPos = n.get("max_length").pos
	}
	if chat, given := options["chat"].(bool); given {
		t.Chat = &chat
	}
	hasPair := len(t.Prompt) > 0 || t.Completion != ""
	const oneForm = "data: rows are a text, or a prompt and a completion, or messages; keep the keys of one of these"
	switch {
	case t.Text != "" && (hasPair || t.Messages != ""):
		return t, n.get("text").pos.Errorf(oneForm)
	case t.Messages != "" && hasPair:
		return t, n.get("messages").pos.Errorf(oneForm)
	}
	return t, nil
}

// Keys returns those of data that are stated.
func (t TextRows) Keys() (keys []string) {
	for _, f := range t.addTo(nil) {
		keys = append(keys, f.key)
	}
	return keys
}

func (t TextRows) addTo(f fields) fields {
	f = f.addIfSet("text", t.Text)
	f = addList(f, "prompt", t.Prompt)
	f = f.addIfSet("completion", t.Completion).addIfSet("messages", t.Messages)
	if t.Chat != nil {
		f = f.add("chat", *t.Chat)
	}
	return f.addIfSet("sample_by", t.SampleBy).addIfSet("max_length", t.MaxLength)
}
