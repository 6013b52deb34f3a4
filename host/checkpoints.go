package host

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
)

// checkpointer writes a run's checkpoints, one at a time, while training goes on.
type checkpointer struct {
	dir  *rundir.Dir
	keep int
	// job and data are the same in all of them.
	job  string
	data func() (string, error)

	// step and batches are those of the latest one.
	step, batches int64
	// writing delivers the result of the write in progress, and is nil if there is none. queued comes next.
	writing chan error
	queued  *checkpoint.State

	// busy is the memory of the copy that is being written, and idle that of the next. They are used again, which leaves no garbage.
	busy, idle map[string][]*tensor.Tensor
}

// detach moves the state's variables out of the device's memory. It overwrites a queued state's, so offer must follow.
func (c *checkpointer) detach(state *checkpoint.State) {
	if c.idle == nil {
		c.idle = map[string][]*tensor.Tensor{}
	}
	for name, views := range state.Variables {
		for replica, view := range views {
			if replica == len(c.idle[name]) {
				c.idle[name] = append(c.idle[name], tensor.New(view.DType, view.Shape))
			}
			copy(c.idle[name][replica].Data, view.Data)
		}
	}
	state.Variables = c.idle
}

// offer has state written unless a newer one replaces it first, so that short epochs never wait for the disk.
func (c *checkpointer) offer(state *checkpoint.State) error {
	c.queued, c.step, c.batches = state, state.Step, state.Batches
	if err := c.dir.Metrics.Flush(); err != nil {
		c.queued = nil
		return fmt.Errorf("%w: %w", ErrCheckpoint, err)
	}
	return c.poll()
}

// add has state written after all the earlier ones.
func (c *checkpointer) add(state *checkpoint.State) error {
	if err := c.wait(); err != nil {
		return err
	}
	return c.offer(state)
}

// poll reports a write that has failed, and starts the next if it can.
func (c *checkpointer) poll() error {
	if c.writing != nil && len(c.writing) == 0 {
		return nil
	}
	return c.advance()
}

// wait returns when nothing is left to write.
func (c *checkpointer) wait() error {
	for c.writing != nil {
		if err := c.advance(); err != nil {
			return err
		}
	}
	return nil
}

func (c *checkpointer) advance() error {
	state, previous := c.queued, c.writing
	if state != nil || previous != nil { // a write starts on idle, or ends on busy, or both
		c.busy, c.idle = c.idle, c.busy
	}
	if c.queued, c.writing = nil, nil; previous != nil {
		if err := <-previous; err != nil {
			return fmt.Errorf("%w: %w; any earlier one is unharmed, so cure that and resume", ErrCheckpoint, err)
		}
	}
	if state != nil {
		done := make(chan error, 1)
		c.writing = done
		go func() {
			data, err := c.data()
			if state.Job, state.Data = c.job, data; err == nil {
				err = c.dir.SaveCheckpoint(state, c.keep)
			}
			done <- err
		}()
	}
	return nil
}

// snapshot is view for a state that stays valid until the next update.
func (l *loop) snapshot(ctx context.Context) (*checkpoint.State, error) {
	state, err := l.view(ctx)
	if err == nil {
		l.model.Pin(state)
	}
	return state, err
}

// view returns the state of the run, which must be between steps. It is valid until the next batch.
func (l *loop) view(ctx context.Context) (*checkpoint.State, error) {
	s, err := l.model.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	s.Loss, s.LearningRate = checkpoint.Number(l.progress.Loss), checkpoint.Number(l.progress.LearningRate)
	s.Records, s.Latest, s.Watch, s.BestWeights = l.dir.Metrics.Records(), l.latest, l.watch, l.bestWeights
	return s, l.checkMirrored(ctx, s)
}

// continueFrom is the reverse of snapshot, but for the model, which prepare has restored.
func (l *loop) continueFrom(s *checkpoint.State) {
	l.batches, l.latest = s.Batches, s.Latest
	l.progress = Progress{
		Step: s.Step, FirstStep: s.Step, Epoch: int((s.Batches + l.perEpoch - 1) / l.perEpoch),
		Loss: float64(s.Loss), LearningRate: float64(s.LearningRate),
	}
	if s.Watch.Goal == l.watch.Goal && s.Watch.Best != nil {
		l.watch, l.bestWeights = s.Watch, s.BestWeights
	}
	s.BestWeights = nil // or they would outlive the next best
}

// checkpoint saves the run as it is, unless that is already saved. Training goes on
// meanwhile if there is room for a copy, and need not even wait for the last write if there is room for two.
func (l *loop) checkpoint(ctx context.Context) error {
	c := &l.checkpoints
	if l.batches == c.batches {
		return nil
	}
	if l.job.Train.CheckpointEvery > 0 || !l.model.HasRoomForCheckpoints(2) {
		if err := c.wait(); err != nil {
			return err
		}
	}
	state, err := l.view(ctx)
	if err != nil {
		return err
	}
	if !l.leads() || !l.model.HasRoomForCheckpoints(1) { // the other ranks write nothing
		return cmp.Or(c.offer(state), c.wait())
	}
	if !l.model.SnapshotsAreCopies() {
		c.detach(state)
	}
	return c.offer(state)
}

func (l *loop) checkpointIfDue(ctx context.Context) error {
	c, every := &l.checkpoints, int64(l.job.Train.CheckpointEvery)
	if (every > 0 && l.progress.Step/every > c.step/every) || (every == 0 && l.batches/l.perEpoch > c.batches/l.perEpoch) {
		return l.checkpoint(ctx)
	}
	return c.poll()
}
