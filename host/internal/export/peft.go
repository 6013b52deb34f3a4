package export

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/strategies"
)

const (
	// FormatPEFT names the folder with an adapter.
	FormatPEFT = "peft"
	// BaseConfigFile is config.json as the run has it. Under that name, transformers would take the adapter for a whole model.
	BaseConfigFile    = "base_config.json"
	adapterConfigFile = "adapter_config.json"
	// adapterPrefix is where PEFT's wrappers put the base model.
	adapterPrefix = "base_model.model."
)

// PEFTKind is what WritePEFT writes.
var PEFTKind = files.FolderKind{
	Name: "an adapter that was exported with --format peft", Main: safetensors.AdapterFile,
	Others: slices.Concat([]string{adapterConfigFile, BaseConfigFile}, tokenizerFiles), Matches: writtenAs(FormatPEFT),
}

var taskTypes = map[string]string{abi.TaskCausalLM: "CAUSAL_LM", abi.TaskClassification: "SEQ_CLS"}

// WritePEFT writes the adapters, and a classifier's head. The model must have Lora.
func (m *Model) WritePEFT(ctx context.Context, path string) error {
	changes := object{}
	if class := m.Base.Tokenizer.ImpliedClass(); class != "" {
		changes["tokenizer_class"] = class
	}
	f := m.newFolder(changes)
	f.addJSON(adapterConfigFile, m.adapterConfig())
	config := m.config()
	// These say how to load the base model's own weights, which this export has not narrowed.
	config["dtype"] = "float32"
	config["torch_dtype"] = "float32"
	f.addJSON(BaseConfigFile, config)
	stored := slices.DeleteFunc(slices.Clone(m.Variables), func(v *strategies.Variable) bool { return !isFactor(v) && !isHead(v) })
	f.contents[PEFTKind.Main] = m.weightsFile(ctx, FormatPEFT, adapterPrefix, stored)
	return f.write(path, PEFTKind)
}

func isHead(v *strategies.Variable) bool { return slices.Contains(v.Collections, abi.HeadCollection) }

func (m *Model) adapterConfig() object {
	isTransposed := false
	for _, adapter := range m.Lora.Adapters {
		isTransposed = isTransposed || adapter.InputAxis == 0
	}
	config := object{
		"peft_type": "LORA", "task_type": taskTypes[m.Spec.Task], "inference_mode": true,
		"r": m.Lora.Rank, "lora_alpha": m.Lora.Alpha, "lora_dropout": m.Lora.Dropout, "bias": "none",
		"fan_in_fan_out": isTransposed, "target_modules": m.targetModules(), "modules_to_save": m.headModules(),
	}
	name, revision := m.BaseName()
	config["base_model_name_or_path"] = name
	if revision != "" {
		config["revision"] = revision
	}
	return config
}

// BaseName returns what an adapter calls its base model. Adapters get published, so of a folder's path it tells only
// the part below the current directory, or else the last name. The "./" keeps that from meaning a model on the hub.
func (m *Model) BaseName() (name, revision string) {
	if source, err := hub.ParseSource(m.Spec.From); err == nil && !source.IsFolder() {
		return source.Name, source.Revision
	}
	folder, _ := filepath.Abs(m.Spec.From)
	current, _ := os.Getwd()
	relative, err := filepath.Rel(current, folder)
	if err != nil || !filepath.IsLocal(relative) || current == filepath.Dir(current) {
		relative = filepath.Base(folder)
	}
	return "./" + filepath.ToSlash(relative), ""
}

// modules returns the name of each variable and of every module above it, with whether holds is true of all the variables there.
func (m *Model) modules(holds func(*strategies.Variable) bool) map[string]bool {
	modules := map[string]bool{}
	for _, v := range m.Weights() {
		for _, name := range ancestry(v.Name) {
			soFar, isKnown := modules[name]
			modules[name] = holds(v) && (soFar || !isKnown)
		}
	}
	return modules
}

// ancestry returns a, a.b and a.b.c for a.b.c.
func ancestry(name string) []string {
	var names []string
	for end, letter := range name {
		if letter == '.' {
			names = append(names, name[:end])
		}
	}
	return append(names, name)
}

// headModules returns the outermost modules that hold only the head. PEFT adds such names by itself, and they must not nest.
func (m *Model) headModules() []string {
	isAllHead := m.modules(isHead)
	var names []string
	for _, v := range m.Weights() {
		if isHead(v) {
			above := ancestry(v.Name)
			names = append(names, above[slices.IndexFunc(above, func(name string) bool { return isAllHead[name] })])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// targetModules returns the shortest endings that match the adapted modules and no other, since servers expect names such as q_proj.
func (m *Model) targetModules() []string {
	isAdapted := map[string]bool{}
	for _, adapter := range m.Lora.Adapters {
		isAdapted[adapter.Module] = true
	}
	matchesOther := map[string]bool{}
	for module := range m.modules(isHead) {
		for _, ending := range endings(module) {
			matchesOther[ending] = matchesOther[ending] || !isAdapted[module]
		}
	}
	targets := map[string]bool{}
	for module := range isAdapted {
		choices := endings(module)
		// A bare number, as in a Sequential, would also match modules that have no variables.
		at := slices.IndexFunc(choices, func(ending string) bool { return !matchesOther[ending] && strings.Trim(ending, "0123456789") != "" })
		if at < 0 {
			at = len(choices) - 1
		}
		targets[choices[at]] = true
	}
	return slices.Sorted(maps.Keys(targets))
}

// endings returns c, b.c and a.b.c for a.b.c.
func endings(name string) []string {
	var endings []string
	parts := strings.Split(name, ".")
	for start := range slices.Backward(parts) {
		endings = append(endings, strings.Join(parts[start:], "."))
	}
	return endings
}
