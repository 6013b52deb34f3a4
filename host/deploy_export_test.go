package host_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

const convolutional = `model=[
	{type: conv2d, filters: 4, kernel_size: 4, strides: 2, padding: same}, batch_norm, relu,
	{type: conv2d, filters: 6, kernel_size: [2, 3], dilation_rate: 2, groups: 2, padding: same}, {type: batch_norm, renorm: true}, gelu,
	{type: max_pool2d, pool_size: 2, padding: same}, {type: avg_pool2d, pool_size: 2, strides: 1, padding: same},
	flatten, {type: dropout, rate: 0.5}, {type: dense, units: 3}]`

func export(t *testing.T, model *host.Model, batchSize int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.onnx")
	tooltest.Check(t, model.Export(t.Context(), path, host.ExportOptions{BatchSize: batchSize}))
	return path
}

func TestONNXRuntimeMatchesPredict(t *testing.T) {
	t.Parallel()
	runtime, plugins := tooltest.NeedONNXRuntime(t), testLayers(t)
	image := tensor.Type{DType: tensor.Float32, Shape: tensor.Shape{9, 7, 2}}
	ids := tensor.Type{DType: tensor.Int32, Shape: tensor.Shape{5}}
	for name, c := range map[string]struct {
		x    tensor.Type
		sets []string
	}{
		"convolutional": {image, []string{convolutional, "data.scale=0.5", "data.standardize=true", "strategy.replicas=2"}},
		"mixed":         {image, []string{convolutional, "train.precision=mixed_bfloat16", "data.standardize={axis: 1}"}},
		"residual": {image, []string{`model=[
			{type: conv2d, name: stem, filters: 4, kernel_size: 3, padding: same}, {type: conv2d, filters: 4, kernel_size: 3, padding: same},
			{type: batch_norm, name: bn, momentum: 0.5}, {type: add, inputs: [bn, stem]}, {type: relu, name: sum},
			{type: concat, inputs: [sum, input]}, global_avg_pool2d, {type: dense, units: 3}]`}},
		"robust": {image, []string{
			"model=[{type: robust_dense, units: 4, limit: 1}, flatten, {type: dense, units: 3}]", "data.standardize=robust",
		}},
		"embedding": {ids, []string{
			"model=[{type: embedding, input_dim: 11, output_dim: 4, partitions: 2}, flatten, tanh, {type: dense, units: 3}]", "strategy=central_storage",
		}},
		"attention": {ids, []string{plugins, `model=[{type: embedding, input_dim: 11, output_dim: 6}, position_embedding,
			{type: attention, num_heads: 2}, layer_norm, flatten, {type: dense, units: 3}]`}},
		"row counts, collectives and conditionals": {image, []string{plugins, "model=[flatten, {type: dense, units: 3}, hosted]"}},
	} {
		rows := func(count int) *tensor.Tensor { return random(c.x.DType, 11, append([]int{count}, c.x.Shape...)...) }
		model := open(t, train(t, save(t, tensors{"x": rows(24), "y": random(tensor.Int32, 3, 24)}), c.sets...).Dir, 50)
		path := export(t, model, 0)
		for _, x := range []*tensor.Tensor{rows(1), rows(13)} {
			want := predict(t, model, x)
			runtime.Add(t, path, tensors{"x": x}, func(result tooltest.ONNXResult) {
				if err := result.Differs("y", want, 1e-4); err != nil {
					t.Errorf("%s with %d rows: %v", name, x.Shape[0], err)
				}
			})
		}
		tooltest.Check(t, model.Close())
	}
	runtime.Finish(t)
}

func TestAnExportedTableModel(t *testing.T) {
	t.Parallel()
	runtime := tooltest.NeedONNXRuntime(t)
	source := write(t, filepath.Join(t.TempDir(), "t.csv"), "size,colour,label\n1.5,red,cat\n4,blue,dog\n2,red,eel\n7,blue,cat\n")
	model := open(t, train(t, source, "data.scale=3", "data.standardize=true").Dir, 0)
	path := filepath.Join(t.TempDir(), "y.safetensors")
	_, err := model.PredictFile(t.Context(), source, path)
	tooltest.Check(t, err)
	want := read(t, path)["y"]
	x := tensor.FromFloat64s(tensor.Float32, tensor.Shape{4, 3}, []float64{1.5, 0, 1, 4, 1, 0, 2, 0, 1, 7, 1, 0})
	if y, err := model.Predict(t.Context(), tensor.View[float32](x.Data)); err != nil || !reflect.DeepEqual(y, tensor.View[float32](want.Data)) {
		t.Errorf("from memory got %v, %v; want %v", y, err, want.Float64s())
	}
	runtime.Add(t, export(t, model, 4), tensors{"x": x}, func(result tooltest.ONNXResult) {
		tooltest.Check(t, result.Differs("y", want, 1e-4))
		if _, err := data.ParseEncoding([]byte(result.Metadata[data.EncodingKey])); err != nil || result.Metadata["trainhost.classes"] != `["cat","dog","eel"]` {
			t.Errorf("the metadata is %v: %v", result.Metadata, err)
		}
	})
	runtime.Finish(t)
}

func TestPythonReadsTheWeights(t *testing.T) {
	t.Parallel()
	python := tooltest.NeedPython(t, "onnx", "safetensors")
	dir := train(t, "random:9x7x2:3", convolutional).Dir
	path := filepath.Join(dir, "model.safetensors")
	type array struct {
		DType  string
		Shape  []int
		Values []float64
	}
	var found [2]map[string]array
	tooltest.Check(t, json.Unmarshal(python.Run(t, "testdata/weights.py", path, export(t, open(t, dir, 0), 0)), &found))
	want := map[string]array{}
	for name, weight := range read(t, path) {
		want[name] = array{weight.DType.String(), append([]int{}, weight.Shape...), weight.Float64s()}
	}
	if !reflect.DeepEqual(found[0], want) {
		t.Errorf("safetensors read %v, want %v", found[0], want)
	}
	for _, name := range []string{"conv2d/kernel", "batch_norm/moving_variance", "dense/bias"} {
		if got, ok := found[1][name]; !ok || !reflect.DeepEqual(got, want[name]) {
			t.Errorf("the initializer %s is %v, want %v", name, got, want[name])
		}
	}
}

func TestABatchSizeThatMeansAllRows(t *testing.T) {
	t.Parallel()
	source := save(t, tensors{"x": random(tensor.Float32, 1, 4, 2000), "y": random(tensor.Int32, 3, 4)})
	model := open(t, train(t, source, "train.batch_size=1000000000").Dir, 0)
	export(t, model, 0)
	if y := predict(t, model, random(tensor.Float32, 1, 2, 2000)); !y.Shape.Equal(tensor.Shape{2, 3}) {
		t.Errorf("got %v", y.Type())
	}
}

func TestWhatCannotBeExported(t *testing.T) {
	t.Parallel()
	for layer, want := range map[string]string{
		"with_kernel":     `the Wasm kernel "copy" cannot be exported`,
		"noisy":           "it draws random numbers at inference",
		"special_for_one": "it computes something else for batches of 101 and 1,",
	} {
		model := open(t, train(t, "random:4:3", testLayers(t), "model=[{type: "+layer+", name: odd}, {type: dense, units: 3}]").Dir, 0)
		dir := t.TempDir()
		wantError(t, model.Export(t.Context(), filepath.Join(dir, "m.onnx"), host.ExportOptions{}), `in "odd", `+layer+" (layers.wasm): "+want)
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("a failed export left %v", left)
		}
		predict(t, model, random(tensor.Float32, 1, 3, 4))
	}
}
