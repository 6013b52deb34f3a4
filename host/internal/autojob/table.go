package autojob

// The model for a table, or for other rows that are vectors. docs/default-model.md gives the reasons, and bench/tables.py the evidence.
//
//	columns --> hidden1 --> relu --> dropout --> hidden2 --> relu --> dropout --> features --> logits
//	                \-------------------------------------------------------------/
//
// The lower path has no activation, so the network holds a linear model, and falls back on it where the rows show no more.

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
)

const (
	// A column with more slots than this gets an embedding, which costs less than its one-hot values would.
	mostOneHotSlots = 100
	embeddingSize   = 8
	// The weights that are evaluated and saved are an average over about this share of the run's steps.
	averagedShare = 0.1
	// More rows than this would not choose a better epoch, and only make each evaluation slower.
	mostHeldOutRows = 20_000
	// auc keeps and sorts a value for each row and class.
	mostClassesForAUC = 10
)

// size is how much network and training a number of rows gets.
type size struct {
	mostRows, units, batchSize, steps int
}

var sizes = []size{
	{mostRows: 2000, units: 64, batchSize: 64, steps: 1000},
	{mostRows: 5000, units: 128, batchSize: 64, steps: 2500},
	{mostRows: 50_000, units: 128, batchSize: 128, steps: 4000},
	{mostRows: 250_000, units: 128, batchSize: 256, steps: 6000},
	{mostRows: 4_000_000, units: 192, batchSize: 512, steps: 8000},
	{mostRows: math.MaxInt, units: 192, batchSize: 2048, steps: 8000},
}

func sizeFor(rows int) size {
	at := 0
	for rows > sizes[at].mostRows {
		at++
	}
	return sizes[at]
}

// restraint is what keeps the network from learning its rows by heart. All of it fades as they grow in number.
type restraint struct {
	// These are L2 penalties. That on the second kernel holds back only what is not linear.
	embeddings, reach, curve, scale, firstKernel, secondKernel, lastKernel float64
	weightDecay, dropout                                                   float64
}

// restraintFor weighs a penalty against the loss summed over all rows, as a prior would be.
func (p *plan) restraintFor(loss job.Loss) restraint {
	const fewestRows = 100 // any stronger restraint would leave a toy table unlearned
	rows := float64(max(p.survey.Rows, fewestRows))
	perLabel := 1 / (rows * float64(p.survey.Label.Size()))
	fading := min(math.Sqrt(600/rows), 1)
	if p.hasClasses(loss.Type) && loss.SampleWeight == "" {
		// The classes of a few hundred rows say too little to shape columns or to choose among them,
		// so the network stays nearer a linear model.
		scarcity := min(400*400/(rows*rows), 1)
		return restraint{
			embeddings:   4 * perLabel,
			reach:        100 * scarcity * perLabel,
			curve:        (20 + 300*scarcity) * perLabel,
			scale:        (0.7 - 0.6*scarcity) * perLabel,
			firstKernel:  2 * perLabel,
			secondKernel: (3 + 6*scarcity) * perLabel,
			lastKernel:   perLabel,
			dropout:      0.45 * fading,
		}
	}
	// A penalty that suits noisy labels would blur exact ones. Adam divides by the size of the gradients, which is that of the
	// errors, so its weight decay adapts to the noise. It is also all that holds for a loss in an unknown unit.
	r := restraint{weightDecay: min(250/rows, 1), dropout: 0.3 * fading}
	if loss.SampleWeight == "" && !p.keepsRawLabels(loss.Type) {
		// The more columns there are for each row, the easier it is to fit noise.
		crowding := min(float64(cmp.Or(p.survey.Fields, p.survey.Input.Size()))/rows, 1)
		r.embeddings = 6 * perLabel
		r.scale = (0.3 + 3*crowding) * perLabel
		r.curve = 20 * perLabel
		r.firstKernel = 2 * crowding * crowding * perLabel
		r.secondKernel = min(10*crowding, 2) * perLabel
		r.lastKernel = r.firstKernel
	}
	return r
}

// readTable chooses all but the last layer and the loss.
func (p *plan) readTable(draft *job.Job, start *Start) {
	s := p.survey
	size, r := sizeFor(s.Rows), p.restraintFor(draft.Losses[0])
	p.network = "a regularized perceptron with a linear path"
	p.batchSize = size.batchSize
	p.wantedSteps = size.steps
	p.fewestEpochs = 1
	p.mostEpochs = 200
	p.rate = 0.01
	p.averages = true
	p.split = min(0.1, roundToTwoDigits(mostHeldOutRows/float64(s.Rows)))
	if p.split*float64(s.Rows) < fewestWatchedRows {
		p.split = validationSplit
	}
	standardize, clipOption := "robust", ""
	if p.isNearlyLinear(draft.Losses[0]) {
		r = p.loosen(r)
		standardize = "true"
		clipOption = wideClip(s.Linear.Farthest)
		p.wantedSteps = max(p.wantedSteps, nearlyLinearSteps)
		p.mostEpochs = nearlyLinearEpochs
		p.network = "a nearly linear perceptron"
	}
	p.weightDecay = r.weightDecay

	embedded, readsX := p.embeddedColumns(start)
	if readsX {
		p.prepare("standardize: " + standardize)
	}
	if len(embedded) > 0 {
		p.addEmbeddings(embedded, readsX, r)
		p.stateLabel(draft)
	}
	first, second := start.units(size.units)
	p.add("type: robust_dense, name: hidden1, units: %d%s%s%s%s%s", first, clipOption,
		penalty("reach", r.reach), penalty("curve", r.curve), penalty("scale", r.scale), penalty("kernel", r.firstKernel))
	p.add("type: relu")
	p.add("type: dropout, name: dropout1, rate: %.2g", r.dropout)
	p.add("type: dense, name: hidden2, units: %d%s", second, penalty("kernel", r.secondKernel))
	p.add("type: relu")
	p.add("type: dropout, name: dropout2, rate: %.2g", r.dropout)
	p.add("type: concat, name: features, inputs: [hidden1, dropout2]")
	p.headOptions = penalty("kernel", r.lastKernel)
	if readsX { // if it had only zeros from the embeddings to multiply, no gradient would ever start
		p.headOptions += ", kernel_initializer: zeros"
	}

	if p.hasClasses(draft.Losses[0].Type) && s.Classes > 1 {
		if s.Classes <= mostClassesForAUC {
			p.metrics = append(p.metrics, "auc")
		}
		if s.HasRareClass {
			p.metrics = append(p.metrics, "f1")
		}
	}
}

// embeddedColumns also reports whether any column is left for x.
func (p *plan) embeddedColumns(start *Start) (embedded []table.Categorical, readsX bool) {
	if start.keepsColumns() {
		return start.embeddedColumns()
	}
	inX := p.survey.Fields
	for _, column := range p.survey.Categorical {
		if !column.IsLeftOut && column.Slots <= mostOneHotSlots {
			continue
		}
		embedded = append(embedded, column)
		if !column.IsLeftOut {
			inX--
		}
	}
	return embedded, len(embedded) == 0 || inX > 0
}

// addEmbeddings starts them at zero, so that a slot which no training row has says nothing.
func (p *plan) addEmbeddings(columns []table.Categorical, readsX bool, r restraint) {
	var parts []string
	if readsX {
		parts = append(parts, job.InputName)
	}
	for i, column := range columns {
		p.add("type: embedding, name: %s, inputs: [%q], input_dim: %d, output_dim: %d, embeddings_initializer: zeros%s",
			embeddingName(i), job.Input(column.Name), column.Slots, embeddingSize, penalty("embeddings", r.embeddings))
		p.add("type: flatten, name: vector%d", i+1)
		parts = append(parts, fmt.Sprint("vector", i+1))
	}
	if len(parts) > 1 {
		p.add("type: concat, name: columns, inputs: [%s]", strings.Join(parts, ", "))
	}
}

func embeddingName(index int) string { return fmt.Sprint("embedding", index+1) }

// stateLabel names the label that the survey took, since a job that names columns would guess it by other rules.
func (p *plan) stateLabel(draft *job.Job) {
	if len(draft.Data.Table.Label) > 0 || draft.Losses[0].StatedTarget() != job.DefaultTarget {
		return
	}
	var quoted []string
	for _, name := range p.survey.LabelNames {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	names := strings.Join(quoted, ", ")
	p.data = append(p.data, fmt.Sprintf("label: [%s]", names))
	p.notices = append(p.notices, fmt.Sprintf("the label is %.200s; data.label chooses another", names))
}

// penalty returns a layer's option for an L2 penalty on a variable, or nothing for 0.
func penalty(variable string, l2 float64) string {
	if l2 == 0 {
		return ""
	}
	return fmt.Sprintf(", %s_regularizer: {l2: %.2g}", variable, l2)
}

func roundToTwoDigits(value float64) float64 {
	unit := math.Pow(10, 1-math.Floor(math.Log10(value)))
	return math.Round(value*unit) / unit
}
