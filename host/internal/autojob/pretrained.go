package autojob

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

const (
	// Fine-tuning makes about tuningSteps updates, within one epoch and fewEpochs. Only a tiny data set gets more,
	// up to mostTuningEpochs, so that it reaches fewestTuningSteps.
	tuningSteps, fewestTuningSteps, mostTuningEpochs = 500, 50, 10
	// Evaluating a large model is costly, and more rows than this tell little more.
	mostTuningTestRows = 500
	warmupShare        = 0.05
)

// tuning is a job for a pretrained model in the making.
type tuning struct {
	task      string
	rate      float64
	batchSize int
	split     float64
	length
}

// ChoosePretrained completes a draft that has a pretrained model. Its notice tells the user what it chose.
func ChoosePretrained(draft *job.Job, s data.TextSurvey) (chosen *job.Job, notice string, err error) {
	t := tuning{
		task: cmp.Or(draft.Pretrained.Task, s.Task()), rate: draft.Pretrained.UsualRate(), batchSize: 8, length: length{epochs: 1, steps: 1},
	}
	if t.task == abi.TaskClassification {
		t.batchSize = 16
	}
	if draft.Data.Test.String() == "" && textValidationSplit*float64(s.Rows) >= fewestWatchedRows {
		t.split = min(textValidationSplit, roundToTwoDigits(mostTuningTestRows/float64(s.Rows)))
	}
	// The length of the run depends on the overrides, and the schedule on that, so each pass settles one more.
	for range 3 {
		chosen, err = draft.Complete(name, t.yaml())
		if err != nil {
			return nil, "", err
		}
		train, rows := chosen.Train, int(float64(s.Rows)*(1-chosen.Data.ValidationSplit))
		perEpoch := max(data.Plan{BatchSize: train.BatchSize, DropRemainder: chosen.Data.DropRemainder}.Batches(rows)/train.Accumulate, 1)
		t.epochs = max(min(tuningSteps/perEpoch, fewEpochs), min(int(math.Ceil(fewestTuningSteps/float64(perEpoch))), mostTuningEpochs))
		t.steps = max(cmp.Or(train.Steps, train.Epochs*perEpoch), 1)
		t.evaluates = chosen.Data.ValidationSplit > 0 && t.steps > perEpoch
	}
	return chosen, describeTuning(chosen, s), nil
}

func (t tuning) yaml() []byte {
	warmup := int(warmupShare * float64(t.steps))
	stopping := ""
	if t.evaluates {
		stopping = ", early_stopping: {}"
	}
	return fmt.Appendf(nil, `pretrained: {task: %s, lora: {}}
optimizer:
  type: adamw
  weight_decay: 0
  global_clipnorm: 1
  learning_rate: {type: cosine_decay, initial_learning_rate: %.3g, warmup_target: %g, warmup_steps: %d, decay_steps: %d, alpha: 0.1}
data: {validation_split: %g}
train: {batch_size: %d, epochs: %d%s}
`, t.task, t.rate/float64(warmup+1), t.rate, warmup, t.steps-warmup, t.split, t.batchSize, t.epochs, stopping)
}

func describeTuning(j *job.Job, s data.TextSurvey) string {
	trained := "all weights train"
	if lora := j.Pretrained.Lora; lora != nil {
		trained = fmt.Sprintf("LoRA of rank %d trains on %s", lora.Rank, strings.Join(lora.Targets, ", "))
	}
	length := english.Plural(j.Train.Steps, "step", "")
	if j.Train.Epochs > 0 {
		length = english.Plural(j.Train.Epochs, "epoch", "")
	}
	return fmt.Sprintf("with no job file, the task is %s on %s, and %s with %s for %s at a batch of %d; "+
		"the run's job.yaml has it, to edit and run again", j.Pretrained.Task, s.Form, trained, j.Optimizer.Type, length, j.Train.BatchSize)
}
