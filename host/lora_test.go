package host_test

import (
	"maps"
	"testing"

	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tinymodel"
	"github.com/trainhost/trainhost/internal/test/tokenizertest"
)

// inputAxes has the weights of the test architecture `spellings`, each of which it multiplies by in another way.
var inputAxes = map[string]int{"plain": 0, "transposed": 1, "einsum": 1, "left": 1, "looped": 0, "branch": 0, "both": 0}

func spellingsModel() tinymodel.Model {
	shapes := map[string]tensor.Shape{"table.weight": {tokenizertest.Size, 4}, "out.weight": {4, tokenizertest.Size}}
	for module, axis := range inputAxes {
		shapes[module+".weight"] = tensor.Shape{6, 6}.With(axis, 4)
	}
	return tinymodel.Model{Config: map[string]any{"model_type": "spellings"}, Weights: tinymodel.Random(shapes), Files: tokenizertest.ByteLevel()}
}

// After one step of SGD, B is -rate scale G A', where G is the whole weight's gradient. The model then is that of W + scale B A.
func TestLoraFollowsItsFormulaHoweverAProductIsSpelled(t *testing.T) {
	const rank, scale, inputs, outputs = 2, 3.0, 4, 6
	tiny, rows := spellingsModel(), plainTexts(t)
	model := tiny.Write(t)
	sets := []string{testLayers(t), "optimizer={type: sgd, learning_rate: 1}", "train={batch_size: 8, steps: 1}"}
	whole := readTensors(t, tune(t, model, rows, sets...).Dir, modelFile)
	run := tune(t, model, rows, append(sets, "pretrained.lora={rank: 2, alpha: 6}")...)
	adapters := readTensors(t, run.Dir, modelFile)
	if len(adapters) != 2*len(inputAxes)+1 {
		t.Fatalf("the model has %d tensors", len(adapters))
	}

	merged := maps.Clone(tiny.Weights)
	for module, axis := range inputAxes {
		name, a, b := module+".weight", adapters[module+".lora_A.weight"], adapters[module+".lora_B.weight"]
		merged[name] = merged[name].Clone()
		want := make([]float64, outputs*rank)
		for i := range inputs * outputs {
			in, out := i/outputs, i%outputs
			if axis == 1 {
				in, out = i%inputs, i/inputs
			}
			for r := range rank {
				want[out*rank+r] += scale * (whole[name].At(i) - tiny.Weights[name].At(i)) * a.At(r*inputs+in)
				merged[name].Set(i, merged[name].At(i)+scale*b.At(out*rank+r)*a.At(r*inputs+in))
			}
		}
		if b.At(0) == 0 {
			t.Errorf("%s has learned nothing", module)
		}
		expectClose(t, module, b.Float64s(), want)
	}
	tiny.Weights = merged
	expectClose(t, "the merged model", []float64{tune(t, tiny.Write(t), rows, sets[0], "train.steps=0").Test.Loss}, []float64{run.Test.Loss})
}
