package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/host/internal/initrules"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// openStartingWeights opens the file, the index or the folder of train.init. The caller closes the set.
func openStartingWeights(train job.Train) (*safetensors.Set, error) {
	set, err := safetensors.OpenSet(train.Init)
	if err != nil {
		return nil, train.InitPos.Errorf("starting weights: %w", err)
	}
	return set, nil
}

// startingHeaders returns the tensors of train.init without their data.
func startingHeaders(train job.Train) (map[string]*tensor.Tensor, error) {
	set, err := openStartingWeights(train)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	return set.Headers(), nil
}

// startingFiles returns the files that train.init stands for. Where that cannot be told, opening them gives the error.
func startingFiles(train job.Train) []string {
	paths, _ := safetensors.Files(train.Init)
	return paths
}

// startingEncoding returns the encoding that is stored in the file of train.init, or nil.
func startingEncoding(train job.Train) (*data.Encoding, error) {
	if train.Init == "" {
		return nil, nil
	}
	set, err := openStartingWeights(train)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	metadata, err := set.Metadata()
	if err != nil {
		return nil, train.InitPos.Errorf("starting weights: %w", err)
	}
	if metadata[data.EncodingKey] == "" {
		return nil, nil
	}
	encoding, err := data.ParseEncoding([]byte(metadata[data.EncodingKey]))
	if err != nil {
		return nil, train.InitPos.Errorf("starting weights: %s: %w", train.Init, err)
	}
	return encoding, nil
}

// inheritanceOfJob says what a bound job's encoding takes over from the model of train.init.
func inheritanceOfJob(spec *job.Job, plugins *plugins) (data.Inheritance, error) {
	encoding, err := startingEncoding(spec.Train)
	if encoding == nil {
		return data.Inheritance{}, err
	}
	hasVariables := func(layer job.Layer) bool {
		component, _ := plugins.registry.Find(layer.Type)
		return len(component.Variables) > 0
	}
	return inheritance(spec, encoding, hasVariables)
}

// inheritance says which parts of the starting encoding the weights that the job loads depend on.
func inheritance(spec *job.Job, encoding *data.Encoding, hasVariables func(job.Layer) bool) (data.Inheritance, error) {
	tensors, err := startingHeaders(spec.Train)
	if err != nil {
		return data.Inheritance{}, err
	}
	inherited, err := initrules.Inherit(spec, encoding, tensors, hasVariables)
	inherited.Earlier = runOfStartingWeights(spec)
	return inherited, err
}

// runOfStartingWeights returns the settings of the run beside the file of train.init, if that trained on this job's source.
func runOfStartingWeights(spec *job.Job) *data.EarlierRun {
	paths := startingFiles(spec.Train)
	if len(paths) == 0 {
		return nil
	}
	dir := filepath.Dir(paths[0])
	info, err := os.Lstat(rundir.JobPath(dir))
	if err != nil || !info.Mode().IsRegular() || !rundir.Exists(dir) {
		return nil
	}
	earlier, err := job.Load(rundir.JobPath(dir))
	if err != nil || !earlier.Train.HasSteps() || !earlier.Data.Train.IsSame(spec.Data.Train) {
		return nil
	}
	return &data.EarlierRun{ValidationSplit: earlier.Data.ValidationSplit, Seed: earlier.Train.Seed}
}

// readStartingWeights reads only the tensors that the rules give to a variable. The others may be large, or of a dtype that we lack.
func readStartingWeights(ctx context.Context, e *engine) (initrules.Weights, error) {
	train := e.job.Train
	set, err := openStartingWeights(train)
	if err != nil {
		return initrules.Weights{}, err
	}
	defer set.Close()
	tensors := set.Headers()
	planned, err := initrules.Adapt(tensors, train.InitRules)
	if err != nil {
		return planned, err
	}
	for _, v := range e.model.Variables() {
		source, isGiven := planned.Sources[v.Name]
		if !isGiven || v.Role != strategies.RoleModel {
			continue
		}
		if ctx.Err() != nil {
			return planned, context.Cause(ctx)
		}
		tensors[source], err = set.Read(source)
		if err != nil {
			return planned, train.InitPos.Errorf("starting weights: %w", err)
		}
	}
	return initrules.Adapt(tensors, train.InitRules)
}

// loadStartingWeights applies train.init.
func loadStartingWeights(ctx context.Context, e *engine, s *splits, log notices) error {
	path, pos := e.job.Train.Init, e.job.Train.InitPos
	if path == "" {
		return nil
	}
	weights, err := readStartingWeights(ctx, e)
	if err != nil {
		return err
	}
	for _, idle := range weights.Idle {
		log.warn("%s of %s", idle, path)
	}
	if weights.HasPyTorchLayout() {
		err := e.platform.supervise(ctx, func(ctx context.Context) error {
			forward, err := e.model.InferenceGraph(ctx, s.largestBatch())
			if err == nil {
				weights.ReorderFlattened(forward, s.train.Files != nil)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	loaded, err := e.model.Load(weights.Tensors)
	if misfit, ok := errors.AsType[*model.ShapeError](err); ok {
		err = fmt.Errorf("%w%s", err, weights.Advise(misfit.Name, misfit.Want))
	}
	if err != nil {
		return pos.Errorf("starting weights: %s: %w", path, err)
	}
	frozen := e.model.FrozenAmong(loaded.Missing)
	if len(frozen) > 0 {
		return pos.Errorf("starting weights: %s gives no value to %s, which the job freezes, so it would stay untrained for good; "+
			"rename a tensor to it, stop skipping it, or let it train", path, frozen[0])
	}
	const namesPerLine = 20 // a log line has a limit, and every name should be shown
	for names := range slices.Chunk(loaded.Missing, namesPerLine) {
		log.warn("%s lacks these variables, which keep their initializers: %s", path, strings.Join(names, ", "))
	}
	for names := range slices.Chunk(loaded.Unused, namesPerLine) {
		log.warn("%s has these tensors, which go unused: %s", path, strings.Join(names, ", "))
	}
	return nil
}
