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
	// A run of up to this many epochs does not overfit.
	fewEpochs = 3
)

// plan is a job in the making.
type plan struct {
	survey        data.Survey
	layers        []string
	data, metrics []string
	hasStatistics bool
	// headOptions follow the units of the last dense layer.
	headOptions string

	network, task, loss        string
	rate, epsilon, weightDecay float64
	// averages says that the model is a moving average of the weights.
	averages bool
	// split is the share to hold out of a source without a test split.
	split     float64
	batchSize int
	// A run makes about wantedSteps updates, within the limits on its epochs.
	wantedSteps, fewestEpochs, mostEpochs int
	notices                               []string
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

// Choose completes a draft. Its notices tell the user what it chose.
func Choose(draft *job.Job, s data.Survey, start *Start) (chosen *job.Job, notices []string, err error) {
	p := &plan{survey: s, rate: 0.005, epsilon: 1e-7, split: validationSplit, batchSize: 32, wantedSteps: 1500, fewestEpochs: fewEpochs}
	if s.Characters == 0 && s.Rows >= 20_000 {
		p.batchSize = 128
	}
	switch {
	case s.Characters > 0:
		p.split = textValidationSplit
		p.readText()
	case isImage(s.Input):
		p.readImages()
	case len(s.Input) <= 1 && start.suitsTableModel():
		p.readTable(draft, start)
	default:
		p.readFeatures(start)
	}
	p.predict(draft.Losses[0].Type)
	if strings.HasPrefix(draft.Data.Train.Name, "random:") || s.Rows < 5 || s.Rows <= s.Classes {
		p.split = 0
	}
	// The length of the run depends on the overrides, and the schedule on that, so each pass settles one more.
	l := length{epochs: 1, steps: 1}
	for range 5 {
		if chosen, err = draft.Complete(name, p.yaml(l)); err != nil {
			return nil, nil, err
		}
		t, batches := chosen.Train, p.batches(chosen)
		l.epochs = min(max(p.wantedSteps/batches, p.fewestEpochs), p.mostEpochs)
		l.steps = max(cmp.Or(t.Steps, t.Epochs*batches/t.Accumulate), 1)
		l.isOverruled = l.isOverruled || (l.isLong && (chosen.Data.ValidationSplit == 0 || t.EarlyStopping == nil))
		l.isLong = l.isLong || l.steps*t.Accumulate > fewEpochs*batches
		l.watchedRows = int(float64(s.Rows) * chosen.Data.ValidationSplit)
		l.trains = t.HasSteps()
		l.evaluates = s.HasTest || chosen.Data.ValidationSplit > 0
	}
	summary := fmt.Sprintf("with no job file, the model is %s %s; the run's job.yaml has it, to edit and run again", p.network, p.task)
	if chosen.Train.EarlyStopping != nil && !s.HasTest && l.isLong {
		p.notices = append(p.notices, "the held-out rows also choose the epoch to keep, so their scores are a little optimistic; "+
			"rows in data.test would choose nothing")
	}
	return chosen, append([]string{summary}, p.notices...), nil
}

// length holds the settings that depend on the overrides.
type length struct {
	epochs, steps int
	// isLong says that the run has enough epochs to overfit.
	isLong, trains, evaluates bool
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
	train := []string{fmt.Sprint("batch_size: ", p.batchSize), fmt.Sprint("epochs: ", l.epochs)}
	switch {
	case p.split == 0 || s.HasValidation:
	case !s.HasTest:
		data = append(data, fmt.Sprint("validation_split: ", p.split))
	case l.isLong && !l.isOverruled && stoppingSplit*float64(s.Rows) >= fewestWatchedRows:
		data = append(data, fmt.Sprint("validation_split: ", min(p.split, stoppingSplit)))
		train = append(train, "early_stopping: {}")
	}
	if s.HasValidation || (!s.HasTest && l.watchedRows >= fewestWatchedRows) {
		train = append(train, "early_stopping: {}")
	}
	if p.hasStatistics && l.trains {
		train = append(train, "refit_statistics: true")
	}
	var metrics []string
	if l.evaluates {
		metrics = p.metrics
	}
	return fmt.Appendf(nil, `model:
  - {%s}
loss: %s
metrics: [%s]
optimizer: {%s}
data: {%s}
train: {%s}
`, strings.Join(p.layers, "}\n  - {"), p.loss, strings.Join(metrics, ", "), strings.Join(p.optimizer(l.steps), ", "),
		strings.Join(data, ", "), strings.Join(train, ", "))
}

// optimizer returns its keys for a run of that many steps.
func (p *plan) optimizer(steps int) []string {
	keys := []string{"type: adam"}
	if p.weightDecay > 0 {
		keys = []string{
			"type: adamw", fmt.Sprintf("weight_decay: %.2g", p.weightDecay),
			`groups: [{variables: ["*/bias", "*/scale", "*/reach"], weight_decay: 0}]`,
		}
	}
	if p.averages {
		momentum := 1 - roundToTwoDigits(1/max(averagedShare*float64(steps), 1))
		keys = append(keys, "beta_2: 0.99", "use_ema: true", fmt.Sprintf("ema_momentum: %.12g", momentum))
	}
	schedule := fmt.Sprintf("learning_rate: {type: cosine_decay, initial_learning_rate: %g, decay_steps: %d, alpha: 0.02}", p.rate, steps)
	return append(keys, fmt.Sprintf("epsilon: %g", p.epsilon), schedule)
}

// prepare adds a key of data that says how x is scaled, unless a trained model brings that.
func (p *plan) prepare(key string) {
	if !p.survey.IsPrepared {
		p.data = append(p.data, key)
	}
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
		p.prepare(fmt.Sprint("scale: ", 1.0/255))
	} else if !p.survey.Bytes || (len(x) == 3 && x[2] > 1) { // grey bytes alone are sure to fill [0, 1]
		p.prepare("standardize: true")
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

// readFeatures is for rows with several axes, and for the starting weights of a plain perceptron.
func (p *plan) readFeatures(start *Start) {
	p.network = "a perceptron on standardized columns"
	p.mostEpochs = 100
	p.prepare("standardize: true")
	if len(p.survey.Input) > 1 {
		p.add("type: flatten")
	}
	units := 64
	if p.survey.Rows >= 10_000 {
		units = 128
	}
	first, second := start.units(units)
	p.add("type: dense, name: hidden1, units: %d", first)
	p.add("type: relu")
	p.add("type: dense, name: hidden2, units: %d", second)
	p.add("type: relu")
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

// hasClasses reports whether the job classifies, under the loss that the draft has.
func (p *plan) hasClasses(loss string) bool {
	return (p.survey.Classes > 0 || p.survey.Binary) && loss != "mse"
}

// keepsRawLabels reports whether a regression's loss gets the labels in their own unit.
func (p *plan) keepsRawLabels(loss string) bool {
	return p.survey.NeedsRawLabels || (loss != "mse" && loss != defaultLoss)
}

// addHead adds a last dense layer. Its keys come before the units.
func (p *plan) addHead(keys string, units int) {
	p.add("type: dense, %s, units: %d%s", keys, units, p.headOptions)
}

// predict adds the last layers and the loss.
func (p *plan) predict(loss string) {
	s := p.survey
	outputs := s.Label.Size()
	switch {
	case s.Characters > 0:
		p.task, p.loss = "that predicts the next character", "softmax_cross_entropy"
		p.addHead("name: logits", s.Characters)
		return
	case p.hasClasses(loss) && s.Classes > 0:
		p.task, p.loss = fmt.Sprintf("that tells %d classes apart", s.Classes), "softmax_cross_entropy"
		p.addHead("name: logits", outputs*s.Classes)
		if outputs > 1 {
			p.add("type: reshape, target_shape: %v", append(s.Label[:len(s.Label):len(s.Label)], s.Classes))
		}
		return
	case p.hasClasses(loss):
		p.task, p.loss = fmt.Sprintf("that predicts %d labels of 0 or 1", outputs), "sigmoid_cross_entropy"
		p.addHead("name: logits", outputs)
	default:
		p.task, p.loss = "for regression, as the labels are quantities", "mse"
		if p.keepsRawLabels(loss) {
			p.estimate()
			break
		}
		p.data = append(p.data, "standardize_labels: true")
		p.addHead("name: outputs", outputs)
	}
	if len(s.Label) > 1 {
		p.add("type: reshape, target_shape: %v", s.Label)
	}
}

// estimate adds the outputs of a regression whose loss may need the labels as they are. A frozen layer brings
// outputs of about 1 to their labels' unit, which steps of the learning rate's size might never reach.
func (p *plan) estimate() {
	units := p.survey.Units
	last := &p.layers[len(p.layers)-1]
	if !strings.Contains(*last, "name: features") {
		*last += ", name: features"
	}
	smallest := 1.0
	var heads []string
	for i, unit := range units {
		std, number := cmp.Or(unit.Std, 1), ""
		if len(units) > 1 {
			number = fmt.Sprint(i + 1)
		}
		p.addHead("name: outputs"+number+", inputs: [features]", p.survey.Label.Size()/len(units))
		p.add("type: batch_norm, name: label_unit%s, trainable: false, gamma_initializer: %.6g, beta_initializer: %.8g", number, std, unit.Mean)
		smallest, heads = min(smallest, std), append(heads, "label_unit"+number)
	}
	if len(heads) > 1 {
		p.add("type: concat, inputs: [%s]", strings.Join(heads, ", "))
	}
	p.epsilon *= max(smallest*smallest, 1e-12) // gradients shrink with the square of the labels' unit
}
