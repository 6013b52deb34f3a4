package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/trainhost/trainhost/internal/tokenizer/chars"
)

// A vocabulary is the model's tokens, without the added ones.
type vocabulary struct {
	ids    map[string]int32
	tokens []string // by id, with "" in the gaps
}

func (v *vocabulary) set(token string, id int) error {
	if id >= maxTokens || len(v.ids) >= maxTokens {
		return fmt.Errorf("the token %.40q is past the limit of %d tokens", token, maxTokens)
	}
	if old, repeated := v.ids[token]; repeated {
		v.tokens[old] = ""
	}
	if id >= len(v.tokens) {
		v.tokens = append(v.tokens, make([]string, id+1-len(v.tokens))...)
	}
	if v.tokens[id] != "" {
		return fmt.Errorf("the tokens %.40q and %.40q both have the id %d", v.tokens[id], token, id)
	}
	v.ids[token] = int32(id)
	v.tokens[id] = token
	return nil
}

func (v *vocabulary) has(tokens ...string) bool {
	for _, token := range tokens {
		if _, ok := v.ids[token]; !ok {
			return false
		}
	}
	return true
}

// parseVocabularyLines reads vocab.txt, where a token's id is the number of its line.
func parseVocabularyLines(text string) (*vocabulary, error) {
	v := &vocabulary{ids: map[string]int32{}}
	id := 0
	for line := range strings.Lines(text) {
		if err := v.set(strings.TrimRightFunc(line, chars.Space().Has), id); err != nil {
			return nil, err
		}
		id++
	}
	return v, nil
}

// parseVocabulary reads a JSON object from tokens to ids.
func parseVocabulary(text validJSON) (*vocabulary, error) {
	if !text.skip('{') {
		return nil, errors.New("the vocabulary is not a JSON object from tokens to ids")
	}
	v := &vocabulary{ids: map[string]int32{}}
	for !text.skip('}') {
		token, _ := text.string()
		text.skip(':')
		id, ok := text.wholeNumber()
		if !ok {
			return nil, fmt.Errorf("the id of the token %.40q is not a whole number from 0 to %d", token, maxTokens-1)
		}
		if err := v.set(token, id); err != nil {
			return nil, err
		}
		text.skip(',')
	}
	return v, nil
}

// A mergeList calls add for each merge, in order of rank.
type mergeList func(add func(left, right string) error) error

func mergesFromLines(text string) mergeList {
	return func(add func(left, right string) error) error {
		for line := range strings.Lines(text) {
			line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
			if line == "" {
				continue
			}
			if err := addMergeLine(line, add); err != nil {
				return err
			}
		}
		return nil
	}
}

func addMergeLine(line string, add func(left, right string) error) error {
	if strings.HasPrefix(line, "#version") {
		return nil
	}
	left, right, ok := strings.Cut(line, " ")
	if !ok || strings.Contains(right, " ") {
		return fmt.Errorf("the merge %.80q is not two tokens with a space between them", line)
	}
	return add(left, right)
}

// mergesFromJSON reads a list whose items are "left right" or ["left", "right"].
func mergesFromJSON(list validJSON) mergeList {
	return func(add func(left, right string) error) error {
		text := list
		if !text.skip('[') {
			return errors.New("the BPE model has no list of merges")
		}
		for !text.skip(']') {
			if err := addMergeItem(&text, add); err != nil {
				return err
			}
			text.skip(',')
		}
		return nil
	}
}

func addMergeItem(text *validJSON, add func(left, right string) error) error {
	if line, ok := text.string(); ok {
		return addMergeLine(line, add)
	}
	if text.skip('[') {
		left, hasLeft := text.string()
		text.skip(',')
		right, hasRight := text.string()
		if hasLeft && hasRight && text.skip(']') {
			return add(left, right)
		}
	}
	return errors.New("a merge is not a pair of tokens")
}

// validJSON is the unread rest of a value whose syntax encoding/json has checked. The vocabulary and the merges are
// nearly all of a tokenizer's bytes, and reading them here makes no copy of each token.
type validJSON string

func (j *validJSON) UnmarshalJSON(data []byte) error {
	*j = validJSON(data)
	return nil
}

// skip passes over white space, and then over the symbol if that comes next.
func (j *validJSON) skip(symbol byte) bool {
	j.skipSpace()
	if *j == "" || (*j)[0] != symbol {
		return false
	}
	*j = (*j)[1:]
	return true
}

func (j *validJSON) skipSpace() {
	text := *j
	for text != "" && text[0] <= ' ' {
		text = text[1:]
	}
	*j = text
}

func (j *validJSON) string() (string, bool) {
	j.skipSpace()
	text := string(*j)
	if !strings.HasPrefix(text, `"`) {
		return "", false
	}
	end, escaped := 1, false
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			escaped = true
			end++
		}
	}
	*j = (*j)[end+1:]
	if !escaped {
		return text[1:end], true
	}
	var value string
	err := json.Unmarshal([]byte(text[:end+1]), &value)
	return value, err == nil
}

func (j *validJSON) wholeNumber() (int, bool) {
	j.skipSpace()
	end := strings.IndexAny(string(*j), ",} \t\r\n")
	number, err := strconv.ParseUint(string((*j)[:end]), 10, 31)
	*j = (*j)[end:]
	return int(number), err == nil
}
