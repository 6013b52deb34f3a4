package run

// What a run with a pretrained model does besides. Each function does nothing for a list of layers.

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/basemodel"
	"github.com/trainhost/trainhost/host/internal/hub"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

// openBaseModel pins and configures the job's pretrained model, and chooses its task if need be. A resumed run has its own files.
func openBaseModel(ctx context.Context, spec *job.Job, env Environment, prior priorRun, log notices) (*basemodel.Model, error) {
	if spec.Pretrained == nil {
		return nil, nil
	}
	var kept map[string][]byte
	if from := prior.resumed; from != nil && from.job.Pretrained != nil {
		kept = from.modelFiles
		adoptPins(spec.Pretrained, from.job.Pretrained, log)
	}
	if spec.Pretrained.Task == "" {
		survey, err := data.SurveyText(ctx, spec.Data, "", env.dataOptions(spec, 0, log))
		if err != nil {
			return nil, err
		}
		spec.Pretrained.Task = survey.Task()
		log.inform("the task is %s, as the rows are %s; pretrained.task chooses another", spec.Pretrained.Task, survey.Form)
	}
	base, err := basemodel.Open(ctx, spec.Pretrained, kept, env.hubOptions(log))
	if err == nil && kept != nil {
		prior.resumed.job.Pretrained.ConfigureLike(spec.Pretrained)
	}
	return base, err
}

var commitEnding = regexp.MustCompile(`@[0-9a-f]{40}$`)

// adoptPins keeps a resumed job to the model that its run began with, though a branch on the hub may have moved since.
func adoptPins(now, began *job.Pretrained, log notices) {
	name, _, hasRevision := strings.Cut(now.From, "@")
	if now.IsOnHub() && !commitEnding.MatchString(now.From) && strings.HasPrefix(began.From, name+"@") {
		if hasRevision {
			log.inform("the run began with %s and keeps that commit, whichever one %s names now", began.From, now.From)
		}
		now.From = began.From
	}
	now.SHA256 = cmp.Or(now.SHA256, began.SHA256)
	now.Task = cmp.Or(now.Task, began.Task)
}

// reopenBaseModel is openBaseModel for the finished run in dir.
func reopenBaseModel(ctx context.Context, spec *job.Job, dir string, env Environment, log notices) (*basemodel.Model, error) {
	if spec.Pretrained == nil {
		return nil, nil
	}
	kept, err := readModelFiles(spec, dir)
	if err != nil {
		return nil, err
	}
	if spec.Pretrained.SHA256 == "" {
		return nil, spec.Pretrained.Pos.Errorf("pretrained has no sha256, so no run has written this file; restore the run's own")
	}
	return basemodel.Open(ctx, spec.Pretrained, kept, env.hubOptions(log))
}

// readModelFiles returns the copies that the run in dir keeps.
func readModelFiles(spec *job.Job, dir string) (map[string][]byte, error) {
	if spec.Pretrained == nil {
		return nil, nil
	}
	contents, err := rundir.ReadModelFiles(dir, basemodel.FileNames, hub.MaxFileBytes)
	if err != nil {
		return nil, job.Position{Origin: dir}.Errorf("%w", err)
	}
	return contents, nil
}

// architecture takes a bound job.
func (p *platform) architecture(spec *job.Job) plugin.Component {
	component, _ := p.plugins.registry.Find(spec.Model[0].Type)
	return component
}

// tokens says how the text of a bound job becomes ids, or is nil.
func (p *platform) tokens(ctx context.Context, spec *job.Job) (*data.Tokens, error) {
	if p.base == nil {
		return nil, nil
	}
	return p.base.Tokens(ctx, p.architecture(spec), spec.Model[0].Options)
}

// storedAs returns the model's Config.StoredAs.
func (p *platform) storedAs(spec *job.Job) func(*strategies.Variable) tensor.DType {
	if p.base == nil {
		return nil
	}
	prefix := p.architecture(spec).BasePrefix
	return func(v *strategies.Variable) tensor.DType { return p.base.StoredAs(v, prefix) }
}

// openFrozenWeights comes before compiling, since the programs read frozen weights in the dtypes that the checkpoint has.
func (p *platform) openFrozenWeights(ctx context.Context, spec *job.Job) error {
	if !freezesWeights(spec) {
		return nil
	}
	_, err := p.base.Weights(ctx)
	return err
}

func freezesWeights(spec *job.Job) bool {
	freezes := func(group job.Group) bool { return group.Trainable != nil && !*group.Trainable }
	return spec.Pretrained != nil && (spec.Pretrained.Lora != nil || slices.ContainsFunc(spec.Optimizer.Groups, freezes))
}

// bindBaseWeights gives some of the engine's variables the checkpoint's values.
func (e *engine) bindBaseWeights(ctx context.Context, variables []*strategies.Variable) (basemodel.Bound, error) {
	binding := basemodel.Binding{Strategy: e.platform.strategy, BasePrefix: e.platform.architecture(e.job).BasePrefix}
	binding.IsTied, _ = e.job.Model[0].Options[basemodel.TieKey].(bool)
	if e.job.Pretrained.Task == abi.TaskClassification && !e.encoding.Text.KeepsHead {
		binding.NewClasses = len(e.encoding.Column(job.DefaultTarget).Classes)
	}
	return e.platform.base.Bind(ctx, binding, variables)
}

// loadBaseWeights starts a new run.
func loadBaseWeights(ctx context.Context, e *engine, log notices) error {
	bound, err := e.bindBaseWeights(ctx, e.model.Variables())
	if err != nil {
		return err
	}
	if len(bound.Fresh) > 0 {
		log.inform("the classifier gets a new head for the %d classes: %s",
			len(e.encoding.Column(job.DefaultTarget).Classes), abridge(bound.Fresh))
	}
	if len(bound.Unused) > 0 {
		log.inform("%s has no use for %d of the checkpoint's tensors: %s", e.job.Model[0].Type, len(bound.Unused), abridge(bound.Unused))
	}
	return nil
}

func abridge(names []string) string {
	const mostShown = 4
	if len(names) > mostShown {
		return strings.Join(names[:mostShown], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}

// reloadFixedWeights supplies what checkpoints leave out. A run in which everything trains needs its source no more.
func reloadFixedWeights(ctx context.Context, e *engine) error {
	var fixed []*strategies.Variable
	for _, v := range e.model.Variables() {
		if v.Fixed {
			fixed = append(fixed, v)
		}
	}
	if len(fixed) == 0 {
		return nil
	}
	_, err := e.bindBaseWeights(ctx, fixed)
	return err
}
