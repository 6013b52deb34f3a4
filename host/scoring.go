package host

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trainhost/trainhost/internal/data"
)

// checkScoring refuses a job whose loss or statistics could not be right, and says what its metrics measure.
func (r *run) checkScoring(ctx context.Context) error {
	// A run that has begun can go on as it began.
	if r.resumed == nil {
		if err := r.model.CheckOutputs(); err != nil {
			return err
		}
	}
	if r.job.Train.HasSteps() && (r.resumed == nil || r.resumed.job.Strategy.Replicas != r.job.Strategy.Replicas) {
		// A short last batch is no reason to refuse a batch size.
		if err := r.model.CheckStatistics(r.largestBatch().Rows); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.checkLabels(ctx, r.train), r.checkLabels(ctx, r.validation), r.checkLabels(ctx, r.test)); err != nil {
		return err
	}
	if r.test != nil {
		r.nameMetricClasses()
	}
	return nil
}

// checkLabels reads a split only in the rare job where that can find anything.
func (r *run) checkLabels(ctx context.Context, split *data.Split) error {
	if split == nil || !r.model.NeedsLabelCheck() {
		return nil
	}
	plan := r.testPlan()
	if split == r.train {
		plan = r.trainPlan()
	}
	plan.Share = nil // every rank must come to the same verdict
	stream := split.Stream(plan, 0)
	defer stream.Close()
	for range plan.Batches(split.Rows()) {
		batch, err := stream.Next()
		if err != nil {
			return fmt.Errorf("reading %s: %w", split.Name, err)
		}
		if err := cmp.Or(ctx.Err(), r.model.CheckLabels(batch)); err != nil {
			return err
		}
	}
	return nil
}

// nameMetricClasses says which class each metric of one class is about.
func (r *run) nameMetricClasses() {
	for _, metric := range r.job.Metrics {
		class, found := r.model.MetricClass(metric)
		switch {
		case !found:
		case class < len(r.encoding.Column(metric.Target).Classes):
			r.inform("%s%s is that of the class %.80q (class_id: %d)", scorePrefix, metric.Name, r.encoding.Column(metric.Target).Classes[class], class)
		default:
			r.inform("%s%s is that of the class %d (class_id: %[3]d)", scorePrefix, metric.Name, class)
		}
	}
}
