// Package basemodel opens the published model that a job names under `pretrained`: its configuration, its tokenizer and its weights.
//
// It knows the conventions of transformers' folders, and no architecture. tokens.go tells package data how text becomes
// tokens, templates.go renders chats, and weights.go finds each variable's tensor.
package basemodel

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tokenizer"
)

// GenerationFile says how tokens are sampled, and at which a generated text ends.
const GenerationFile = "generation_config.json"

// mostSettingsBytes bounds a JSON file that is decoded whole, which can take a hundred times its size. Real ones have up to 2 MiB.
const mostSettingsBytes = 16 << 20

// FileNames lists all that Model.Files can hold.
var FileNames = slices.Compact(slices.Sorted(slices.Values(append([]string{hub.ConfigFile, GenerationFile}, tokenizer.Files...))))

// Model is a published model. It contacts its source only for what it lacks.
type Model struct {
	// Files holds everything but the weights. A run keeps a copy.
	Files     map[string][]byte
	Tokenizer *tokenizer.Tokenizer
	// SkipsDigest saves reading all the weights for their digest, where no run is to record it.
	SkipsDigest bool

	spec    *job.Pretrained
	options hub.Options
	// config is config.json with the job's changes.
	config    map[string]any
	templates chatTemplates
	// These are nil until they are needed.
	repository *hub.Repository
	weights    *safetensors.Set
}

// TokenizerError is a failure of Open that comes after it has configured the job.
type TokenizerError struct{ error }

func (e TokenizerError) Unwrap() error { return e.error }

// Open takes the files that a run has kept, or with nil fetches them and pins the revision in spec. It configures spec.
func Open(ctx context.Context, spec *job.Pretrained, kept map[string][]byte, options hub.Options) (*Model, error) {
	m := &Model{Files: kept, spec: spec, options: options}
	if err := m.load(ctx); err != nil {
		if kept != nil {
			err = fmt.Errorf("in the copies that the run keeps in %s: %w", files.RunModelFiles, err)
		}
		return nil, m.blame(ctx, err)
	}
	return m, nil
}

// blame makes an error one of the job's.
func (m *Model) blame(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return m.spec.Pos.Errorf("pretrained: %w", err)
}

func (m *Model) load(ctx context.Context) (err error) {
	if m.Files == nil {
		if err := m.fetchFiles(ctx); err != nil {
			return err
		}
	}
	config, err := m.Decode(hub.ConfigFile)
	if err != nil {
		return err
	}
	m.spec.Configure(m.nameOf(hub.ConfigFile), config)
	m.config = m.spec.Config()
	if err := m.checkConfig(); err != nil {
		return err
	}
	m.Tokenizer, err = tokenizer.Load(m.Files)
	if err != nil {
		return TokenizerError{fmt.Errorf("%s: %w", m.spec.From, err)}
	}
	m.templates.readFrom(m.Tokenizer)
	return nil
}

func (m *Model) openRepository(ctx context.Context) error {
	if m.repository != nil {
		return nil
	}
	source, err := hub.ParseSource(m.spec.From)
	if err != nil {
		return err
	}
	m.repository, err = hub.Open(ctx, source, m.options)
	return err
}

func (m *Model) fetchFiles(ctx context.Context) error {
	if err := m.openRepository(ctx); err != nil {
		return err
	}
	read := func(name string) ([]byte, error) { return m.repository.ReadFile(ctx, name) }
	config, err := read(hub.ConfigFile)
	if err != nil {
		return err
	}
	m.Files, err = tokenizer.Read(read)
	if err != nil {
		return err
	}
	m.Files[hub.ConfigFile] = config
	switch generation, err := read(GenerationFile); {
	case err == nil:
		m.Files[GenerationFile] = generation
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if m.spec.IsOnHub() {
		m.spec.From = m.repository.Pinned().String()
	}
	return nil
}

func (m *Model) nameOf(file string) string { return fmt.Sprintf("the %s of %s", file, m.spec.From) }

// Decode reads one of Files as a JSON object, whose numbers keep their spelling.
func (m *Model) Decode(file string) (map[string]any, error) {
	if m.Files[file] == nil {
		return nil, fmt.Errorf("%s is missing", m.nameOf(file))
	}
	if len(m.Files[file]) > mostSettingsBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB; check that this is the model that you meant",
			m.nameOf(file), mostSettingsBytes>>20)
	}
	text := bytes.TrimPrefix(m.Files[file], []byte("\uFEFF"))
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var object map[string]any
	err := decoder.Decode(&object)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")), err)
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short")
	} else if err == nil && len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		err = errors.New("more text follows its last brace")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a JSON object: %w; correct it, or download it again", m.nameOf(file), err)
	}
	return object, nil
}

// checkConfig refuses the settings that change any architecture's mathematics. The others are for each to declare.
func (m *Model) checkConfig() error {
	if m.config["quantization_config"] != nil {
		return fmt.Errorf("%s has a quantization_config, and quantized weights are not implemented; use the model that it was made from",
			m.nameOf(hub.ConfigFile))
	}
	for _, key := range []string{"pruned_heads", "per_layer_config"} {
		if byLayer, _ := m.config[key].(map[string]any); len(byLayer) > 0 {
			return fmt.Errorf("%s has the setting %s, which is not implemented", m.nameOf(hub.ConfigFile), key)
		}
	}
	return nil
}

// Close releases the weights' files, and the chat templates. No variable may use the weights afterwards. A nil Model has nothing to close.
func (m *Model) Close() {
	if m == nil {
		return
	}
	if m.weights != nil {
		_ = m.weights.Close()
	}
	m.templates.close()
}
