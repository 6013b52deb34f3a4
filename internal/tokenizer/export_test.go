package tokenizer

import "encoding/json"

const Llama3Pattern = llama3Pattern

// RunSteps returns the words that the normalizer and pre-tokenizer of a tokenizer.json make of a text.
func RunSteps(file []byte, text string) ([]string, error) {
	l := loader{Tokenizer: &Tokenizer{vocabulary: &vocabulary{}, settings: &settings{}}}
	if err := json.Unmarshal(file, &l.stages); err != nil {
		return nil, err
	}
	if err := l.buildStages(); err != nil {
		return nil, err
	}
	var words []string
	e := l.newEncoder()
	e.stage[len(l.splitters)] = func(word piece) {
		if l.byteLevel {
			word.text = spellBytes(word.text)
		}
		words = append(words, word.text)
	}
	e.begin(len(text))
	e.stage[0](e.normalize(newPiece(text, false)))
	return words, e.err
}
