package export

// The JSON files beside the weights.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

const (
	tokenizerConfigFile = "tokenizer_config.json"
	specialTokensFile   = "special_tokens_map.json"
	padKey              = "pad_token_id"
)

// tokenizerFiles lists what a tokenizer may consist of.
var tokenizerFiles = slices.DeleteFunc(slices.Clone(tokenizer.Files), func(name string) bool { return name == hub.ConfigFile })

type object = map[string]any

func (f *folder) addJSON(name string, value object) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		f.err = cmp.Or(f.err, fmt.Errorf("%s: %w", name, err))
	}
	f.add(name, text.Bytes())
}

// addChanged adds one of the base model's JSON files, which may be absent, with some keys set. A nil value removes its key.
func (f *folder) addChanged(m *Model, name string, changes object) {
	value := object{}
	if m.Base.Files[name] != nil {
		stored, err := m.Base.Decode(name)
		f.err = cmp.Or(f.err, err)
		maps.Copy(value, stored)
	}
	for key, change := range changes {
		value[key] = change
		if change == nil {
			delete(value, key)
		}
	}
	f.addJSON(name, value)
}

// newFolder starts with the tokenizer. changes are for its configuration.
func (m *Model) newFolder(changes object) *folder {
	f := &folder{contents: files.Contents{}}
	for _, name := range tokenizerFiles {
		if content := m.Base.Files[name]; content != nil {
			f.add(name, bytes.TrimPrefix(content, []byte("\uFEFF"))) // which Python's readers refuse
		}
	}
	words := m.Base.Tokenizer
	if m.Base.Files[tokenizer.ToolTemplateFile] != nil {
		// As a file it would need a folder of its own. transformers also reads a list, if there is no file of a template.
		delete(f.contents, tokenizer.ChatTemplateFile)
		delete(f.contents, tokenizer.ToolTemplateFile)
		usual, _ := words.ChatTemplate()
		changes["chat_template"] = []object{{"name": "default", "template": usual}, {"name": "tool_use", "template": words.ToolTemplate()}}
	}
	own, hasOwn := words.Pad()
	if pad, isNeeded := m.padding(); isNeeded && words.IsSpecial(pad) && (!hasOwn || own != pad) {
		changes["pad_token"] = words.Token(pad)
		if m.Base.Files[specialTokensFile] != nil {
			f.addChanged(m, specialTokensFile, object{"pad_token": words.Token(pad)})
		}
	}
	if len(changes) > 0 {
		f.addChanged(m, tokenizerConfigFile, changes)
	}
	return f
}

// padding returns the id by which transformers finds the end of a text, if the model is a language model made a classifier.
// It passes over that id, so this must be none that the tokenizer ends a text with.
func (m *Model) padding() (id int32, isNeeded bool) {
	if m.Spec.Task != abi.TaskClassification || !slices.Contains(m.Architecture.Tasks, abi.TaskCausalLM) {
		return 0, false
	}
	if stated, ok := m.Spec.Config()[padKey].(int64); ok && stated >= 0 && stated <= math.MaxInt32 {
		return int32(stated), true
	}
	words := m.Base.Tokenizer
	var candidates []int32
	for _, named := range []func() (int32, bool){words.Pad, words.EOS} {
		if id, ok := named(); ok {
			candidates = append(candidates, id)
		}
	}
	for id := range int32(words.Size()) {
		if words.IsSpecial(id) {
			candidates = append(candidates, id)
		}
	}
	_, ending := words.Wrap()
	for _, id := range candidates {
		if !slices.Contains(ending, id) && (m.Vocabulary == 0 || int(id) < m.Vocabulary) {
			return id, true
		}
	}
	return 0, false
}

// AddsPadding reports whether the exported configuration has a padding token that the source's lacks.
func (m *Model) AddsPadding() bool {
	pad, isNeeded := m.padding()
	return isNeeded && m.Spec.Config()[padKey] != any(int64(pad))
}

// config returns config.json as the run has it.
func (m *Model) config() object {
	config := m.Spec.Config()
	// These are about the source's files, or may contradict the classes.
	for _, key := range []string{"_name_or_path", "transformers_weights", "_num_labels", "problem_type"} {
		delete(config, key)
	}
	config["architectures"] = []string{m.Architecture.ClassNames[m.Spec.Task]}
	config["dtype"] = m.DType.String()
	config["torch_dtype"] = m.DType.String() // its name before transformers 4.56
	if m.Spec.Task == abi.TaskClassification {
		names, numbers := object{}, object{}
		for class, name := range m.Classes {
			names[strconv.Itoa(class)] = name
			numbers[name] = class
		}
		config["id2label"] = names
		config["label2id"] = numbers
		config[abi.OptionNumLabels] = len(m.Classes)
		config["problem_type"] = "single_label_classification"
	}
	if pad, isNeeded := m.padding(); isNeeded {
		config[padKey] = pad
	}
	stored, _ := m.Base.Decode(hub.ConfigFile) // opening the model has read it
	spellFloats(config, stored, m.Architecture.Options)
	return config
}

// spellFloats writes 1.0 and not 1 for each number that is a float to the source or the architecture, since transformers checks types.
func spellFloats(config, stored object, options []abi.Option) {
	for key, value := range config {
		var option abi.Option
		if at := slices.IndexFunc(options, func(o abi.Option) bool { return o.Name == key }); at >= 0 {
			option = options[at]
		}
		switch value := value.(type) {
		case object:
			within, _ := stored[key].(object)
			spellFloats(value, within, option.Fields)
		case float64:
			if value == math.Trunc(value) && option.Type != abi.TypeInt && !math.IsInf(value, 0) {
				config[key] = json.Number(strconv.FormatFloat(value, 'f', 1, 64))
			}
		case int64:
			was, isNumber := stored[key].(json.Number)
			_, notWhole := was.Int64()
			if option.Type == abi.TypeFloat || (isNumber && notWhole != nil && option.Type != abi.TypeInt) {
				config[key] = json.Number(fmt.Sprintf("%d.0", value))
			}
		}
	}
}
