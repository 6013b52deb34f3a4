package tokenizer

import (
	"strings"
)

// A Decoder turns ids into text as they come. It skips special tokens and ids that no token has, and holds back
// whatever later ids could still change, such as half a character. It is not safe for concurrent use.
type Decoder struct {
	tokenizer *Tokenizer
	stages    []decodeStage
	// inputs[i] gives a token to stage i, and the last one writes it to text.
	inputs []func(string)
	text   strings.Builder
}

// NewDecoder returns a decoder for what follows the prompt. Its text is what Decode of all the ids adds to Decode of the prompt.
func (t *Tokenizer) NewDecoder(prompt ...int32) *Decoder {
	d := &Decoder{tokenizer: t}
	for i, newStage := range t.decoders {
		stage := newStage()
		d.stages = append(d.stages, stage)
		d.inputs = append(d.inputs, func(token string) { stage.add(token, d.inputs[i+1]) })
	}
	d.inputs = append(d.inputs, func(text string) { d.text.WriteString(text) })
	for _, id := range prompt {
		d.Add(id)
	}
	d.flush(false)
	return d
}

// Add returns the text that is certain once the id has come. It is valid UTF-8, and may be empty.
func (d *Decoder) Add(id int32) string {
	token := d.tokenizer.Token(id)
	if added, ok := d.tokenizer.added.byID[id]; ok {
		token = added.spelling
	}
	if token != "" && !d.tokenizer.IsSpecial(id) {
		d.inputs[0](token)
	}
	return d.take()
}

// Flush returns the rest of the text, after the last id.
func (d *Decoder) Flush() string { return d.flush(true) }

func (d *Decoder) flush(final bool) string {
	for i, stage := range d.stages {
		if stage.flush != nil {
			stage.flush(final, d.inputs[i+1])
		}
	}
	return d.take()
}

func (d *Decoder) take() string {
	text := d.text.String()
	d.text.Reset()
	return text
}

// Decode returns the text of the ids, without special tokens.
func (t *Tokenizer) Decode(ids []int32) string {
	d := t.NewDecoder()
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(d.Add(id))
	}
	text.WriteString(d.Flush())
	return text.String()
}
