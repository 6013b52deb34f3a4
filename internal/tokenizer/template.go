package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A template lays out one text or a pair, with special tokens around them.
type template []templatePart

type templatePart struct {
	// text is firstText or secondText, or 0 for the special token id.
	text   int
	id     int32
	typeID int32
}

const (
	firstText = 1 + iota
	secondText
)

func (t template) specialCount() int { return t.count(0) }

func (t template) count(text int) int {
	count := 0
	for _, part := range t {
		if part.text == text {
			count++
		}
	}
	return count
}

func (t template) apply(first, second []int32) Encoding {
	size := len(first) + len(second) + t.specialCount()
	e := Encoding{IDs: make([]int32, 0, size), TypeIDs: make([]int32, 0, size)}
	for _, part := range t {
		switch part.text {
		case firstText:
			e.IDs = append(e.IDs, first...)
		case secondText:
			e.IDs = append(e.IDs, second...)
		default:
			e.IDs = append(e.IDs, part.id)
		}
		for len(e.TypeIDs) < len(e.IDs) {
			e.TypeIDs = append(e.TypeIDs, part.typeID)
		}
	}
	return e
}

// wrappedTemplates puts the same tokens around each text.
func wrappedTemplates(before, after template) (single, pair template) {
	single = slices.Concat(before, template{{text: firstText}}, after)
	second := slices.Concat(before, template{{text: secondText}}, after)
	for i := range second {
		second[i].typeID = 1
	}
	return single, slices.Concat(single, second)
}

func bertTemplates(cls, sep int32) (single, pair template) {
	single = template{{id: cls}, {text: firstText}, {id: sep}}
	return single, slices.Concat(single, template{{text: secondText, typeID: 1}, {id: sep, typeID: 1}})
}

func robertaTemplates(cls, sep int32) (single, pair template) {
	single = template{{id: cls}, {text: firstText}, {id: sep}}
	return single, slices.Concat(single, template{{id: sep}, {text: secondText}, {id: sep}})
}

// A namedID is a token and its id, as a list of two.
type namedID struct{ id *int32 }

func (n *namedID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{new(string), &n.id})
}

type templateItem struct {
	Special  *templateReference `json:"SpecialToken"`
	Sequence *templateReference `json:"Sequence"`
}

type templateReference struct {
	Name   string `json:"id"`
	TypeID int32  `json:"type_id"`
}

// newTemplates reads a post-processor. ByteLevel only trims offsets, so it changes no id.
func newTemplates(processors steps) (single, pair template, err error) {
	processors = slices.DeleteFunc(slices.Clone(processors), func(s step) bool { return s.Type == "ByteLevel" })
	if len(processors) == 0 {
		single, pair = wrappedTemplates(nil, nil)
		return single, pair, nil
	}
	if len(processors) > 1 {
		return nil, nil, notImplemented("a Sequence of several post-processors that add tokens")
	}
	s := processors[0]
	if s.Type == "TemplateProcessing" {
		single, err = s.template(s.Single, 0)
		if err == nil {
			pair, err = s.template(s.Pair, 1)
		}
		return single, pair, err
	}
	layout := map[string]func(cls, sep int32) (template, template){
		"BertProcessing": bertTemplates, "RobertaProcessing": robertaTemplates,
	}[s.Type]
	if layout == nil {
		return nil, nil, notImplemented("the post-processor %.40q", s.Type)
	}
	if s.CLS.id == nil || s.SEP.id == nil {
		return nil, nil, fmt.Errorf("%s lacks its cls or sep token", s.Type)
	}
	single, pair = layout(*s.CLS.id, *s.SEP.id)
	return single, pair, nil
}

// template reads a layout that has the first text once, and the second one seconds times.
func (s step) template(items []templateItem, seconds int) (template, error) {
	var t template
	for _, item := range items {
		switch {
		case item.Special != nil:
			special, ok := s.SpecialTokens[item.Special.Name]
			if !ok {
				return nil, fmt.Errorf("the post-processor's template has %.40q, which its special_tokens lack", item.Special.Name)
			}
			for _, id := range special.IDs {
				t = append(t, templatePart{id: id, typeID: item.Special.TypeID})
			}
		case item.Sequence != nil && item.Sequence.Name == "A":
			t = append(t, templatePart{text: firstText, typeID: item.Sequence.TypeID})
		case item.Sequence != nil && item.Sequence.Name == "B":
			t = append(t, templatePart{text: secondText, typeID: item.Sequence.TypeID})
		default:
			return nil, errors.New("the post-processor's template has a part that is neither a special token nor the text A or B")
		}
		if len(t) > maxTemplate {
			return nil, fmt.Errorf("the post-processor's template has more than the limit of %d tokens", maxTemplate)
		}
	}
	if t.count(firstText) != 1 || t.count(secondText) != seconds {
		return nil, notImplemented("a post-processor whose template leaves out or repeats a text")
	}
	return t, nil
}
