package host

import (
	"context"

	"github.com/trainhost/trainhost/host/internal/compare"
)

// CompareOptions say how [Compare] ranks. The zero value ranks by the test loss, where that is comparable.
type CompareOptions struct {
	// By is a score such as "accuracy", "val_loss", "train_loss" or a metric's name.
	By string
	// Mode is "min" or "max". It is needed only for a metric that does not say which way is better.
	Mode string
	// Target is a value of that score, or "SCORE=VALUE", to count the steps and seconds to. The default is one that the leading rows reach.
	Target string
	// OmitSeconds leaves them out of the tables, which are then the same whenever the same runs are trained.
	OmitSeconds bool
}

// Comparison is stored runs in order. Its tables and notes are safe to show on a terminal.
type Comparison struct {
	// Runs are in the order of the tables, and within one best first.
	Runs []ComparedRun
	// Tables has more than one if not all runs can be ranked together. Notes then says why.
	Tables []ComparisonTable
	Notes  []string

	whole *compare.Comparison
}

// ComparisonTable has a row for each group of runs that differ only in their seed.
type ComparisonTable struct {
	Title string
	Head  []string
	Rows  [][]string
	// Notes say when the best row is within the noise of the next, lies at the edge of a range, and the like.
	Notes []string
}

// ComparedRun is one run of a comparison. What is nil does not apply, or is not known.
type ComparedRun struct {
	// Run is its directory.
	Run string `json:"run"`
	// Status is "finished", "unfinished", "diverged" or "failed".
	Status string `json:"status"`
	// TestLoss and Scores are those of the model that a finished run saved, under their names in metrics.jsonl.
	TestLoss *float64           `json:"test_loss"`
	Scores   map[string]float64 `json:"scores"`
	// Table counts from 1. Rank is that of the run's row in it, by the score RankedBy.
	Table    int    `json:"table"`
	Rank     *int   `json:"rank"`
	RankedBy string `json:"ranked_by,omitempty"`
	// Settings has those in which the runs differ, by their paths in a job. Their text may be anyone's.
	Settings map[string]any `json:"settings"`
	Seed     int64          `json:"seed"`
	// Steps counts those taken, and ModelStep those of the saved model.
	Steps     int64  `json:"steps"`
	ModelStep *int64 `json:"model_step"`
	// Seconds leaves out evaluations. Threads has each count that the run has trained with.
	Seconds *float64 `json:"seconds"`
	Threads []int    `json:"threads"`
	// Target is that of the run's table, such as "test_loss ≤ 0.4".
	Target          string   `json:"target,omitempty"`
	StepsToTarget   *float64 `json:"steps_to_target"`
	SecondsToTarget *float64 `json:"seconds_to_target"`
}

// Compare ranks the runs in dirs, each of which is a run, a sweep or a folder of those. They may be a stranger's:
// it loads no plugin, reads no data and contacts no host. A missing or damaged run, or a wrong option, is a [*JobError].
func Compare(ctx context.Context, dirs []string, options CompareOptions) (*Comparison, error) {
	whole, err := compare.Compare(ctx, dirs, compare.Options(options))
	if err != nil {
		return nil, publicError(err)
	}
	c := &Comparison{Notes: whole.Notes(), whole: whole}
	for _, result := range whole.Results() {
		c.Runs = append(c.Runs, ComparedRun(result))
	}
	for _, table := range whole.Tables() {
		c.Tables = append(c.Tables, ComparisonTable(table))
	}
	return c, nil
}

// WritePage writes the tables and their charts as one HTML file, whole or not at all. It replaces only an earlier such page.
func (c *Comparison) WritePage(path string) error { return publicError(c.whole.WritePage(path)) }
