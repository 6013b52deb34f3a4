package run

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/export"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// FormatONNX is the format of a list of layers.
const FormatONNX = "onnx"

var (
	exportFormats  = []string{FormatONNX, export.FormatHF, export.FormatPEFT, export.FormatGGUF}
	formatOfEnding = map[string]string{".onnx": FormatONNX, ".gguf": export.FormatGGUF}
)

// exportFormat refuses a format that the model does not have, and options that the format does not have.
func (m *SavedModel) exportFormat(path string, options ExportOptions) (string, error) {
	ending := strings.ToLower(filepath.Ext(path))
	implied := formatOfEnding[ending]
	format := cmp.Or(options.Format, implied, FormatONNX)
	pos, isPretrained := job.Position{Origin: "--format"}, m.engine.job.Pretrained != nil
	switch {
	case path == "":
		return "", job.Position{Origin: "--out"}.Errorf("the path is empty")
	case !slices.Contains(exportFormats, format):
		return "", pos.Errorf("there is no format %.40q%s", format, suggest.Choices(format, exportFormats))
	case implied != "" && implied != format:
		return "", pos.Errorf("the output's name ends in %s, but the format is %s; change one of them", ending, format)
	case format == FormatONNX && isPretrained:
		return "", job.Position{}.Errorf("a pretrained model is not exported as ONNX, which would lack its tokenizer and take one length; " +
			"use `--format hf -o FOLDER`, `--format peft -o FOLDER` or, for a language model, `-o FILE.gguf`")
	case format != FormatONNX && !isPretrained:
		return "", job.Position{}.Errorf("the format %s is for runs with a pretrained model, and this one has a list of layers; "+
			"export it with `-o FILE.onnx`", format)
	case format == FormatONNX && options.DType != "" && options.DType != tensor.Float32.String():
		return "", job.Position{Origin: "--dtype"}.Errorf("an ONNX model is float32; leave the flag out")
	case format != FormatONNX && (options.BatchSize != 0 || options.Columns || len(m.options.Outputs) > 0):
		return "", pos.Errorf("--batch-size, --columns and --output are for ONNX, and not for %s; leave them out", format)
	}
	return format, nil
}

func (m *SavedModel) exportPretrained(ctx context.Context, path, format string, options ExportOptions) error {
	source, err := m.exportedModel(ctx, options)
	if err != nil {
		return err
	}
	switch format {
	case export.FormatPEFT:
		return m.exportAdapter(ctx, path, source)
	case export.FormatGGUF:
		return m.exportGGUF(ctx, path, source)
	}
	if err := m.checkOutputFolder(path, export.HFKind); err != nil {
		return err
	}
	if err := m.checkExportMemory(source.Variables); err != nil {
		return err
	}
	return source.WriteHF(ctx, path)
}

func (m *SavedModel) exportedModel(ctx context.Context, options ExportOptions) (*export.Model, error) {
	dtype, _ := tensor.ParseDType(cmp.Or(options.DType, tensor.Float32.String()))
	if dtype != tensor.Float32 && !dtype.IsHalf() {
		return nil, job.Position{Origin: "--dtype"}.Errorf("weights cannot be stored as %.40q; choose float32, float16 or bfloat16",
			options.DType)
	}
	e := m.engine
	source := &export.Model{
		Spec: e.job.Pretrained, Base: e.platform.base, Architecture: e.platform.architecture(e.job).Component,
		Lora: e.model.Lora(), Stops: m.tokens.Stops, Vocabulary: m.tokens.Vocabulary, DType: dtype,
		Read: func(v *strategies.Variable) (*tensor.Tensor, error) { return e.model.Strategy().Peek(ctx, v) },
	}
	for _, v := range e.model.Variables() {
		if v.IsOfLayers() {
			source.Variables = append(source.Variables, v)
		}
	}
	if source.Spec.Task == abi.TaskClassification {
		source.Classes = e.encoding.Column(job.DefaultTarget).Classes
	} else {
		shape := m.predictor.Outputs[0].Shape
		source.Vocabulary = shape[len(shape)-1]
	}
	return source, nil
}

func (m *SavedModel) exportAdapter(ctx context.Context, path string, source *export.Model) error {
	if source.Lora == nil {
		return job.Position{Origin: "--format"}.Errorf("the run trained without LoRA, so it has no adapter; " +
			"export the whole model with --format hf, or train with `--set pretrained.lora=true`")
	}
	if err := m.checkOutputFolder(path, export.PEFTKind); err != nil {
		return err
	}
	if err := source.WritePEFT(ctx, path); err != nil {
		return err
	}
	if name, _ := source.BaseName(); !source.Spec.IsOnHub() {
		m.log.inform("the adapter calls its base model %s, and does not tell where on this machine that folder is", name)
	}
	hasNewHead := source.Spec.Task == abi.TaskClassification && !m.engine.encoding.Text.KeepsHead
	if hasNewHead || source.Spec.HasOverrides() || source.AddsPadding() {
		m.log.inform("the run changed the model's configuration, so load the base model with config=AutoConfig.from_pretrained(%q)",
			filepath.Join(path, export.BaseConfigFile))
	}
	return nil
}

func (m *SavedModel) exportGGUF(ctx context.Context, path string, source *export.Model) error {
	switch {
	case source.Spec.Task != abi.TaskCausalLM:
		return job.Position{}.Errorf("GGUF is for language models, and the run's is a classifier; export it with `--format hf -o FOLDER`")
	case !slices.Contains(source.Architecture.Hooks, abi.HookGGUF):
		return job.Position{}.Errorf("the architecture %s has no hook %s, which says how llama.cpp names its weights; "+
			"export the model with `--format hf -o FOLDER`", source.Architecture.Name, abi.HookGGUF)
	}
	if err := m.checkOutput(path, export.GGUFKind, ""); err != nil {
		return err
	}
	if err := m.checkExportMemory(source.Variables); err != nil {
		return err
	}
	var layout trace.GGUFLayout
	err := m.engine.platform.supervise(ctx, func(ctx context.Context) (err error) {
		layout, err = m.engine.model.GGUFLayout(ctx, source.Weights())
		return err
	})
	if err != nil {
		return err
	}
	return source.WriteGGUF(ctx, path, layout)
}

// checkExportMemory counts the weights that trained, which the model holds, and the work on one tensor.
func (m *SavedModel) checkExportMemory(variables []*strategies.Variable) error {
	held, working := int64(m.weights.unusedBytes()), export.WorkingBytes(variables)
	for _, v := range variables {
		if !v.Fixed {
			held += int64(v.Bytes())
		}
	}
	if limit := m.options.Limits.JobMemory; held+working > limit {
		return job.Position{}.Errorf("the export needs %s for the weights that trained and %s to convert the largest tensor, "+
			"and the limit is %s; raise --max-memory",
			model.FormatBytes(float64(held)), model.FormatBytes(float64(working)), model.FormatBytes(float64(limit)))
	}
	return nil
}

func (m *SavedModel) checkOutputFolder(path string, kind files.FolderKind) error {
	err := m.checkClearOfBaseModel(path)
	if err == nil {
		err = files.CheckOutputFolder(path, kind, m.inputFiles()...)
	}
	if err != nil {
		return job.Position{}.Errorf("the output %s %w", path, err)
	}
	return nil
}

// checkClearOfBaseModel refuses a path in the hub's cache, or one that is part of the folder of the run's pretrained model.
func (m *SavedModel) checkClearOfBaseModel(path string) error {
	spec := m.engine.job.Pretrained
	if spec == nil {
		return nil
	}
	if cache, err := hub.CacheDir(); err == nil && files.Contains(cache, path) {
		return fmt.Errorf("lies in the hub's cache, %s; %w", cache, files.ErrRefused)
	}
	if !spec.IsOnHub() && files.IsPartOf(spec.From, path) {
		return fmt.Errorf("would replace files of %s, which is the model that the run started from; %w", spec.From, files.ErrRefused)
	}
	return nil
}
