package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/pretrained"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// startingEncoding returns the encoding that is stored in the file of train.init, or nil.
func (r *run) startingEncoding() (*data.Encoding, error) {
	path, pos := r.job.Train.Init, r.job.Train.InitPos
	if path == "" {
		return nil, nil
	}
	metadata, err := safetensors.ReadMetadata(path)
	if err != nil {
		return nil, pos.Errorf("starting weights: %w", err)
	}
	if metadata[data.EncodingKey] == "" {
		return nil, nil
	}
	encoding, err := data.ParseEncoding([]byte(metadata[data.EncodingKey]))
	if err != nil {
		return nil, pos.Errorf("starting weights: %s: %w", path, err)
	}
	return encoding, nil
}

// inheritance says which parts of that encoding the weights that these layers load depend on.
func (r *run) inheritance(encoding *data.Encoding, layers []job.Layer) (data.Inheritance, error) {
	if encoding == nil {
		return data.Inheritance{}, nil
	}
	t := r.job.Train
	tensors, _, err := safetensors.ReadSome(t.Init, func(tensor.Type) bool { return false })
	if err != nil {
		return data.Inheritance{}, t.InitPos.Errorf("starting weights: %w", err)
	}
	ends, err := pretrained.LoadedEnds(layers, tensors, t.InitRules, func(layer job.Layer) bool {
		if r.plugins == nil { // the job is still being chosen
			return false
		}
		component, _ := r.plugins.registry.Find(layer.Type)
		return len(component.Variables) > 0
	})
	inherited := data.Inherit(encoding, ends.Inputs, ends.Labels)
	inherited.Outputs, inherited.Earlier = ends.Outputs, r.earlierRun()
	return inherited, err
}

// earlierRun returns the settings of the run beside the file of train.init, if that trained on this job's source.
func (r *run) earlierRun() *data.EarlierRun {
	path := rundir.JobPath(filepath.Dir(r.job.Train.Init))
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || !rundir.Exists(filepath.Dir(path)) {
		return nil
	}
	earlier, err := job.Load(path)
	if err != nil || !earlier.Train.HasSteps() || !earlier.Data.Train.IsSame(r.job.Data.Train) {
		return nil
	}
	return &data.EarlierRun{ValidationSplit: earlier.Data.ValidationSplit, Seed: earlier.Train.Seed}
}

// loadWeights applies train.init.
func (r *run) loadWeights(ctx context.Context) error {
	path, pos := r.job.Train.Init, r.job.Train.InitPos
	if path == "" {
		return nil
	}
	tensors, err := safetensors.Read(path)
	if err != nil {
		return pos.Errorf("starting weights: %w", err)
	}
	weights, err := pretrained.Adapt(tensors, r.job.Train.InitRules)
	if err != nil {
		return err
	}
	for _, idle := range weights.Idle {
		r.warn("%s of %s", idle, path)
	}
	if weights.HasPyTorchLayout() {
		err := r.supervise(ctx, func(ctx context.Context) error {
			forward, err := r.model.InferenceGraph(ctx, r.largestBatch())
			if err == nil {
				weights.ReorderFlattened(forward, r.train.Files != nil)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	loaded, err := r.model.Load(weights.Tensors)
	if misfit, ok := errors.AsType[*model.ShapeError](err); ok {
		err = fmt.Errorf("%w%s", err, weights.Advise(misfit.Name, misfit.Want))
	}
	if err != nil {
		return pos.Errorf("starting weights: %s: %w", path, err)
	}
	if frozen := r.model.FrozenAmong(loaded.Missing); len(frozen) > 0 {
		return pos.Errorf("starting weights: %s gives no value to %s, which the job freezes, so it would stay untrained for good; "+
			"rename a tensor to it, stop skipping it, or let it train", path, frozen[0])
	}
	const namesPerLine = 20 // a log line has a limit, and every name should be shown
	for names := range slices.Chunk(loaded.Missing, namesPerLine) {
		r.warn("%s lacks these variables, which keep their initializers: %s", path, strings.Join(names, ", "))
	}
	for names := range slices.Chunk(loaded.Unused, namesPerLine) {
		r.warn("%s has these tensors, which go unused: %s", path, strings.Join(names, ", "))
	}
	return nil
}
