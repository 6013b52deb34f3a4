package host_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/trainhost/trainhost/host"
)

// line is 64 points on y = 2x + 1.
type line struct{}

func (line) Shape() (rows int, x, y []int) { return 64, []int{1}, []int{1} }

func (line) ReadRow(_ context.Context, row int, x, y []float32) error {
	x[0] = float32(row)/32 - 1
	y[0] = 2*x[0] + 1
	return nil
}

const lineJob = `
model: [{type: dense, units: 1}]
loss: mse
optimizer: {type: sgd, learning_rate: 0.3}
data: {train: "supplied:line"}
train: {batch_size: 16, epochs: 10}
`

func ExampleDataset() {
	job, err := host.ParseJob("line.yaml", []byte(lineJob))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	result, err := host.Train(context.Background(), job, host.Options{Dir: dir, Data: map[string]host.Dataset{"line": line{}}})
	fmt.Printf("loss %.4f after %d steps, error %v\n", result.Loss, result.Step, err)
	// Output: loss 0.0000 after 40 steps, error <nil>
}

func ExampleTrain_resume() {
	job, err := host.ParseJob("line.yaml", []byte(lineJob))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	stop := make(chan struct{})
	options := host.Options{Dir: dir, Resume: true, Stop: stop, Data: map[string]host.Dataset{"line": line{}}}
	options.Progress = func(p host.Progress) {
		if p.Step == 7 {
			close(stop)
		}
	}
	result, err := host.Train(context.Background(), job, options)
	fmt.Println(result.Step, errors.Is(err, host.ErrStopped))

	options.Stop = nil
	result, err = host.Train(context.Background(), job, options)
	fmt.Println(result.FirstStep, "to", result.Step, err)
	// Output:
	// 7 true
	// 7 to 40 <nil>
}

func ExampleJobError() {
	job, err := host.ParseJob("uploads/job.yaml", []byte(`
model: [{type: dense, units: 1}]
loss: mse
optimizer: sgd
data: {train: ../secrets.csv}`))
	if err != nil {
		log.Fatal(err)
	}
	root, err := os.MkdirTemp("", "uploads")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(root)
	_, err = host.Train(context.Background(), job, host.Options{Root: root})
	if mistake, ok := errors.AsType[*host.JobError](err); ok {
		fmt.Println("refused line", mistake.Line, "of", mistake.Origin)
	}
	// Output: refused line 5 of uploads/job.yaml
}
