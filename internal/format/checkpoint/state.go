// Package checkpoint holds all that an exact resume needs: a State, its bytes, and a Store of its files.
// A State knows nothing of the disk, so one process can read it and send it to others.
package checkpoint

import (
	"hash/crc32"
	"maps"
	"slices"
	"strconv"

	"github.com/trainhost/trainhost/internal/tensor"
)

// State is a run between two steps. Nothing changes one that has been made, so another goroutine may write it.
type State struct {
	// Job is the text of the run's job.yaml.
	Job string `json:"job"`
	// Data is the fingerprint of the training rows.
	Data string `json:"data"`

	Step int64 `json:"step"`
	// Batches counts those used. With the job's seed it is the position in the data and the random state.
	Batches   int64   `json:"batches"`
	LossScale float64 `json:"loss_scale"`
	CalmSteps int     `json:"calm_steps"`
	// Loss and LearningRate are those of the latest update.
	Loss         Number `json:"loss"`
	LearningRate Number `json:"learning_rate"`
	// Records counts the lines of metrics.jsonl.
	Records int64 `json:"records"`

	// Latest is the latest evaluation, and Watch what early stopping has made of them all.
	Latest *Evaluation `json:"latest,omitempty"`
	Watch  Watch       `json:"watch"`
	// End is set if the run went on from here to its end without another update.
	End *End `json:"end,omitempty"`

	// Variables holds one copy of each mirrored variable, and every replica's copy of a replica-local one.
	Variables map[string][]*tensor.Tensor `json:"-"`
	// Streams holds further mirrored variables, which are too large to be in memory together. The file does not tell the two apart.
	Streams map[string]Stream `json:"-"`
	// BestWeights is the model of Watch.Best, if the job keeps it.
	BestWeights map[string]*tensor.Tensor `json:"-"`
}

// Evaluation is the result of one pass over the test split.
type Evaluation struct {
	Step    int64 `json:"step"`
	Batches int64 `json:"batches"`
	// Scores has the names that metrics.jsonl uses.
	Scores map[string]Number `json:"scores"`
	// Confusion holds the counts of the report's matrix, if the labels are of that many Classes.
	Classes   int       `json:"classes,omitempty"`
	Confusion []float64 `json:"confusion,omitempty"`
}

// Watch is the state of early stopping.
type Watch struct {
	// Goal says what is watched, and on which rows. The rest means nothing for another goal.
	Goal string      `json:"goal,omitempty"`
	Best *Evaluation `json:"best,omitempty"`
	// Mark is the score at the latest improvement that counted, and Waited the evaluations since then.
	Mark   Number `json:"mark"`
	Waited int    `json:"waited"`
}

// End is how a run finished. It lets a resume see that nothing is left to do.
type End struct {
	Batches int64 `json:"batches"`
	Records int64 `json:"records"`
	// Model is the Sum of the saved model, and Test its evaluation.
	Model uint32      `json:"model"`
	Test  *Evaluation `json:"test,omitempty"`
}

// Number is a float64 that JSON holds as text, since it may be NaN or infinite.
type Number float64

// MarshalText keeps every bit of a finite number.
func (n Number) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(n), 'g', -1, 64), nil
}

// UnmarshalText reverses MarshalText.
func (n *Number) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	*n = Number(value)
	return err
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum returns a checksum of the tensors' names and bytes.
func Sum(tensors map[string]*tensor.Tensor) (sum uint32) {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		sum = crc32.Update(crc32.Update(sum, castagnoli, []byte(name)), castagnoli, tensors[name].Data)
	}
	return sum
}
