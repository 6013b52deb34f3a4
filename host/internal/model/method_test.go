package model_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/modeltest"
	"github.com/trainhost/trainhost/internal/pluginbuild"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
	"github.com/trainhost/trainhost/strategies"
)

// manualMethods starts the file that holds the examples of docs/methods.md.
const manualMethods = `package methods

import "github.com/trainhost/trainhost/abi/guest"

func init() {
	guest.RegisterMethod("adversarial", adversarial{}, guest.Info{})
	guest.RegisterMethod("mixup", mixup{}, guest.Info{PerReplicaStatistics: true})
	guest.RegisterMethod("r_drop", rDrop{}, guest.Info{})
	guest.RegisterMethod("mean_teacher", meanTeacher{}, guest.Info{})
	guest.RegisterMethod("inner_step", innerStep{}, guest.Info{})
}
`

var builtMethods *modeltest.Module

// methodsModule has the probes and the manual's examples.
func methodsModule(t *testing.T) *modeltest.Module {
	if builtMethods != nil {
		return builtMethods
	}
	page, err := os.ReadFile("../../../docs/methods.md")
	tooltest.Check(t, err)
	source := []byte(manualMethods)
	for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllSubmatch(page, -1) {
		source = append(source, block[1]...)
	}
	parent := t.TempDir()
	tooltest.Check(t, pluginbuild.Scaffold{Name: "methods", Language: "go", Kind: "layer"}.Write(parent))
	dir := filepath.Join(parent, "methods")
	tooltest.Check(t, os.WriteFile(filepath.Join(dir, "plugin.go"), source, 0o644))
	tooltest.Check(t, os.CopyFS(dir, os.DirFS("testdata/methods")))
	builtMethods = modeltest.Build(t, dir)
	return builtMethods
}

// layout is how a step's rows are divided, none of which may change its result.
type layout struct {
	device    string
	replicas  int
	batches   []int
	precision string
}

var (
	whole = layout{"reference", 1, []int{7}, "float32"}
	// scattered has uneven and empty shards.
	scattered = layout{"cpu", 3, []int{4, 1, 2}, "float32"}
	layouts   = []layout{whole, {"cpu", 3, []int{7}, "float32"}, scattered, {"cpu", 2, []int{4, 3}, "mixed_float16"}}
)

func (l layout) tolerance() float64 {
	if l.precision == "float32" {
		return 2e-5
	}
	return 4e-3
}

// config takes a job without its train key.
func (l layout) config(t *testing.T, job string, x, y *tensor.Tensor) modeltest.Config {
	return modeltest.Config{
		Job: fmt.Sprintf("%s\ntrain: {accumulate: %d, precision: %s}", job, len(l.batches), l.precision),
		X:   x.Rows(0, l.batches[0]), Y: y.Rows(0, l.batches[0]),
		Device: l.device, Replicas: l.replicas, Modules: []*modeltest.Module{methodsModule(t)},
	}
}

// attempt trains on the batches of one step.
func (l layout) attempt(m *modeltest.Model, x, y *tensor.Tensor) (step model.Step) {
	first := 0
	for _, rows := range l.batches {
		step = m.StepOn(x.Rows(first, first+rows), y.Rows(first, first+rows))
		first += rows
	}
	return step
}

// step repeats an attempt until the loss scale lets it through.
func (l layout) step(t *testing.T, m *modeltest.Model, x, y *tensor.Tensor) model.Step {
	t.Helper()
	for {
		step := l.attempt(m, x, y)
		if step.NonFinite || !step.Skipped && !step.Updated {
			t.Fatalf("the step gave %+v", step)
		}
		if step.Updated {
			return step
		}
	}
}

var oracleX, oracleY = floats(allRows, inputRows...), floats(allRows, labelRows...)

// oracleModel takes the lines of the job that follow its model.
func (l layout) oracleModel(t *testing.T, job string) *modeltest.Model {
	config := l.config(t, network+job, oracleX, oracleY)
	config.Init = map[string][]float64{}
	for name, span := range spans {
		config.Init[name] = startingWeights[span[0]:span[1]]
	}
	return modeltest.New(t, config)
}

func weightsOf(value func(name string) []float64) vector {
	w := make(vector, allWeights)
	for name, span := range spans {
		copy(w[span[0]:], value(name))
	}
	return w
}

func summariesOf(step model.Step) map[string]float64 {
	values := map[string]float64{}
	for _, summary := range step.Summaries {
		values[summary.Name] = summary.Value
	}
	return values
}

// oracleStep returns the next weights and the loss to log.
type oracleStep func(w vector) (vector, float64)

func samGradient(w vector, first int) vector {
	g := slopeOf(lossAt, w).within(first, allWeights)
	return slopeOf(lossAt, w.plus(0.3/g.norm(), g)).within(first, allWeights)
}

func criticOracle() oracleStep {
	var critic, generator adamState
	criticLoss := func(w vector) float64 {
		hidden := hiddenOf(w, inputRows)
		penalty := 0.0
		for row := range slices.Chunk(slopeOf(func(h vector) float64 { return outOf(w, h).sum() }, hidden), 3) {
			penalty += math.Pow(row.norm()-1, 2)
		}
		return penalty/allRows + outOf(w, hidden).sum()/(2*allRows)
	}
	generatorLoss := func(w vector) float64 { return forward(w, inputRows).squares() / (2 * allRows) }
	return func(w vector) (vector, float64) {
		for range 2 {
			w = critic.step(w, slopeOf(criticLoss, w).within(firstOfOut, allWeights))
		}
		return generator.step(w, slopeOf(generatorLoss, w).within(0, firstOfOut)), generatorLoss(w)
	}
}

func innerStepOracle() oracleStep {
	rate := 0.1
	after := func(all vector) float64 {
		w := all[:allWeights]
		return lossAt(w.plus(-all[allWeights], slopeOf(lossAt, w)))
	}
	return func(w vector) (vector, float64) {
		all := append(slices.Clone(w), rate)
		next := all.plus(-0.5, slopeOf(after, all))
		rate = next[allWeights]
		return next[:allWeights], after(all)
	}
}

func alternateOracle() oracleStep {
	var always, odd adamState
	return func(w vector) (vector, float64) {
		next := always.step(w, slopeOf(lossAt, w).within(firstOfOut, allWeights))
		if always.count == 2 {
			next = odd.step(next, slopeOf(lossAt, next).within(0, firstOfOut))
		}
		return next, lossAt(w)
	}
}

func stateless(step oracleStep) func() oracleStep { return func() oracleStep { return step } }

const (
	mseAndSGD  = "loss: mse\noptimizer: {type: sgd, learning_rate: 0.5}\n"
	mseAndAdam = "loss: mse\noptimizer: " + slowAdam + "\n"
	sam        = "method: {type: sam, rho: 0.3}"
)

var oracles = map[string]struct {
	job    string
	oracle func() oracleStep
}{
	"sam": {mseAndAdam + sam, func() oracleStep {
		var adam adamState
		return func(w vector) (vector, float64) { return adam.step(w, samGradient(w, 0)), lossAt(w) }
	}},
	"only the applied gradient is clipped": {
		"loss: mse\noptimizer: {type: sgd, learning_rate: 0.5, clipvalue: 0.05}\n" + sam,
		stateless(func(w vector) (vector, float64) {
			g := samGradient(w, 0)
			for i := range g {
				g[i] = max(-0.05, min(g[i], 0.05))
			}
			return w.plus(-0.5, g), lossAt(w)
		}),
	},
	"a frozen layer is not in the norm": {
		"loss: mse\noptimizer: {type: sgd, learning_rate: 0.5, groups: [{variables: hidden, trainable: false}]}\n" + sam,
		stateless(func(w vector) (vector, float64) { return w.plus(-0.5, samGradient(w, firstOfOut)), lossAt(w) }),
	},
	"adversarial": {mseAndSGD + "method: {type: adversarial, epsilon: 0.2}", stateless(func(w vector) (vector, float64) {
		slope := slopeOf(func(x vector) float64 { return meanSquare(forward(w, x), labelRows) }, inputRows)
		attacked := inputRows.plus(0.2, slope.signs())
		both := func(w vector) float64 { return (lossAt(w) + meanSquare(forward(w, attacked), labelRows)) / 2 }
		return w.plus(-0.5, slopeOf(both, w)), lossAt(w)
	})},
	"the root of a mean": {"optimizer: {type: sgd, learning_rate: 0.5}\nmethod: own_mse", stateless(func(w vector) (vector, float64) {
		root := func(w vector) float64 { return math.Sqrt(lossAt(w)) }
		return w.plus(-0.5, slopeOf(root, w)), root(w)
	})},
	"no optimizer": {mseAndAdam + "method: by_hand", stateless(func(w vector) (vector, float64) {
		return w.plus(-0.1, slopeOf(lossAt, w)), lossAt(w)
	})},
	"critic steps":         {"optimizer: " + slowAdam + "\nmethod: critic", criticOracle},
	"inner step":           {mseAndSGD + "method: inner_step", innerStepOracle},
	"a conditional update": {mseAndAdam + "method: alternate", alternateOracle},
}

func (l layout) followOracle(t *testing.T, job string, oracle oracleStep) {
	m, w := l.oracleModel(t, job), startingWeights
	for range 3 {
		var loss float64
		w, loss = oracle(w)
		step := l.step(t, m, oracleX, oracleY)
		modeltest.Near(t, "the loss", []float64{step.Loss}, []float64{loss}, l.tolerance())
		modeltest.Near(t, "the weights", weightsOf(m.Value), w, l.tolerance())
	}
}

func TestMethodsGiveTheStepOfOneBatchHoweverItIsDivided(t *testing.T) {
	for name, c := range oracles {
		for _, l := range layouts {
			t.Run(fmt.Sprint(name, l), func(t *testing.T) { l.followOracle(t, c.job, c.oracle()) })
		}
	}
}

func TestRoundsRunOnPJRT(t *testing.T) {
	layout{"pjrt", 2, []int{4, 3}, "float32"}.followOracle(t, oracles["sam"].job, oracles["sam"].oracle())
}

func TestAMethodSeesUnscaledValuesOfTheWholeStep(t *testing.T) {
	w := startingWeights
	byInput := slopeOf(func(x vector) float64 { return meanSquare(forward(w, x), labelRows) }, inputRows)
	byHidden := slopeOf(func(h vector) float64 { return meanSquare(outOf(w, h), labelRows) }, hiddenOf(w, inputRows))
	want := map[string]float64{
		"method/weight": slopeOf(lossAt, w)[:6].sum(), "method/general": slopeOf(lossAt, w)[:6].sum(),
		"method/input": byInput.sum() / (2 * allRows), "method/hidden": byHidden.sum() / (3 * allRows),
		"method/mean": inputRows.sum() / allRows, "method/through_mean": inputRows.squares() / allRows,
	}
	for _, l := range layouts {
		t.Run(fmt.Sprint(l), func(t *testing.T) {
			m := l.oracleModel(t, mseAndSGD+"method: observer")
			got := summariesOf(l.step(t, m, oracleX, oracleY))
			for name, value := range want {
				modeltest.Near(t, name, []float64{got[name] / value}, []float64{1}, 5*l.tolerance())
			}
			expect(t, m, "method:steps", 1)
			expect(t, m, "method:sum", inputRows.sum())
			expect(t, m, "method:local", inputRows.sum())
		})
	}
}

func TestMixupHasOneShareForAStepAndPairsWithinAShard(t *testing.T) {
	l := layout{"cpu", 2, []int{4, 3}, "float32"}
	partners := []int{1, 0, 3, 2, 5, 4, 6}
	swapped := func(rows vector) (others vector) {
		for _, partner := range partners {
			others = append(others, rows[2*partner:][:2]...)
		}
		return others
	}
	m, w := l.oracleModel(t, mseAndSGD+"method: {type: mixup, output: out}"), startingWeights
	var shares []float64
	for range 2 {
		share := summariesOf(l.step(t, m, oracleX, oracleY))["method/share"]
		mixed := inputRows.times(share).plus(1-share, swapped(inputRows))
		w = w.plus(-0.5, slopeOf(func(w vector) float64 {
			return share*meanSquare(forward(w, mixed), labelRows) + (1-share)*meanSquare(forward(w, mixed), swapped(labelRows))
		}, w))
		modeltest.Near(t, "the weights", weightsOf(m.Value), w, l.tolerance())
		shares = append(shares, share)
	}
	if shares[0] == shares[1] {
		t.Errorf("both steps drew %v", shares[0])
	}
}

func savedWeights(t *testing.T, m *modeltest.Model) vector {
	saved, err := m.Weights(t.Context())
	tooltest.Check(t, err)
	if len(saved) != len(spans)+1 {
		t.Errorf("the saved model has %d tensors", len(saved))
	}
	return weightsOf(func(name string) []float64 { return saved[name].Float64s() })
}

func TestAMeanTeacherIsWhatIsEvaluated(t *testing.T) {
	for _, l := range layouts {
		m := l.oracleModel(t, mseAndSGD+"method: {type: mean_teacher, output: out, decay: 0.75}")
		w, teacher := startingWeights, startingWeights
		for range 3 {
			l.step(t, m, oracleX, oracleY)
			target := forward(teacher, inputRows)
			w = w.plus(-0.5, slopeOf(func(w vector) float64 { return lossAt(w) + meanSquare(forward(w, inputRows), target) }, w))
			teacher = teacher.times(0.75).plus(0.25, w)
		}
		modeltest.Near(t, "the student", weightsOf(m.Value), w, l.tolerance())
		modeltest.Near(t, "the saved model", savedWeights(t, m), teacher, l.tolerance())
		modeltest.Near(t, "the test loss", []float64{m.Score(oracleX, oracleY)["loss"]}, []float64{lossAt(teacher)}, l.tolerance())
	}
}

func TestEachOptimizerOfAMethodAveragesItsWeights(t *testing.T) {
	m := scattered.oracleModel(t, "loss: mse\nmethod: alternate\noptimizer: "+strings.Replace(slowAdam, "}", ", use_ema: true}", 1))
	oracle := alternateOracle()
	w, average := startingWeights, vector{}
	for step := range 3 {
		scattered.step(t, m, oracleX, oracleY)
		w, _ = oracle(w)
		if step == 0 {
			average = w
		}
		average = average.times(0.99).plus(0.01, w)
	}
	copy(average, w[:firstOfOut]) // which have had one update
	modeltest.Near(t, "the saved model", savedWeights(t, m), average, rounding)
}

func stateOf(m *modeltest.Model) map[string][][]float64 {
	state := map[string][][]float64{}
	for _, v := range m.Variables() {
		if v.Role != strategies.RoleTransient {
			state[v.Name] = m.Copies(v.Name)
		}
	}
	return state
}

const statefulNetwork = "model: [{type: dense, name: hidden, units: 3, use_bias: false, kernel_regularizer: {l2: 0.1}}, " +
	"{type: batch_norm, name: bn, momentum: 0.5}, {type: dropout, rate: 0.25}, {type: dense, name: out, units: 2}]\n"

// renormNetwork computes with its state in training too.
var renormNetwork = strings.Replace(statefulNetwork, "momentum: 0.5", "renorm: true, renorm_momentum: 0.5", 1)

// The plain step is held to TensorFlow's and Keras's by the reference cases.
func TestAMethodWithOnePassIsThePlainStep(t *testing.T) {
	ids := tensor.FromFloat64s(tensor.Int32, tensor.Shape{allRows, 2}, []float64{0, 1, 1, 4, 4, 4, 2, 0, 7, 1, 0, 0, 4, 2})
	labels := tensor.FromFloat64s(tensor.Int32, tensor.Shape{allRows, 2}, []float64{0, 1, -1, 2, 1, -1, 2, 0, -1, -1, 0, 0, 1, -1})
	for name, c := range map[string]struct {
		job  string
		x, y *tensor.Tensor
	}{
		"statistics, dropout and a regularizer": {statefulNetwork + mseAndAdam, oracleX, oracleY},
		"state that a layer computes with":      {renormNetwork + mseAndAdam, oracleX, oracleY},
		"a sum beside a mean": {
			network + "optimizer: sgd\nloss: [{type: mse, reduction: sum, host: {weight: 0.5}}, mae]\n", oracleX, oracleY,
		},
		"sparse rows and ignored labels": {
			"model: [{type: embedding, input_dim: 9, output_dim: 3}]\n" +
				"optimizer: {type: adagrad, learning_rate: 0.5, global_clipnorm: 0.1}\n" +
				"loss: {type: softmax_cross_entropy, host: {ignore_label: -1}}\n", ids, labels,
		},
	} {
		for _, l := range []layout{whole, {"cpu", 2, []int{4, 2, 1}, "float32"}} {
			t.Run(fmt.Sprint(name, l), func(t *testing.T) {
				plain := modeltest.New(t, l.config(t, c.job, c.x, c.y))
				m := modeltest.New(t, l.config(t, c.job+"method: plain", c.x, c.y))
				for range 2 {
					want, got := l.step(t, plain, c.x, c.y), l.step(t, m, c.x, c.y)
					modeltest.Near(t, "the loss", []float64{got.Loss}, []float64{want.Loss}, rounding)
					for name, value := range summariesOf(want) {
						modeltest.Near(t, name, []float64{summariesOf(got)[name]}, []float64{value}, rounding)
					}
				}
				for name, copies := range stateOf(plain) {
					modeltest.Near(t, name, slices.Concat(m.Copies(name)...), slices.Concat(copies...), rounding)
				}
			})
		}
	}
}

func TestSAMsSecondPassHasTheSameDropoutAndStateAndMovesNone(t *testing.T) {
	for _, l := range []layout{whole, {"cpu", 2, []int{4, 3}, "float32"}} {
		plain := modeltest.New(t, l.config(t, renormNetwork+mseAndSGD, oracleX, oracleY))
		still := modeltest.New(t, l.config(t, renormNetwork+mseAndSGD+"method: {type: sam, rho: 0}", oracleX, oracleY))
		moving := modeltest.New(t, l.config(t, renormNetwork+mseAndSGD+sam, oracleX, oracleY))
		for _, m := range []*modeltest.Model{plain, still, moving} {
			l.step(t, m, oracleX, oracleY)
		}
		expect(t, still, "hidden/kernel", plain.Value("hidden/kernel")...)
		expect(t, moving, "bn/moving_mean", plain.Value("bn/moving_mean")...)
	}
}

func TestEachCallDrawsNewNumbers(t *testing.T) {
	const job = mseAndSGD + "method: {type: r_drop, output: out, alpha: 1}"
	divergence := func(layers string) float64 {
		m := modeltest.New(t, whole.config(t, layers+job, oracleX, oracleY))
		return summariesOf(m.Step())["method/divergence"]
	}
	with, without := divergence(statefulNetwork), divergence(network)
	if with < 0.01 || without != 0 {
		t.Errorf("two calls diverge by %v with dropout, and by %v without", with, without)
	}
}

func TestAStatisticsMomentumIsThatOfOneCall(t *testing.T) {
	m := modeltest.New(t, scattered.config(t, statefulNetwork+mseAndSGD+"method: {type: r_drop, output: out}", oracleX, oracleY))
	statistics, err := m.MovingStatistics(t.Context(), m.Batch(oracleX.Rows(0, 4), oracleY.Rows(0, 4)).Signature())
	if err != nil || len(statistics) != 2 || statistics[0].Momentum != 0.5 {
		t.Errorf("the statistics are %+v, with error %v", statistics, err)
	}
}

func TestAnUnchangedSparseGradientStaysSparse(t *testing.T) {
	const job = "model: [{type: embedding, input_dim: 100000, output_dim: 2}]\n" + mseAndSGD + "method: plain"
	ids := tensor.FromFloat64s(tensor.Int32, tensor.Shape{allRows}, []float64{0, 1, 1, 4, 4, 4, 2})
	m := modeltest.New(t, scattered.config(t, job, ids, oracleY))
	program, err := m.TrainingProgram(t.Context(), m.Batch(ids.Rows(0, 4), oracleY.Rows(0, 4)).Signature())
	tooltest.Check(t, err)
	for _, n := range program.Steps[0].Graph().Nodes {
		if n.Outputs[0].Shape.Size() >= 100000 && n.Op.Name != "variable" && n.Op.Name != "scatter" {
			t.Errorf("%s walks the whole table", n.Op.Name)
		}
	}
}

func TestSecondGradientsPassThroughASparseOne(t *testing.T) {
	// With the identity for x, a dense layer is an embedding.
	ids := []float64{0, 1, 1, 2, 2, 2, 0}
	oneHot := tensor.New(tensor.Float32, tensor.Shape{allRows, 3})
	for row, id := range ids {
		oneHot.Set(3*row+int(id), 1)
	}
	trained := func(l layout, layer, variable string, x *tensor.Tensor) []float64 {
		config := l.config(t, "model: ["+layer+", tanh]\n"+mseAndSGD+"method: inner_step", x, oracleY)
		config.Init = map[string][]float64{variable: startingWeights[:6], "method:rate": {2}}
		m := modeltest.New(t, config)
		l.step(t, m, x, oracleY)
		return m.Value(variable)
	}
	want := trained(whole, "{type: dense, units: 2, use_bias: false}", "dense/kernel", oneHot)
	got := trained(scattered, "{type: embedding, input_dim: 3, output_dim: 2}", "embedding/embeddings",
		tensor.FromFloat64s(tensor.Int32, tensor.Shape{allRows}, ids))
	modeltest.Near(t, "the table", got, want, rounding)
}

func TestAMethodLeavesOutPadding(t *testing.T) {
	const layers = "model: [{type: embedding, input_dim: 5, output_dim: 1, mask_zero: true}, {type: gru, name: out, units: 1, " +
		"return_sequences: true}]\n"
	ids := tensor.FromFloat64s(tensor.Int32, tensor.Shape{allRows, 2}, []float64{3, 1, 1, 0, 4, 4, 2, 0, 0, 0, 1, 0, 4, 2})
	y := tensor.FromFloat64s(tensor.Float32, tensor.Shape{allRows, 2, 1}, labelRows)
	plain := modeltest.New(t, whole.config(t, layers+mseAndSGD, ids, y))
	want := whole.step(t, plain, ids, y).Loss

	still := modeltest.New(t, scattered.config(t, layers+mseAndSGD+"method: {type: sam, rho: 0}", ids, y))
	scattered.step(t, still, ids, y)
	expect(t, still, "embedding/embeddings", plain.Value("embedding/embeddings")...)

	root := scattered.step(t, modeltest.New(t, scattered.config(t, layers+mseAndSGD+"method: own_mse", ids, y)), ids, y).Loss
	modeltest.Near(t, "the method's own mean", []float64{root * root}, []float64{want}, rounding)
}

func TestAnOverflowInAnyPassSkipsTheWholeStep(t *testing.T) {
	poisoned := oracleX.Clone()
	poisoned.Set(7, 0) // on the second replica of the first batch
	moving := []string{"hidden/kernel:first:m", "out/kernel:second:m", "bn/moving_mean", "method:steps", "first:host.updates"}
	for _, pass := range []string{"first", "second", "unused", "inputs"} {
		for _, l := range []layout{{"reference", 1, []int{7}, "mixed_float16"}, {"cpu", 2, []int{4, 3}, "mixed_float16"}} {
			t.Run(fmt.Sprint(pass, l), func(t *testing.T) {
				m := modeltest.New(t, l.config(t, statefulNetwork+mseAndAdam+"method: overflows_"+pass, oracleX, oracleY))
				start := stateOf(m)
				l.step(t, m, oracleX, oracleY)
				before := stateOf(m)
				for _, name := range moving {
					if before[name] == nil || slices.Equal(before[name][0], start[name][0]) {
						t.Errorf("a clean step left %s at %v", name, before[name])
					}
				}
				step := l.attempt(m, poisoned, oracleY)
				if !step.Skipped || step.Step != 1 || m.State().LossScale != step.LossScale/2 {
					t.Errorf("the step that overflowed gave %+v and left %+v", step, m.State())
				}
				for name, copies := range stateOf(m) {
					if !slices.EqualFunc(copies, before[name], slices.Equal) {
						t.Errorf("%s went from %v to %v", name, before[name], copies)
					}
				}
				l.step(t, m, oracleX, oracleY)
				expect(t, m, "method:steps", 2)
			})
		}
	}
}

func TestADivergenceInAnEarlierBatchIsTracedToItsOp(t *testing.T) {
	poisoned := oracleX.Clone()
	poisoned.Set(7, 0)
	m := scattered.oracleModel(t, mseAndSGD+"method: overflows_first")
	if step := scattered.attempt(m, poisoned, oracleY); !step.NonFinite {
		t.Fatalf("the step gave %+v", step)
	}
	cause, err := m.Diagnose(t.Context(), m.Batch(poisoned.Rows(5, 7), oracleY.Rows(5, 7)))
	if err != nil || !strings.Contains(cause, `came from div, in the forward pass in "method"`) {
		t.Errorf("the cause is %q, with error %v", cause, err)
	}
}

func TestMistakesOfAMethodAreRefused(t *testing.T) {
	for method, want := range map[string]string{
		"no_update":       "its step changes no trainable variable of the model; call apply_gradients",
		"wrong_shape":     `variable "hidden/kernel" is float32[2, 3], but its gradient is float32[3]`,
		"too_few":         "there are 4 variables, but 1 gradients",
		"twice":           `variable "hidden/kernel" is listed twice`,
		"local_update":    `the gradient of variable "hidden/kernel" differs between replicas or batches; make it of variables`,
		"local_stand_in":  `what stands in for variable "hidden/kernel" differs between replicas; make it of variables`,
		"wrong_stand_in":  `variable "hidden/kernel" is float32[2, 3], but what stands in for it is float32[3]`,
		"rows_as_weight":  "use input_gradients",
		"no_gradient":     "the loss depends on none of them",
		"no_layer":        `the model has no layer "hiden"; did you mean "hidden"?`,
		"no_variable":     `"*/kernal" matches no variable; the model has hidden/kernel, hidden/bias`,
		"no_column":       `the batch has no column "z"`,
		"wrong_column":    `the column "x" is float32[7, 2], but what replaces it is float32[7]`,
		"wrong_value":     `"hidden" has the shape [7, 3] here, but its given value has [7, 2]`,
		"empty_call":      "it asks for nothing",
		"reserved_name":   "would share the method's slots",
		"adds_loss":       "a method adds up its own loss",
		"local_condition": "it is under a condition that depends on their rows",
		"in_loop":         "a loop's body cannot combine the replicas",
	} {
		_, err := modeltest.Prepare(t, whole.config(t, network+mseAndSGD+"method: "+method, oracleX, oracleY))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "job.yaml:4: method: "+method) {
			t.Errorf("%s gave: %v\nwant: %s", method, err, want)
		}
	}
	for method, want := range map[string]string{
		"too_deep":   "more than 128 rounds over its batches",
		"local_sum":  "use a mirrored variable with the aggregation SUM",
		"skips_mean": "not the same ones at every batch size",
	} {
		_, err := modeltest.Prepare(t, scattered.config(t, network+mseAndSGD+"method: "+method, oracleX, oracleY))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("under accumulation, %s gave: %v\nwant: %s", method, err, want)
		}
	}
	expectRefusal(t, whole.config(t, "model: [calls_model]\n"+mseAndSGD, oracleX, oracleY), "only a method's step hook can call it")
}
