// Package autojob writes a job for data that came without one, as a user would: from stock components, by name.
package autojob

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// name stands where a job file's would in messages.
const name = "default job"

// defaultLoss is that of a draft whose overrides name none.
const defaultLoss = "softmax_cross_entropy"

const (
	validationSplit     = 0.2
	textValidationSplit = 0.1
	// stoppingSplit is what chooses the best epoch if the source has its own test split, which must not.
	stoppingSplit = 0.1
	// With fewer rows held out than this, their best epoch would be a matter of chance.
	fewestWatchedRows = 8
	// A run makes about this many updates, within the limits on its epochs.
	wantedSteps  = 1500
	fewestEpochs = 3
)

// plan is a job in the making.
type plan struct {
	survey        data.Survey
	layers        []string
	data          []string
	hasStatistics bool

	network, task, loss string
	rate, epsilon       float64
	// split is the share to hold out of a source without a test split.
	split      float64
	mostEpochs int
}

// Needs returns the columns that the job chosen for a draft will read: x, the target of its first loss, and any weights.
func Needs(draft *job.Job) []data.Need {
	first := draft.Losses[0]
	needs := []data.Need{{Name: job.DefaultInput, Input: true}}
	if first.StatedTarget() == job.DefaultInput {
		needs[0].Target = true
	} else {
		needs = append(needs, data.Need{Name: first.StatedTarget(), Target: true, Pos: first.HostPos})
	}
	for _, loss := range draft.Losses {
		isListed := slices.ContainsFunc(needs, func(need data.Need) bool { return need.Name == loss.SampleWeight })
		if loss.SampleWeight != "" && !isListed {
			needs = append(needs, data.Need{Name: loss.SampleWeight, Weight: true, Pos: loss.HostPos})
		}
	}
	return needs
}

// Choose completes a draft, and says in a sentence what it chose.
func Choose(draft *job.Job, s data.Survey) (chosen *job.Job, summary string, err error) {
	p := &plan{survey: s, rate: 0.005, epsilon: 1e-7, split: validationSplit}
	switch {
	case s.Characters > 0:
		p.split = textValidationSplit
		p.readText()
	case isImage(s.Input):
		p.readImages()
	default:
		p.readFeatures()
	}
	if s.IsPrepared && s.Characters == 0 {
		p.data = nil
	}
	p.predict(draft.Losses[0].Type)
	if strings.HasPrefix(draft.Data.Train.Name, "random:") || s.Rows < 5 || s.Rows <= s.Classes {
		p.split = 0
	}
	// The length of the run depends on the overrides, and the schedule on that, so each pass settles one more.
	l := length{batchSize: 32, epochs: 1, steps: 1}
	if s.Characters == 0 && s.Rows >= 20_000 {
		l.batchSize = 128
	}
	for range 5 {
		if chosen, err = draft.Complete(name, p.yaml(l)); err != nil {
			return nil, "", err
		}
		t, batches := chosen.Train, p.batches(chosen)
		l.epochs = min(max(wantedSteps/batches, fewestEpochs), p.mostEpochs)
		l.steps = max(cmp.Or(t.Steps, t.Epochs*batches/t.Accumulate), 1)
		l.isOverruled = l.isOverruled || (l.isLong && (chosen.Data.ValidationSplit == 0 || t.EarlyStopping == nil))
		l.isLong = l.isLong || l.steps*t.Accumulate > fewestEpochs*batches
		l.watchedRows = int(float64(s.Rows) * chosen.Data.ValidationSplit)
		l.trains = t.HasSteps()
	}
	return chosen, fmt.Sprintf("%s %s", p.network, p.task), nil
}

// length holds the settings that depend on the overrides.
type length struct {
	batchSize, epochs, steps int
	// isLong says that the run has enough epochs to overfit.
	isLong, trains bool
	// isOverruled says that an override took away the stopping split or early stopping, so that the other must go too.
	isOverruled bool
	watchedRows int
}

// batches estimates those of an epoch.
func (p *plan) batches(j *job.Job) int {
	rows := int(float64(p.survey.Rows) * (1 - j.Data.ValidationSplit))
	if p.survey.Characters > 0 {
		rows /= cmp.Or(j.Data.Stride, j.Data.Window, 1)
	}
	return max(data.Plan{BatchSize: j.Train.BatchSize, DropRemainder: j.Data.DropRemainder}.Batches(rows), 1)
}

func (p *plan) yaml(l length) []byte {
	s := p.survey
	data := slices.Clone(p.data)
	train := []string{fmt.Sprint("batch_size: ", l.batchSize), fmt.Sprint("epochs: ", l.epochs)}
	switch {
	case p.split == 0 || s.HasValidation:
	case !s.HasTest:
		data = append(data, fmt.Sprint("validation_split: ", p.split))
	case l.isLong && !l.isOverruled && stoppingSplit*float64(s.Rows) >= fewestWatchedRows:
		data = append(data, fmt.Sprint("validation_split: ", stoppingSplit))
		train = append(train, "early_stopping: {}")
	}
	if s.HasValidation || (!s.HasTest && l.watchedRows >= fewestWatchedRows) {
		train = append(train, "early_stopping: {}")
	}
	if p.hasStatistics && l.trains {
		train = append(train, "refit_statistics: true")
	}
	return fmt.Appendf(nil, `model:
  - {%s}
loss: %s
optimizer:
  type: adam
  epsilon: %g
  learning_rate: {type: cosine_decay, initial_learning_rate: %g, decay_steps: %d, alpha: 0.02}
data: {%s}
train: {%s}
`, strings.Join(p.layers, "}\n  - {"), p.loss, p.epsilon, p.rate, l.steps, strings.Join(data, ", "), strings.Join(train, ", "))
}

func (p *plan) add(format string, args ...any) {
	p.layers = append(p.layers, fmt.Sprintf(format, args...))
}

func isImage(row tensor.Shape) bool {
	return (len(row) == 3 && row[2] <= 4) || (len(row) == 2 && min(row[0], row[1]) >= 8)
}

// readImages halves the image until it is a few pixels across.
func (p *plan) readImages() {
	x := p.survey.Input
	p.network, p.mostEpochs = fmt.Sprintf("a convolutional network for %dx%d images", x[0], x[1]), 20
	p.hasStatistics = true
	if len(x) == 2 {
		p.add("type: reshape, target_shape: %v", tensor.Shape{x[0], x[1], 1})
	}
	if p.survey.RawBytes {
		p.data = append(p.data, fmt.Sprint("scale: ", 1.0/255))
	} else if !p.survey.Bytes || (len(x) == 3 && x[2] > 1) { // grey bytes alone are sure to fill [0, 1]
		p.data = append(p.data, "standardize: true")
	}
	for stage, height, width := 1, x[0], x[1]; stage == 1 || max(height, width) > 4; stage++ {
		stride := 1
		if min(height, width) > 64 {
			stride, height, width = 2, (height+1)/2, (width+1)/2
		}
		p.add("type: conv2d, name: conv%d, filters: %d, kernel_size: 3, strides: %d, padding: same, use_bias: false", stage, min(8<<stage, 128), stride)
		p.add("type: batch_norm, name: bn%d, momentum: 0.9", stage)
		p.add("type: relu")
		p.add("type: max_pool2d, pool_size: [%d, %d]", min(height, 2), min(width, 2))
		height, width = max(height/2, 1), max(width/2, 1)
	}
	p.add("type: flatten")
}

func (p *plan) readFeatures() {
	p.network, p.mostEpochs, p.data = "a perceptron on standardized columns", 100, append(p.data, "standardize: true")
	if len(p.survey.Input) > 1 {
		p.add("type: flatten")
	}
	units := 64
	if p.survey.Rows >= 10_000 {
		units = 128
	}
	for layer := 1; layer <= 2; layer++ {
		p.add("type: dense, name: hidden%d, units: %d", layer, units)
		p.add("type: relu")
	}
}

// readText pads only before the window, so that a position sees itself and the 14 characters before it.
func (p *plan) readText() {
	const channels = 64
	window := min(max(p.survey.Rows/20, 1), 64)
	p.network, p.mostEpochs, p.data = "a causal convolutional network", 30, append(p.data, fmt.Sprint("window: ", window))
	p.add("type: embedding, input_dim: %d, output_dim: %d", p.survey.Characters, channels)
	p.add("type: reshape, name: block0, target_shape: [-1, 1, %d]", channels)
	for block, dilation := 1, 1; block <= 3; block, dilation = block+1, 2*dilation {
		p.add("type: layer_norm")
		p.add("type: conv2d, name: conv%d, filters: %d, kernel_size: [3, 1], dilation_rate: [%d, 1], padding: [%d, 0, 0, 0]", block, channels, dilation, 2*dilation)
		p.add("type: relu")
		p.add("type: dropout, name: dropout%d, rate: 0.2", block)
		p.add("type: add, name: block%d, inputs: [block%d, dropout%[1]d]", block, block-1)
	}
	p.add("type: reshape, target_shape: [-1, %d]", channels)
}

// predict adds the last layers and the loss.
func (p *plan) predict(loss string) {
	s, regression := p.survey, loss == "mse"
	outputs := s.Label.Size()
	switch {
	case s.Characters > 0:
		p.task, p.loss = "that predicts the next character", "softmax_cross_entropy"
		p.add("type: dense, name: logits, units: %d", s.Characters)
		return
	case s.Classes > 0 && !regression:
		p.task, p.loss = fmt.Sprintf("that tells %d classes apart", s.Classes), "softmax_cross_entropy"
		p.add("type: dense, name: logits, units: %d", outputs*s.Classes)
		if outputs > 1 {
			p.add("type: reshape, target_shape: %v", append(s.Label[:len(s.Label):len(s.Label)], s.Classes))
		}
		return
	case s.Binary && !regression:
		p.task, p.loss = fmt.Sprintf("that predicts %d labels of 0 or 1", outputs), "sigmoid_cross_entropy"
		p.add("type: dense, name: logits, units: %d", outputs)
	default:
		p.task, p.loss = "for regression, as the labels are quantities", "mse"
		if s.NeedsRawLabels || (loss != "mse" && loss != defaultLoss) {
			p.estimate()
			break
		}
		p.data = append(p.data, "standardize_labels: true")
		p.add("type: dense, name: outputs, units: %d", outputs)
	}
	if len(s.Label) > 1 {
		p.add("type: reshape, target_shape: %v", s.Label)
	}
}

// estimate adds the outputs of a regression whose loss may need the labels as they are. A frozen layer brings
// outputs of about 1 to their labels' unit, which steps of the learning rate's size might never reach.
func (p *plan) estimate() {
	units := p.survey.Units
	p.layers[len(p.layers)-1] += ", name: features"
	smallest := 1.0
	var heads []string
	for i, unit := range units {
		std, number := cmp.Or(unit.Std, 1), ""
		if len(units) > 1 {
			number = fmt.Sprint(i + 1)
		}
		p.add("type: dense, name: outputs%s, inputs: [features], units: %d", number, p.survey.Label.Size()/len(units))
		p.add("type: batch_norm, name: label_unit%s, trainable: false, gamma_initializer: %.6g, beta_initializer: %.8g", number, std, unit.Mean)
		smallest, heads = min(smallest, std), append(heads, "label_unit"+number)
	}
	if len(heads) > 1 {
		p.add("type: concat, inputs: [%s]", strings.Join(heads, ", "))
	}
	p.epsilon *= max(smallest*smallest, 1e-12) // gradients shrink with the square of the labels' unit
}
