package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// standardNames are the roles of special tokens, in the order in which transformers gives ids to those that have none.
var standardNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// settings is tokenizer_config.json, with what the other small files add to it.
type settings struct {
	Class              string             `json:"tokenizer_class"`
	AddBOS             bool               `json:"add_bos_token"`
	AddEOS             bool               `json:"add_eos_token"`
	AddPrefixSpace     *bool              `json:"add_prefix_space"`
	Lowercase          *bool              `json:"do_lower_case"`
	StripAccents       *bool              `json:"strip_accents"`
	ChineseChars       *bool              `json:"tokenize_chinese_chars"`
	Legacy             bool               `json:"legacy"`
	SplitSpecialTokens bool               `json:"split_special_tokens"`
	TruncationSide     string             `json:"truncation_side"`
	CleanUpSpaces      bool               `json:"clean_up_tokenization_spaces"`
	FixMistralRegex    bool               `json:"fix_mistral_regex"`
	ChatTemplates      chatTemplates      `json:"chat_template"`
	AddedTokens        map[int]addedToken `json:"added_tokens_decoder"`

	// named has the special tokens by role. A role that the files set to null is there, as nil.
	named map[string]*addedToken
	// otherNames are the roles beyond standardNames, in the files' order.
	otherNames []string
	// extra has the special tokens without a role.
	extra []*specialToken
	// modelType is from config.json.
	modelType string
}

// chatTemplates is a template, or a list of named ones.
type chatTemplates map[string]string

func (c *chatTemplates) UnmarshalJSON(data []byte) error {
	var single string
	if json.Unmarshal(data, &single) == nil {
		*c = chatTemplates{"default": single}
		return nil
	}
	if data[0] == '{' {
		return json.Unmarshal(data, (*map[string]string)(c))
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(data, &list)
	*c = chatTemplates{}
	for _, named := range list {
		(*c)[named.Name] = named.Template
	}
	return err
}

// A specialToken is written as its content, or as an object with flags.
type specialToken addedToken

func (s *specialToken) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		s.Special = true
		return json.Unmarshal(data, &s.Content)
	}
	return json.Unmarshal(data, (*addedToken)(s))
}

// readSettings reads every file but the vocabulary's. fromFile is the added tokens of tokenizer.json.
func readSettings(files fileSet, fromFile []addedToken) (*settings, error) {
	s := &settings{named: map[string]*addedToken{}}
	if err := files.decode(configFile, s); err != nil {
		return nil, err
	}
	if err := s.readSpecialTokens(files, configFile); err != nil {
		return nil, err
	}
	if s.AddedTokens == nil {
		if err := s.readOlderFiles(files, fromFile); err != nil {
			return nil, err
		}
	}
	if files.has(ChatTemplateFile) {
		s.ChatTemplates = chatTemplates{"default": files.text(ChatTemplateFile), "tool_use": files.text(ToolTemplateFile)}
	}
	if s.TruncationSide != "" && s.TruncationSide != "left" && s.TruncationSide != "right" {
		return nil, fmt.Errorf("%s: truncation_side is %.40q; make it left or right", configFile, s.TruncationSide)
	}
	if s.FixMistralRegex {
		return nil, fmt.Errorf("%s: fix_mistral_regex is not implemented; put the pattern in %s instead", configFile, tokenizerFile)
	}
	var model struct {
		Type  string `json:"model_type"`
		Class string `json:"tokenizer_class"`
	}
	err := files.decode(modelConfigFile, &model)
	s.modelType = model.Type
	s.Class = cmp.Or(s.Class, model.Class)
	return s, err
}

// readOlderFiles stands in for added_tokens_decoder.
func (s *settings) readOlderFiles(files fileSet, fromFile []addedToken) error {
	if err := s.readSpecialTokens(files, specialTokensFile); err != nil {
		return err
	}
	var ids map[string]int
	if err := files.decode(addedTokensFile, &ids); err != nil {
		return err
	}
	special := map[string]bool{}
	for _, token := range s.specialTokens() {
		special[token.Content] = true
	}
	s.AddedTokens = map[int]addedToken{}
	for _, content := range slices.Sorted(maps.Keys(ids)) {
		s.AddedTokens[ids[content]] = addedToken{Content: content, Special: special[content]}
	}
	for _, token := range fromFile {
		s.AddedTokens[int(token.ID)] = token
	}
	return nil
}

func (s *settings) readSpecialTokens(files fileSet, file string) error {
	var fields orderedFields
	if err := files.decode(file, &fields); err != nil {
		return err
	}
	var additional, extra []*specialToken
	for _, field := range fields {
		var err error
		switch {
		case field.name == "additional_special_tokens":
			err = json.Unmarshal(field.value, &additional)
		case field.name == "extra_special_tokens" && field.value[0] == '{':
			err = s.setAllNamed(field.value)
		case field.name == "extra_special_tokens":
			err = json.Unmarshal(field.value, &extra)
		case slices.Contains(standardNames, field.name), strings.HasSuffix(field.name, "_token") && isToken(field.value):
			err = s.setNamed(field, file == specialTokensFile)
		}
		if err != nil {
			return fmt.Errorf("%s: %.40q is neither a token nor a list of them", file, field.name)
		}
	}
	s.extra = append(s.extra, extra...)
	if len(s.extra) == 0 {
		s.extra = additional
	}
	return nil
}

func isToken(value json.RawMessage) bool { return value[0] == '"' || value[0] == '{' }

func (s *settings) setAllNamed(object json.RawMessage) error {
	var fields orderedFields
	err := json.Unmarshal(object, &fields)
	for _, field := range fields {
		err = cmp.Or(err, s.setNamed(field, false))
	}
	return err
}

func (s *settings) setNamed(field field, alwaysSpecial bool) error {
	var token *specialToken
	if err := json.Unmarshal(field.value, &token); err != nil {
		return err
	}
	if token != nil && alwaysSpecial {
		token.Special = true
	}
	if _, seen := s.named[field.name]; !seen && !slices.Contains(standardNames, field.name) {
		s.otherNames = append(s.otherNames, field.name)
	}
	s.named[field.name] = (*addedToken)(token)
	return nil
}

// setDefault gives a role a token unless the files mention the role.
func (s *settings) setDefault(name, content string) {
	if _, ok := s.named[name]; !ok {
		s.named[name] = &addedToken{Content: content, Special: true}
	}
}

// specialTokens returns those with a role, and then the others.
func (s *settings) specialTokens() []addedToken {
	var all []addedToken
	for _, name := range slices.Concat(standardNames, s.otherNames) {
		if token := s.named[name]; token != nil {
			all = append(all, *token)
		}
	}
	for _, token := range s.extra {
		if token != nil {
			all = append(all, addedToken(*token))
		}
	}
	return all
}

// orderedFields is a JSON object in the file's order, on which the ids of new special tokens depend.
type orderedFields []field

type field struct {
	name  string
	value json.RawMessage
}

func (o *orderedFields) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return errNotObject
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		f := field{name: fmt.Sprint(name)}
		if err := decoder.Decode(&f.value); err != nil {
			return err
		}
		*o = append(*o, f)
	}
	return nil
}
