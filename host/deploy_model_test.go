package host_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainhost/trainhost/host"
	"github.com/trainhost/trainhost/internal/format/npy"
	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func TestARunWorksAfterAMove(t *testing.T) {
	t.Parallel()
	x, y := random(tensor.Float32, 9, 21, 4), random(tensor.Int32, 3, 21)
	both := tensors{"x_train": random(tensor.Float32, 5, 24, 4), "y_train": random(tensor.Int32, 3, 24), "x_test": x, "y_test": y}
	source := save(t, both)
	trained := train(t, source, "model=[batch_norm, {type: dense, units: 3}]", "data.standardize=true", "data.scale=2",
		"strategy={type: tpu, replicas: 2, device: reference}")
	moved := filepath.Join(t.TempDir(), "moved")
	tooltest.Check(t, os.Rename(trained.Dir, moved))
	model := open(t, moved, 5)
	evaluate := func(source string) {
		t.Helper()
		got, err := model.Evaluate(t.Context(), source)
		if err != nil || !(math.Abs(got.Loss-trained.Test.Loss) < 1e-5) || got.Accuracy != trained.Test.Accuracy {
			t.Errorf("got %v, %v; want %v", got, err, *trained.Test)
		}
	}
	evaluate("")
	tooltest.Check(t, os.Remove(source))
	evaluate(save(t, both))
	_, err := model.Evaluate(t.Context(), "")
	wantJobError(t, err, source, "name the data with --data")

	// The loss of the predictions is the run's, so they are in order and prepared alike.
	outputs, loss := predict(t, model, x), 0.0
	for row := range 21 {
		logits := outputs.Rows(row, row+1).Float64s()
		loss += (math.Log(math.Exp(logits[0])+math.Exp(logits[1])+math.Exp(logits[2])) - logits[int(y.At(row))]) / 21
	}
	if !(math.Abs(loss-trained.Test.Loss) < 1e-5) {
		t.Errorf("the predictions have the loss %v, want %v", loss, trained.Test.Loss)
	}

	path := filepath.Join(t.TempDir(), "y.npy")
	_, err = model.PredictFile(t.Context(), save(t, both), path)
	tooltest.Check(t, err)
	var want bytes.Buffer
	tooltest.Check(t, npy.Write(&want, outputs))
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want.Bytes()) {
		t.Error("the .npy file differs from the .safetensors one")
	}

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if got, err := model.Predict(t.Context(), tensor.View[float32](x.Data)); err != nil || !slices.Equal(got, tensor.View[float32](outputs.Data)) {
				t.Errorf("from memory got %v, %v", got, err)
			}
		})
	}
	callers.Wait()
}

func TestImagesGetTheirFileAndClass(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for shade, class := range []string{"=dark", "light"} {
		picture := image.NewGray(image.Rect(0, 0, 2, 2))
		copy(picture.Pix, bytes.Repeat([]byte{byte(255 * shade)}, 4))
		var file bytes.Buffer
		tooltest.Check(t, errors.Join(png.Encode(&file, picture), os.Mkdir(filepath.Join(root, class), 0o777)))
		write(t, filepath.Join(root, class, "a.png"), file.String())
	}
	model := open(t, train(t, root, "model=[flatten, {type: dense, units: 2}]", "train.steps=100").Dir, 1)
	path := filepath.Join(t.TempDir(), "y.csv")
	_, err := model.PredictFile(t.Context(), root, path)
	tooltest.Check(t, err)
	text, _ := os.ReadFile(path)
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil || len(rows) != 3 || strings.Join(rows[0], " ") != "file class y_=dark y_light" || rows[1][1] != "'=dark" || rows[2][1] != "light" ||
		!strings.HasSuffix(filepath.ToSlash(rows[2][0]), "light/a.png") {
		t.Errorf("got %q, %v", rows, err)
	}
}

func TestBadCalls(t *testing.T) {
	t.Parallel()
	ids := random(tensor.Int32, 5, 20, 2)
	source := save(t, tensors{"x": ids, "y": random(tensor.Int32, 3, 20)})
	dir := train(t, source, "model=[{type: embedding, input_dim: 5, output_dim: 2}, flatten, {type: dense, units: 3}]").Dir
	model, ctx := open(t, dir, 0), t.Context()

	_, err := model.Evaluate(ctx, "")
	wantJobError(t, err, "the run has no test split")
	_, err = model.Evaluate(ctx, save(t, tensors{"x": ids}))
	wantJobError(t, err, "labels")
	_, err = model.Predict(ctx, []float32{1, 2, 3})
	wantError(t, err, "3 values are not whole rows of the shape [2]")
	_, err = model.Predict(ctx, []float32{1, 2.5})
	wantError(t, err, "has 2.5 in x, but the model takes whole numbers")
	if y, err := model.Predict(ctx, nil); len(y) > 0 || err != nil {
		t.Errorf("no rows gave %v, %v", y, err)
	}

	out := write(t, filepath.Join(t.TempDir(), "y.csv"), "earlier")
	for path, want := range map[string]string{
		out + ".txt": "use .csv, .parquet, .npy or .safetensors", source: "would replace", filepath.Join(dir, "model.safetensors"): "would replace",
	} {
		_, err = model.PredictFile(ctx, source, path)
		wantJobError(t, err, want)
	}
	ids.Set(2*17, 5)
	_, err = model.PredictFile(ctx, save(t, tensors{"x": ids}), out)
	wantError(t, err, "row 17 of", "index 5 is out of range")
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, err = model.PredictFile(cancelled, source, out); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}
	left, _ := os.ReadDir(filepath.Dir(out))
	if text, _ := os.ReadFile(out); string(text) != "earlier" || len(left) != 1 {
		t.Errorf("failures left %v, and %q in the output", left, text)
	}

	tooltest.Check(t, model.Close())
	_, err = model.Evaluate(ctx, source)
	wantError(t, err, "closed")
}

func TestBadRuns(t *testing.T) {
	t.Parallel()
	good := train(t, "random:4:3").Dir
	stock := filepath.Join(good, "plugins", "stock.wasm")
	edit := func(name, old, replacement string) {
		text, _ := os.ReadFile(name)
		write(t, name, strings.Replace(string(text), old, replacement, 1))
	}
	const jobFile, modelFile = "job.yaml", "model.safetensors"
	for _, c := range []struct {
		file, want string
		damage     func(path string) error
	}{
		{".", "cannot open the run directory", os.RemoveAll},
		{jobFile, "not a run directory", os.Remove},
		{modelFile, "has not finished", os.Remove},
		{modelFile, "the run is damaged", func(path string) error { return os.Truncate(path, 20) }},
		{modelFile, "no run has written it", func(path string) error { return safetensors.Write(path, read(t, path)) }},
		{modelFile, `lacks the variable "dense/bias"`, func(path string) error { edit(path, "dense/bias", "dense/bios"); return nil }},
		{jobFile, "does not belong", func(path string) error { edit(path, "units: 3", "units: 4"); return nil }},
		{jobFile, "outside the run directory", func(path string) error { edit(path, "plugins/stock.wasm", filepath.ToSlash(stock)); return nil }},
		{jobFile, "outside the run directory", func(path string) error { edit(path, "plugins/", "plugins/../../"); return nil }},
		{"plugins/stock.wasm", "has changed", func(path string) error { return os.Truncate(path, 20) }},
		{"plugins/stock.wasm", "stock.wasm", os.Remove},
		{"plugins/stock.wasm", "outside the run directory", func(path string) error { return errors.Join(os.Remove(path), os.Symlink(stock, path)) }},
	} {
		t.Run(c.want, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "run")
			tooltest.Check(t, os.CopyFS(dir, os.DirFS(good)))
			err := c.damage(filepath.Join(dir, c.file))
			if _, noLinks := errors.AsType[*os.LinkError](err); noLinks {
				t.Skip(err)
			}
			tooltest.Check(t, err)
			_, err = host.Open(t.Context(), dir, host.OpenOptions{})
			wantJobError(t, err, c.want)
		})
	}
}
