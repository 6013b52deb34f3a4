package host

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/job"
)

// checkMemory refuses a job that would not fit. Of what it counts, only the data and a resumed checkpoint have been allocated.
func (r *run) checkMemory() error {
	bytes := r.train.Bytes() + r.train.StreamBytes(r.trainPlan())
	counted := []*data.Split{r.train}
	for _, split := range []*data.Split{r.test, r.validation} {
		if split == nil {
			continue
		}
		bytes += split.StreamBytes(r.testPlan())
		if !slices.ContainsFunc(counted, split.SharesRows) {
			bytes += split.Bytes()
		}
		counted = append(counted, split)
	}
	use := model.Use{Data: float64(bytes), Loading: r.initBytes(), Weights: 1}
	if e := r.job.Train.EarlyStopping; e != nil && e.KeepBest {
		use.Weights++
	}
	return r.model.Reserve(use)
}

// initBytes returns the memory that the tensors of train.init take, with those that its rules make of them.
func (r *run) initBytes() float64 {
	info, err := os.Stat(r.job.Train.Init)
	if err != nil || r.resumed != nil { // reading the file will give the error
		return 0
	}
	if len(r.job.Train.InitRules.Transpose) > 0 {
		return 2 * float64(info.Size())
	}
	return float64(info.Size())
}

// dataRoom returns the most bytes that a source may take, beside the weights that are in memory when it is read.
func (r *run) dataRoom() int64 {
	room := r.options.Limits.JobMemory
	if r.resumed != nil {
		for _, copies := range r.resumed.Variables {
			for _, value := range copies {
				room -= int64(len(value.Data))
			}
		}
		for _, value := range r.resumed.BestWeights {
			room -= int64(len(value.Data))
		}
	} else if r.model != nil {
		for _, v := range r.model.Variables() {
			room -= int64(v.Bytes())
		}
	}
	return max(room, 1) // 0 would mean no limit
}

// checkCheckpointSize refuses to read a checkpoint that is larger than the limit.
func (r *run) checkCheckpointSize() error {
	limits, err := r.options.Limits.withDefaults()
	if err != nil {
		return err
	}
	paths, err := r.dir.Checkpoints().Files()
	if err != nil || len(paths) == 0 {
		return err
	}
	latest := paths[len(paths)-1]
	if info, err := os.Stat(latest); err == nil && info.Size() > limits.JobMemory {
		return job.Position{Origin: latest}.Errorf("the checkpoint takes %s of memory, and the limit is %s; raise --max-memory",
			model.FormatBytes(float64(info.Size())), model.FormatBytes(float64(limits.JobMemory)))
	}
	return nil
}

// workload is what one call of a Model's method computes.
type workload struct {
	rows int
	// bytes returns the memory of the rows, and of their batches under that plan.
	bytes func(data.Plan) int
	// compile makes the programs for batches of those sizes.
	compile    func(ctx context.Context, signatures []data.Signature) error
	signatures func(data.Plan) []data.Signature
}

func workloadOf(split *data.Split, compile func(context.Context, []data.Signature) error) workload {
	bytes := func(plan data.Plan) int { return split.Bytes() + split.StreamBytes(plan) }
	return workload{rows: split.Rows(), bytes: bytes, compile: compile, signatures: split.Signatures}
}

// fit prepares a workload with the model's batch size, or else halves that until it fits. The run's testPlan then has the result.
func (m *Model) fit(ctx context.Context, w workload) error {
	r := m.run
	batchSize := &r.job.Train.BatchSize
	var unused int // the saved tensors that no variable has taken
	for _, value := range m.saved.Weights {
		unused += len(value.Data)
	}
	try := func() error {
		plan := r.testPlan()
		if err := r.model.Reserve(model.Use{Data: float64(w.bytes(plan) + unused)}); err != nil {
			return err
		}
		return m.prepare(ctx, func(ctx context.Context) error { return w.compile(ctx, w.signatures(plan)) })
	}
	wanted := max(min(m.batchSize, w.rows), 1)
	*batchSize = wanted
	err := try()
	// The first retry keeps the size, since only the programs of earlier calls may have been in the way.
	for next := wanted; errors.Is(err, model.ErrMemory) && next > 0; next /= 2 {
		if err := r.model.ClosePrograms(); err != nil {
			return err
		}
		*batchSize = next
		err = try()
	}
	if err == nil && *batchSize < wanted {
		r.inform("to stay within --max-memory, the batch size is %d and not %d", *batchSize, wanted)
	}
	return err
}
