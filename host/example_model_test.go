package host_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/trainhost/trainhost/host"
)

// trainFruit returns the directory of a finished run. Its model tells fruit apart by weight, width, sugar and skin colour.
func trainFruit() string {
	job, err := host.LoadJob("../examples/tables/classification.yaml")
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "run")
	if err == nil {
		_, err = host.Train(context.Background(), job, host.Options{Dir: dir})
	}
	if err != nil {
		log.Fatal(err)
	}
	return dir
}

func ExampleOpen() {
	ctx, dir := context.Background(), trainFruit()
	defer os.RemoveAll(dir)

	model, err := host.Open(ctx, dir, host.OpenOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer model.Close()

	test, err := model.Evaluate(ctx, "") // the run's own test split
	fmt.Println(test.Accuracy > 0.8, err)

	fmt.Println(model.PredictFile(ctx, "../examples/tables/fruit.csv", filepath.Join(dir, "fruit.csv")))
	fmt.Println(model.Export(ctx, filepath.Join(dir, "fruit.onnx"), host.ExportOptions{}))
	// Output:
	// true <nil>
	// 400 <nil>
	// <nil>
}

func ExampleModel_Predict() {
	ctx, dir := context.Background(), trainFruit()
	defer os.RemoveAll(dir)

	model, err := host.Open(ctx, dir, host.OpenOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer model.Close()

	// Three numbers, then the skin as one of green, purple and red.
	logits, err := model.Predict(ctx, []float32{59, 4.6, 16.7, 0, 1, 0})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(model.Classes()[slices.Index(logits, slices.Max(logits))])
	// Output: plum
}

func ExampleModel_PredictRows() {
	ctx, dir := context.Background(), trainFruit()
	defer os.RemoveAll(dir)

	model, err := host.Open(ctx, dir, host.OpenOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer model.Close()

	predictions, err := model.PredictRows(ctx, []host.Row{
		{"weight_g": 59, "width_cm": 4.6, "sugar_percent": nil, "skin": "purple"},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	first := predictions["y"][0]
	fmt.Println(first.Class, slices.Max(first.Values) > 0.5)
	// Output: plum true
}
