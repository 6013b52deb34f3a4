package export

import (
	"context"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/basemodel"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/format/safetensors"
)

// FormatHF names the folder that transformers loads.
const FormatHF = "hf"

// HFKind is what WriteHF writes.
var HFKind = files.FolderKind{
	Name: "a model that was exported with --format hf", Main: safetensors.WeightsFile, Others: basemodel.FileNames,
	Matches: writtenAs(FormatHF),
}

// WriteHF writes a folder that stands alone, with the adapters merged into their weights.
func (m *Model) WriteHF(ctx context.Context, path string) error {
	f := m.newFolder(object{})
	config := m.config()
	f.addJSON(hub.ConfigFile, config)
	if m.Spec.Task == abi.TaskCausalLM {
		f.addChanged(m, basemodel.GenerationFile, m.generationChanges(config))
	}
	f.contents[HFKind.Main] = m.weightsFile(ctx, FormatHF, "", m.Weights())
	return f.write(path, HFKind)
}

// generationChanges makes transformers stop at each token that the run taught the model to end with.
func (m *Model) generationChanges(config object) object {
	changes := object{"_from_model_config": nil}
	if m.Base.Files[basemodel.GenerationFile] == nil {
		changes["bos_token_id"] = config["bos_token_id"]
		changes[padKey] = config[padKey]
	}
	switch {
	case len(m.Stops) == 1:
		changes["eos_token_id"] = m.Stops[0]
	case len(m.Stops) > 1:
		changes["eos_token_id"] = m.Stops
	}
	return changes
}
