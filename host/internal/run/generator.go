package run

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/basemodel"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/host/internal/sampling"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// GeneratorOptions are the settings of a Generator. host.GeneratorOptions documents them.
type GeneratorOptions struct {
	Environment
	Device  string
	Plugins []job.Plugin
}

// Generator writes text with a causal language model, on one replica. It is not safe for concurrent use.
type Generator struct {
	engine    *engine
	tokens    *data.Tokens
	logits    *model.Generator
	published sampling.Published
	// trainedOn is the form of a run's rows. It is nil for a published model.
	trainedOn *data.TextFields
	log       notices
}

// leastCapacity is the positions that the key-value cache starts with. Every token reads them all, but each doubling compiles
// a program, in the time of a dozen tokens.
const leastCapacity = 256

// OpenGenerator loads a finished run, or a published model from the hub or a folder.
func OpenGenerator(ctx context.Context, from string, options GeneratorOptions) (*Generator, error) {
	return openGenerator(ctx, from, options, leastCapacity)
}

func openGenerator(ctx context.Context, from string, options GeneratorOptions, capacity int) (*Generator, error) {
	open := openPublishedGenerator
	isRun, err := namesRun(from)
	if err != nil {
		return nil, err
	}
	if isRun {
		open = openRunGenerator
	}
	g := &Generator{log: notices{options.Logger}}
	supervise, err := open(ctx, g, from, options)
	if err == nil {
		g.published, err = g.engine.platform.base.Sampling()
	}
	if err == nil {
		g.logits, err = g.engine.model.NewGenerator(ctx, capacity, g.tokens.MaxPositions, supervise)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	if keys := g.published.NotApplied; len(keys) > 0 {
		g.log.warn("these settings of the model's %s are not applied: %s", basemodel.GenerationFile, strings.Join(keys, ", "))
	}
	return g, nil
}

// namesRun tells a run's directory from a published model.
func namesRun(from string) (bool, error) {
	const choices = "name a run directory, a model's folder, or hf:NAME for the hub"
	isThere := func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist)
	}
	switch {
	case strings.HasPrefix(from, job.HubPrefix):
		return false, nil
	case !isThere(from):
		return false, job.Position{}.Errorf("there is no folder %.200q; %s", from, choices)
	case rundir.Exists(from):
		return true, nil
	case isThere(filepath.Join(from, hub.ConfigFile)):
		return false, nil
	case isThere(rundir.JobPath(from)):
		return true, nil
	}
	return false, job.Position{}.Errorf("%.200q has neither a run's job.yaml nor a model's %s; %s", from, hub.ConfigFile, choices)
}

// openRunGenerator gives g its engine and tokens.
func openRunGenerator(ctx context.Context, g *Generator, dir string, options GeneratorOptions) (model.Supervisor, error) {
	if len(options.Plugins) > 0 {
		return nil, job.Position{Origin: "--plugin"}.Errorf("a run has the plugins that it was trained with; leave this out")
	}
	saved, err := openUntraced(ctx, dir, OpenOptions{Environment: options.Environment, Device: options.Device})
	if err != nil {
		return nil, err
	}
	g.engine, g.tokens = saved.engine, saved.tokens
	pos := job.Position{Origin: dir}
	switch pretrained, text := g.engine.job.Pretrained, g.engine.encoding.Text; {
	case pretrained == nil || text == nil:
		return nil, pos.Errorf("only a run of a pretrained language model can generate text, and this one has a model of its own; " +
			"use `trainhost predict`")
	case pretrained.Task != abi.TaskCausalLM:
		return nil, pos.Errorf("the run's task is %s, and only one of %s can generate text; use `trainhost predict`",
			pretrained.Task, abi.TaskCausalLM)
	default:
		g.trainedOn = &text.Fields
	}
	if err := saved.weights.openFrozen(ctx, g.engine); err != nil {
		return nil, err
	}
	return func(ctx context.Context, work func(context.Context) error) error {
		return saved.weights.restoreAfter(ctx, g.engine, work)
	}, nil
}

// publishedJob stands in for the job of a run. Each job names data, which this one never reads.
const publishedJob = "{pretrained: {task: causal_lm}, data: {train: unread.jsonl}}"

// openPublishedGenerator is openRunGenerator for a model that no run has trained.
func openPublishedGenerator(ctx context.Context, g *Generator, source string, options GeneratorOptions) (model.Supervisor, error) {
	env := options.Environment
	var err error
	env.Limits, err = env.Limits.withDefaults()
	if err != nil {
		return nil, err
	}
	spec, err := job.Parse("generate", []byte(publishedJob),
		job.Flag("generate", "pretrained.from", source), job.Flag("--device", "strategy.device", cmp.Or(options.Device, "cpu")))
	if err != nil {
		return nil, err
	}
	spec.Pretrained.Pos = job.Position{} // its errors name the source
	spec.Plugins = options.Plugins
	if err := confineBaseModel(spec, env.Root); err != nil {
		return nil, err
	}
	plugins, err := openPlugins(ctx, env)
	if err != nil {
		return nil, err
	}
	if err := plugins.pull(ctx, spec.Plugins, env); err != nil {
		_ = plugins.registry.Close()
		return nil, err
	}
	go func() { _, _ = plugins.stock() }() // while the tokenizer loads; loadAll gets its result
	platform, err := openPlatform(ctx, spec, plugins, env, loneProcess{}, g.log)
	if err != nil {
		_ = plugins.registry.Close()
		return nil, err
	}
	if err := g.bindPublished(ctx, spec, platform, env); err != nil {
		platform.close()
		return nil, err
	}
	bound := 0
	return func(ctx context.Context, work func(context.Context) error) error {
		if err := platform.supervise(ctx, work); err != nil {
			return err
		}
		created := g.engine.model.Variables()[bound:]
		bound += len(created)
		for _, v := range created {
			v.Fixed = g.engine.model.MayBeFixed(v)
		}
		_, err := g.engine.bindBaseWeights(ctx, created)
		return err
	}, nil
}

func (g *Generator) bindPublished(ctx context.Context, spec *job.Job, p *platform, env Environment) (err error) {
	p.base, err = basemodel.Open(ctx, spec.Pretrained, nil, env.hubOptions(g.log))
	if _, isConfigured := errors.AsType[basemodel.TokenizerError](err); err != nil && !isConfigured {
		return err
	}
	if err := p.plugins.loadAll(ctx, spec.Plugins); err != nil {
		return err
	}
	catalog := p.plugins.registry.Catalog()
	if found, err := spec.Pretrained.Architecture(catalog); err == nil && !slices.Contains(found.Tasks, abi.TaskCausalLM) {
		return job.Position{}.Errorf("%v cannot generate text, since it is no causal language model; choose a model that is one", found)
	}
	if err := cmp.Or(spec.Bind(catalog), err); err != nil {
		return err
	}
	p.base.SkipsDigest = true
	g.tokens, err = p.tokens(ctx, spec)
	if err != nil {
		return err
	}
	// Frozen weights stay in their files, which must be open before anything is compiled.
	spec.Model[0].Trainable = false
	if _, err := p.base.Weights(ctx); err != nil {
		return err
	}
	ids := data.Row{DType: tensor.Int32.String(), Shape: []int{1}}
	g.engine, err = newEngine(spec, &data.Encoding{Columns: []*data.Column{
		{Name: job.DefaultInput, Row: ids, Input: true, Tokens: true},
		{Name: job.DefaultTarget, Row: ids, Target: true, Tokens: true, Labels: data.ClassNumbers},
	}}, p)
	return err
}

// Close frees the plugins and the device.
func (g *Generator) Close() {
	if g.engine != nil {
		g.engine.close()
	}
}

// IsAbandoned is as for a SavedModel.
func (g *Generator) IsAbandoned() bool { return g.engine.platform.abandoned != nil }
