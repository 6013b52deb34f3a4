package host_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/trainhost/trainhost/host"
)

// rectangles has two inputs and two targets, and no x or y.
type rectangles struct{}

func (rectangles) Shape() (rows int, x, y []int) { return 64, nil, nil }

func (rectangles) ReadRow(context.Context, int, []float32, []float32) error {
	return errors.ErrUnsupported
}

func (rectangles) Columns() map[string][]int {
	return map[string][]int{"width": {1}, "height": {1}, "perimeter": {1}, "overhang": {1}}
}

func (rectangles) ReadColumn(_ context.Context, name string, row int, values []float32) error {
	width, height := float32(row%8)/8, float32(row/8)/8
	columns := map[string]float32{"width": width, "height": height, "perimeter": 2 * (width + height), "overhang": width - height}
	values[0] = columns[name]
	return nil
}

const rectanglesJob = `
model:
  - {type: concat, name: sides, inputs: ["input:width", "input:height"]}
  - {type: dense, name: around, units: 1, inputs: [sides]}
  - {type: dense, name: wider, units: 1, inputs: [sides]}
loss:
  - {type: mse, host: {output: around, target: perimeter}}
  - {type: mse, host: {output: wider, target: overhang}}
optimizer: {type: sgd, learning_rate: 0.4}
data: {train: "supplied:rectangles"}
train: {batch_size: 16, epochs: 50}
`

func ExampleModel_PredictColumns() {
	ctx := context.Background()
	job, err := host.ParseJob("rectangles.yaml", []byte(rectanglesJob))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	_, err = host.Train(ctx, job, host.Options{Dir: dir, Data: map[string]host.Dataset{"rectangles": rectangles{}}})
	if err != nil {
		fmt.Println(err)
		return
	}

	model, err := host.Open(ctx, dir, host.OpenOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer model.Close()
	outputs, err := model.PredictColumns(ctx, map[string][]float32{"width": {0.5, 0.2}, "height": {0.25, 0.7}})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, output := range model.Outputs() {
		fmt.Printf("%s %.2f\n", output.Name, outputs[output.Name])
	}
	// Output:
	// around [1.50 1.80]
	// wider [0.25 -0.50]
}
