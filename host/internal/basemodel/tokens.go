package basemodel

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/sampling"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// mostLabels bounds the classes that a config.json can claim.
const mostLabels = 1 << 20

// Tokens says how text becomes this model's input. options are those of its bound architecture.
func (m *Model) Tokens(ctx context.Context, architecture plugin.Component, options job.Options) (*data.Tokens, error) {
	tokens := &data.Tokens{Task: m.spec.Task, Tokenizer: m.Tokenizer, MaxPositions: architecture.MaxPositions(options)}
	if size, ok := options["vocab_size"].(int64); ok {
		tokens.Vocabulary = int(size)
	}
	if m.templates.usual.source != "" {
		tokens.Render = m.templates.render
	}
	var err error
	tokens.Stops, err = m.stops()
	if err == nil && m.spec.Task == abi.TaskClassification {
		tokens.Labels, err = m.labels(architecture.ClassNames[abi.TaskClassification])
	}
	if err != nil {
		return nil, m.blame(ctx, err)
	}
	return tokens, nil
}

// Sampling returns how the model's publisher wants its text to be generated.
func (m *Model) Sampling() (sampling.Published, error) {
	if m.Files[GenerationFile] == nil {
		return sampling.ReadPublished(nil)
	}
	settings, err := m.Decode(GenerationFile)
	if err != nil {
		return sampling.Published{}, m.spec.Pos.Errorf("%w", err)
	}
	published, err := sampling.ReadPublished(settings)
	if err != nil {
		return sampling.Published{}, m.spec.Pos.Errorf("%s: %w; correct the file", m.nameOf(GenerationFile), err)
	}
	return published, nil
}

// stops returns the ids that end a generated text: the tokenizer's, and those of generation_config.json or else config.json.
func (m *Model) stops() ([]int32, error) {
	const key = "eos_token_id"
	file, listed := hub.ConfigFile, m.config[key]
	if m.Files[GenerationFile] != nil {
		generation, err := m.Decode(GenerationFile)
		if err != nil {
			return nil, err
		}
		if generation[key] != nil {
			file, listed = GenerationFile, generation[key]
		}
	}
	items, isList := listed.([]any)
	if !isList && listed != nil {
		items = []any{listed}
	}
	var stops []int32
	for _, item := range items {
		id, err := strconv.ParseFloat(fmt.Sprint(item), 64)
		if err != nil || id != math.Trunc(id) || id < 0 || id > math.MaxInt32 {
			return nil, fmt.Errorf("%s: %s holds %.40q, which is no token's id", m.nameOf(file), key, fmt.Sprint(item))
		}
		stops = append(stops, int32(id))
	}
	if id, ok := m.Tokenizer.EOS(); ok && !slices.Contains(stops, id) {
		stops = append(stops, id)
	}
	return stops, nil
}

// labels returns the classes of the checkpoint's head, or nil if it was not saved as a classifier.
func (m *Model) labels(className string) ([]string, error) {
	classes, _ := m.config["architectures"].([]any)
	if !slices.Contains(classes, any(className)) {
		return nil, nil
	}
	names, _ := m.config["id2label"].(map[string]any)
	count := int64(len(names))
	if count == 0 {
		count = 2 // transformers writes neither key for that
		if stated, ok := m.config[abi.OptionNumLabels].(int64); ok {
			count = stated
		}
	}
	if count < 1 || count > mostLabels {
		return nil, fmt.Errorf("%s has %d labels; the limit is %d", m.nameOf(hub.ConfigFile), count, mostLabels)
	}
	labels := make([]string, count)
	for class := range labels {
		name, ok := names[strconv.Itoa(class)]
		switch {
		case ok:
			labels[class] = fmt.Sprint(name)
		case len(names) == 0:
			labels[class] = fmt.Sprint("LABEL_", class)
		default:
			return nil, fmt.Errorf("%s: id2label has %d entries, but none for %d", m.nameOf(hub.ConfigFile), count, class)
		}
	}
	return labels, nil
}
