package run

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/share"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/suggest"
)

// checkModel does the checks that need a traced model. No variable has its memory yet.
func checkModel(ctx context.Context, e *engine, s *splits, goal string, prior priorRun, log notices) error {
	isBegun := goal == prior.state().Watch.Goal
	if err := checkWatchedScore(e.job.Train.EarlyStopping, e.model, isBegun); err != nil {
		return err
	}
	if err := e.model.Reserve(memoryUse(e.job.Train, s, prior)); err != nil {
		return err
	}
	if err := s.matchOutputs(e.model.OutputWidths()); err != nil {
		return e.job.Data.Train.Pos.Errorf("%w", err)
	}
	for _, split := range s.evaluated() {
		if err := e.model.PrepareResults(ctx, split.Rows()); err != nil {
			return err
		}
	}
	if err := checkScoring(ctx, e, s, prior.resumed); err != nil {
		return err
	}
	if s.test != nil {
		e.nameMetricClasses(log)
	}
	if e.job.Train.HasSteps() {
		warnOfUnreachedLayers(e, log)
	}
	reportSharding(e, log)
	if bytes := e.model.RecomputedBytes(); bytes > 0 && e.job.Train.Recompute == nil {
		log.inform("to stay within --max-memory, each step recomputes %s of activations, which makes it slower",
			model.FormatBytes(float64(bytes)))
	}
	return e.platform.plugins.checkUse(e.job, log.inform)
}

func reportSharding(e *engine, log notices) {
	strategy := e.platform.strategy
	total, held := strategy.OptimizerBytes()
	if len(held) > 1 && total > 0 {
		log.inform("the optimizer's state of %s is in %d shares, of which the largest has %s",
			humanize.IBytes(uint64(total)), len(held), humanize.IBytes(uint64(slices.Max(held))))
	}
}

// warnOfUnreachedLayers is for a head that the job forgot to give a loss.
func warnOfUnreachedLayers(e *engine, log notices) {
	for _, layer := range e.model.Layers() {
		switch {
		case layer.Unreached == 0 || layer.Trained > 0:
		case e.job.Method != nil:
			log.warn("the method %s does not update layer %q, so it stays untrained", e.job.Method.Type, layer.Name)
		default:
			log.warn("layer %q feeds no loss, so it stays untrained; name it as a loss's host.output, or remove it", layer.Name)
		}
	}
}

// checkWatchedScore refuses early stopping by a score that the evaluations lack. isBegun says that a resumed run already watches it.
func checkWatchedScore(stopping *job.EarlyStopping, m *model.Model, isBegun bool) error {
	if stopping == nil {
		return nil
	}
	var names []string
	for _, name := range m.ScoreNames() {
		names = append(names, testPrefix+name)
	}
	if isBegun { // an earlier release took these by the labels alone, and every stored evaluation has them
		names = append(names, testPrefix+AccuracyScore, testPrefix+MAEScore)
	}
	switch {
	case len(names) == 0:
		return stopping.Pos.Errorf("train: early_stopping needs a score to watch, and the job has no loss and no metric; give it one")
	case !slices.Contains(names, stopping.Metric):
		return stopping.Pos.Errorf("train: early_stopping: this job's evaluations have no %q%s",
			stopping.Metric, suggest.Choices(stopping.Metric, names))
	case stopping.Mode == "":
		return stopping.Pos.Errorf("train: early_stopping: say whether a higher %s is better with `mode: max`, "+
			"or a lower one with `mode: min`", stopping.Metric)
	}
	return nil
}

// memoryUse counts what a run holds beside the model.
func memoryUse(train job.Train, s *splits, prior priorRun) model.Use {
	bytes := s.train.Bytes() + s.train.StreamBytes(s.trainPlan)
	counted := []*data.Split{s.train}
	for _, split := range s.evaluated() {
		bytes += split.StreamBytes(s.testPlan)
		if !slices.ContainsFunc(counted, split.SharesRows) {
			bytes += split.Bytes()
		}
		counted = append(counted, split)
	}
	use := model.Use{Data: float64(bytes), Weights: 1}
	if prior.resumed == nil {
		use.Loading = startingWeightsBytes(train)
	}
	if train.EarlyStopping != nil && train.EarlyStopping.KeepBest {
		use.Weights++
	}
	return use
}

// startingWeightsBytes returns the memory that the tensors of train.init take, with those that its rules make of them.
func startingWeightsBytes(train job.Train) float64 {
	var bytes float64
	for _, path := range startingFiles(train) {
		if info, err := os.Stat(path); err == nil { // reading the file will give the error
			bytes += float64(info.Size())
		}
	}
	if len(train.InitRules.Transpose) > 0 {
		return 2 * bytes
	}
	return bytes
}

// checkScoring refuses a job whose loss or statistics could not be right. A run that has begun can go on as it began.
func checkScoring(ctx context.Context, e *engine, s *splits, from *resumed) error {
	if from == nil {
		if err := e.model.CheckOutputs(); err != nil {
			return err
		}
	}
	hasNewShards := from == nil || from.job.Strategy.Replicas != e.job.Strategy.Replicas
	if e.job.Train.HasSteps() && hasNewShards {
		// A short last batch is no reason to refuse a batch size.
		if err := e.model.CheckStatistics(s.largestBatch().Rows); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkLabels(ctx, e.model, s.train, s.trainPlan, s.holders),
		checkLabels(ctx, e.model, s.validation, s.testPlan, s.holders),
		checkLabels(ctx, e.model, s.test, s.testPlan, s.holders),
	)
}

// checkLabels reads a split only in the rare job where that can find anything.
func checkLabels(ctx context.Context, m *model.Model, split *data.Split, plan data.Plan, holders *share.Group) error {
	if split == nil || !m.NeedsLabelCheck() {
		return nil
	}
	return eachBatch(split, plan, func(batch *data.Batch) error {
		err := holders.FirstError("labels", batch.First, m.CheckLabels(batch))
		if err != nil && holders != nil { // only its text has come from the rank that found it
			err = job.Position{}.Errorf("%w", err)
		}
		return cmp.Or(ctx.Err(), err)
	})
}
