package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/trainhost/trainhost/internal/safetext"
)

const (
	tokenizerFile     = "tokenizer.json"
	configFile        = "tokenizer_config.json"
	specialTokensFile = "special_tokens_map.json"
	addedTokensFile   = "added_tokens.json"
	modelConfigFile   = "config.json"
	wordListFile      = "vocab.txt"
	vocabularyFile    = "vocab.json"
	mergesFile        = "merges.txt"
)

// The files of chat templates, which take the place of those in tokenizer_config.json.
const (
	ChatTemplateFile = "chat_template.jinja"
	// ToolTemplateFile is in toolTemplateFolder in a model, and beside the others in what Read returns.
	ToolTemplateFile   = "tool_use.jinja"
	toolTemplateFolder = "additional_chat_templates/"
)

// Files lists the files of a model that Load may read.
var Files = []string{
	tokenizerFile, configFile, specialTokensFile, addedTokensFile, ChatTemplateFile, ToolTemplateFile, modelConfigFile,
	wordListFile, vocabularyFile, mergesFile,
}

// Read gathers the files for Load, and skips those that are needless.
// The error of read for a file that the model lacks must match fs.ErrNotExist.
func Read(read func(name string) ([]byte, error)) (map[string][]byte, error) {
	files := fileSet{}
	for _, name := range Files {
		if files.makeNeedless(name) {
			continue
		}
		path := name
		if name == ToolTemplateFile {
			path = toolTemplateFolder + name
		}
		data, err := read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		files[name] = data
	}
	return files, nil
}

func holdsVocabulary(name string) bool {
	return name == tokenizerFile || name == wordListFile || name == vocabularyFile || name == mergesFile
}

// A fileSet has files by name.
type fileSet map[string][]byte

// checkFiles returns the files that are needed, as UTF-8 without a byte-order mark.
func checkFiles(given map[string][]byte) (fileSet, error) {
	files := fileSet{}
	for _, name := range Files {
		data, ok := given[name]
		if !ok || files.makeNeedless(name) {
			continue
		}
		limit := maxSettingsSize
		if holdsVocabulary(name) {
			limit = maxFileSize
		}
		switch {
		case len(data) > limit:
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
		case !utf8.Valid(data):
			return nil, fmt.Errorf("%s is not valid UTF-8; download it again, or save it as UTF-8", name)
		case bytes.HasPrefix(data, []byte("version https://git-lfs")):
			return nil, fmt.Errorf("%s is a Git LFS pointer, not the file itself; run git lfs pull in its folder", name)
		}
		files[name] = bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	return files, nil
}

func (f fileSet) has(name string) bool {
	_, ok := f[name]
	return ok
}

// makeNeedless takes the files that come before name in Files.
func (f fileSet) makeNeedless(name string) bool {
	if name == ToolTemplateFile {
		return !f.has(ChatTemplateFile)
	}
	return holdsVocabulary(name) && f.has(tokenizerFile)
}

// text returns a file as Python reads it, with its line ends made \n.
func (f fileSet) text(name string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(f[name]))
}

var errNotObject = errors.New("it is not a JSON object")

// pythonWords matches strings, so as to pass over them, and the numbers that Python writes and JSON lacks.
var pythonWords = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// decode reads a JSON file into value, if the file is there.
func (f fileSet) decode(name string, value any) error {
	if !f.has(name) {
		return nil
	}
	data := f[name]
	if !holdsVocabulary(name) && !json.Valid(data) {
		data = pythonWords.ReplaceAllFunc(data, func(word []byte) []byte {
			if word[0] == '"' {
				return word
			}
			return []byte("null")
		})
	}
	err := json.Unmarshal(data, value)
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &syntax):
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		return fmt.Errorf("%s:%d: %s; download the file again, or correct its JSON", name, line, safetext.Line(err.Error()))
	case errors.As(err, &mismatch) && mismatch.Field != "":
		key := strings.TrimPrefix(mismatch.Field, "stages.") // the path includes embedded structs
		return fmt.Errorf("%s: %.80q cannot be the JSON %.40s; correct it", name, key, mismatch.Value)
	case errors.As(err, &mismatch):
		return fmt.Errorf("%s has a JSON %.40s where none belongs; download it again, or correct it", name, mismatch.Value)
	}
	return fmt.Errorf("%s: %w", name, err)
}
