package host

import (
	"sort"

	"github.com/trainhost/trainhost/internal/job"
)

// checkRateAtEnd refuses to lengthen a run past the step at which a schedule has fallen to 0.
// A job that is written so from its start keeps TensorFlow's meaning, and is told.
func (l *loop) checkRateAtEnd() error {
	optimizer, steps := l.job.Optimizer, l.progress.Steps
	schedules := []job.Schedule{optimizer.LearningRate}
	for _, group := range optimizer.Groups {
		if group.LearningRate != nil {
			schedules = append(schedules, *group.LearningRate)
		}
	}
	for _, schedule := range schedules {
		if _, decays := schedule.Options["decay_steps"]; !decays || steps <= l.progress.Step || !isSpent(schedule, steps-1) {
			continue
		}
		spent := sort.Search(int(steps), func(step int) bool { return isSpent(schedule, int64(step)) })
		const problem = "the learning rate's %s is 0 after step %d, so the steps from there to %d would learn nothing; raise its decay_steps"
		if l.isLengthened() {
			return optimizer.Pos.Errorf(problem+", or give another learning_rate", schedule.Type, spent, steps)
		}
		l.warn(problem, schedule.Type, spent, steps)
	}
	return nil
}

// isSpent looks at the next step too, since a warm-up starts at 0 and a cycle passes through it.
func isSpent(schedule job.Schedule, step int64) bool {
	return schedule.At(step) == 0 && schedule.At(step+1) == 0
}

func (l *loop) isLengthened() bool {
	if l.resumed == nil {
		return false
	}
	steps := func(t job.Train) int64 { return int64(t.Steps) + int64(t.Epochs)*l.perEpoch/int64(t.Accumulate) }
	return steps(l.job.Train) > steps(l.resumed.job.Train)
}
