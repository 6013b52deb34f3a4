package guest

// TallyMetric is a metric that is no ratio of two sums, such as F1 or the area under a curve.
type TallyMetric interface {
	// Tally says what to remember of one replica's rows. The bool mask has the labels' shape, and is false where a label is
	// ignored or padding and must not count. If Info lists one input, labels and mask are the zero Tensor.
	Tally(predictions, labels, mask Tensor) Tally
	// Result turns the tally of all the data into a scalar, which is NaN where the metric is undefined. Its totals are all
	// floats. The host computes it once for each evaluation, with float64's precision.
	Result(tally Tally) Tensor
}

// Tally is what a metric remembers.
type Tally struct {
	// Totals are summed over all batches and replicas, so their shapes cannot depend on the rows. Count in Int32, which is exact.
	Totals []Tensor
	// Rows are joined along their first axis, which is the batch, in the order of the data.
	Rows []Tensor
}

// RegisterTallyMetric adds such a metric to the module.
func RegisterTallyMetric(name string, metric TallyMetric, info Info) {
	c := register(name, "metric", metric, info, tallyHook, runTally)
	c.hooks["result"] = runResult
}

const tallyHook = "tally"

func runTally(c *component) {
	inputs := call.tensors("inputs")
	var mask Tensor
	if call.has("mask") {
		mask = call.tensor("mask")
	}
	tally := c.configured(call).(TallyMetric).Tally(inputs[0], labelsOf(inputs), mask)
	for _, total := range tally.Totals {
		call.put("totals", total.handle)
	}
	for _, rows := range tally.Rows {
		call.put("rows", rows.handle)
	}
}

func runResult(c *component) {
	tally := Tally{Totals: call.tensors("totals"), Rows: call.tensors("rows")}
	call.put("outputs", c.configured(call).(TallyMetric).Result(tally).handle)
}

// LabelKind says what a TallyMetric's labels stand for:
//
//	"class_numbers"   integers, with a prediction for each class along one more axis
//	"one_hot"         floats with a single 1 along the last axis
//	"binary"          floats that are each 0 or 1
//	"probabilities"   floats from 0 to 1
//	"values"          the targets of a regression
//	""                there are none
func LabelKind() string { return call.string("label_kind") }

// Activation names what turns a TallyMetric's predictions into probabilities: "sigmoid", "softmax", or "" for nothing.
func Activation() string { return call.string("activation") }

// PositiveClass is the one that a TallyMetric of one class should take by default: the rarest of named classes, or else 1.
func PositiveClass() int { return call.int("positive_class") }

// NameClass says, in Tally, that the result is that of one class. The run then tells the user which.
func NameClass(class int) { call.put("class", class) }
