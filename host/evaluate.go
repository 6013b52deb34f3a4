package host

import (
	"context"
	"fmt"
	"math"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

// Scores are named as in metrics.jsonl.
const (
	scorePrefix   = "test_"
	lossScore     = scorePrefix + "loss"
	accuracyScore = scorePrefix + "accuracy"
	maeScore      = scorePrefix + "mae"
)

// Evaluate measures the model on a source, which is written as in a job file and prepared as the training data was.
// Of a source that has both splits it takes the test split. An empty source stands for the run's own test split.
func (m *Model) Evaluate(ctx context.Context, source string) (result Evaluation, err error) {
	err = m.use(ctx, func(r *run) error {
		split, err := m.testSplit(ctx, source)
		if err != nil {
			return err
		}
		err = m.prepareEvaluation(ctx, split)
		if err != nil {
			return err
		}
		totals, err := r.measure(ctx, split, context.Context.Err)
		if err == nil {
			r.nameMetricClasses()
			result = *r.evaluation(totals)
		}
		return err
	})
	return result, err
}

func (m *Model) testSplit(ctx context.Context, source string) (*data.Split, error) {
	if source != "" {
		return m.openSource(ctx, source, nil)
	}
	r := m.run
	if err := r.confineSources(&r.job.Data.Train, &r.job.Data.Test); err != nil {
		return nil, err
	}
	split, err := r.encoding.OpenTest(ctx, r.job.Data, r.dataOptions())
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; name the data with --data", err)
	case split == nil:
		return nil, r.job.Data.Train.Pos.Errorf("the run has no test split; name the data with --data")
	}
	return split, nil
}

// eachBatch visits a split's rows in order.
func (r *run) eachBatch(split *data.Split, visit func(*data.Batch) error) error {
	stream := split.Stream(r.testPlan(), 0)
	defer stream.Close()
	for range r.testPlan().Batches(split.Rows()) {
		batch, err := stream.Next()
		if err != nil {
			return fmt.Errorf("reading %s: %w", split.Name, err)
		}
		if err := visit(batch); err != nil {
			return withRow(err, split, batch)
		}
	}
	return nil
}

// measure evaluates a split. It asks interruption before each batch.
func (r *run) measure(ctx context.Context, split *data.Split, interruption func(context.Context) error) (totals model.Totals, err error) {
	err = r.eachBatch(split, func(batch *data.Batch) error {
		if err := interruption(ctx); err != nil {
			return err
		}
		sums, err := r.model.Evaluate(ctx, batch)
		if err == nil {
			totals.Add(sums)
		}
		return err
	})
	return totals, err
}

// evaluation turns sums into means.
func (r *run) evaluation(totals model.Totals) *Evaluation {
	e := &Evaluation{Accuracy: math.NaN(), MeanAbsoluteError: math.NaN(), Metrics: map[string]float64{}}
	for _, score := range r.model.Scores(totals) {
		switch score.Name {
		case "loss":
			e.Loss = score.Value
		case "accuracy":
			e.Accuracy = score.Value
		case "mae":
			e.MeanAbsoluteError = score.Value
		}
		if score.IsMetric {
			e.Metrics[score.Name] = score.Value
		}
	}
	return e
}

func scoresOf(e *Evaluation) map[string]checkpoint.Number {
	scores := map[string]checkpoint.Number{
		lossScore: checkpoint.Number(e.Loss), accuracyScore: checkpoint.Number(e.Accuracy), maeScore: checkpoint.Number(e.MeanAbsoluteError),
	}
	for name, value := range e.Metrics {
		scores[scorePrefix+name] = checkpoint.Number(value)
	}
	return scores
}

// evaluationOf is the reverse of scoresOf.
func (r *run) evaluationOf(stored *checkpoint.Evaluation) *Evaluation {
	if stored == nil {
		return nil
	}
	score := func(name string) float64 {
		if value, found := stored.Scores[name]; found {
			return float64(value)
		}
		return math.NaN()
	}
	e := &Evaluation{Loss: score(lossScore), Accuracy: score(accuracyScore), MeanAbsoluteError: score(maeScore), Metrics: map[string]float64{}}
	for _, metric := range r.job.Metrics {
		e.Metrics[metric.Name] = score(scorePrefix + metric.Name)
	}
	return e
}
