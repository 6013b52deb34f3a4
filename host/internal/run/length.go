package run

import (
	"sort"

	"github.com/trainhost/trainhost/internal/job"
)

// checkLength refuses a job that ends before its checkpoint, or that lengthens a run past the step at which a schedule
// has fallen to 0. A job that is written so from its start keeps TensorFlow's meaning, and is told.
func checkLength(spec *job.Job, at *position, prior priorRun, log notices) error {
	if at.left(at.batches) < 0 {
		return job.Position{}.Errorf("the run in %s is at step %d in epoch %d, which is past the job's end; raise --epochs or --steps",
			prior.dir.Path, at.Step, at.Epoch)
	}
	steps := func(t job.Train) int64 { return int64(t.Steps) + int64(t.Epochs)*at.perEpoch/int64(t.Accumulate) }
	isLengthened := prior.resumed != nil && steps(spec.Train) > steps(prior.resumed.job.Train)
	for _, schedule := range schedulesOf(spec.Optimizer) {
		_, decays := schedule.Options["decay_steps"]
		if !decays || at.Steps <= at.Step || !isSpent(schedule, at.Steps-1) {
			continue
		}
		spent := sort.Search(int(at.Steps), func(step int) bool { return isSpent(schedule, int64(step)) })
		const problem = "the learning rate's %s is 0 after step %d, so the steps from there to %d would learn nothing; " +
			"raise its decay_steps"
		if isLengthened {
			return spec.Optimizer.Pos.Errorf(problem+", or give another learning_rate", schedule.Type, spent, at.Steps)
		}
		log.warn(problem, schedule.Type, spent, at.Steps)
	}
	return nil
}

func schedulesOf(optimizer job.Optimizer) []job.Schedule {
	schedules := []job.Schedule{optimizer.LearningRate}
	for _, group := range optimizer.Groups {
		if group.LearningRate != nil {
			schedules = append(schedules, *group.LearningRate)
		}
	}
	return schedules
}

// isSpent looks at the next step too, since a warm-up starts at 0 and a cycle passes through it.
func isSpent(schedule job.Schedule, step int64) bool {
	return schedule.At(step) == 0 && schedule.At(step+1) == 0
}
