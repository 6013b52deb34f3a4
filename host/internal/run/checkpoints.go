package run

import (
	"cmp"
	"io"
	"sync"

	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

// checkpointer decides when a run is saved. Training goes on during a write if there is room
// for a copy of the variables, and need not even wait for the write before if there is room for two.
type checkpointer struct {
	writer *checkpointWriter
	model  *model.Model
	// every is train.checkpoint_every, in steps. 0 means after each epoch.
	every int64
	leads bool
	// step and batches are those of the latest checkpoint.
	step, batches int64
	// securingErr is the failure of secure.
	securingErr error
}

func newCheckpointer(dir *rundir.Dir, e *engine, s *splits, jobText string, at *position, leads bool) *checkpointer {
	writer := &checkpointWriter{
		dir:         dir,
		keep:        e.job.Train.KeepCheckpoints,
		job:         jobText,
		fingerprint: sync.OnceValues(s.train.Fingerprint),
	}
	every := int64(e.job.Train.CheckpointEvery)
	return &checkpointer{writer: writer, model: e.model, every: every, leads: leads, step: at.Step, batches: at.batches}
}

func (c *checkpointer) isDue(at *position) bool {
	if c.every > 0 {
		return at.Step/c.every > c.step/c.every
	}
	return at.batches/at.perEpoch > c.batches/at.perEpoch
}

// has reports whether the latest checkpoint is of that position.
func (c *checkpointer) has(at *position) bool { return at.batches == c.batches }

// makeRoom comes before the snapshot for save. A job that names its interval gets every checkpoint, so it waits too.
func (c *checkpointer) makeRoom() error {
	if c.every > 0 || !c.model.HasRoomForCheckpoints(2) {
		return c.wait()
	}
	return nil
}

// save returns once the next batch can no longer harm the state.
func (c *checkpointer) save(state *checkpoint.State) error {
	c.step = state.Step
	c.batches = state.Batches
	if len(state.Streams) > 0 {
		return c.saveTogether(state)
	}
	if !c.leads || !c.model.HasRoomForCheckpoints(1) { // the other ranks write nothing
		return cmp.Or(c.writer.offer(state), c.wait())
	}
	if !c.model.SnapshotsAreCopies() {
		c.writer.detach(state)
	}
	return c.writer.offer(state)
}

// saveTogether writes a state whose streams come from all ranks. Each must read every stream once, in the file's order,
// also where it writes nothing or its write has failed.
func (c *checkpointer) saveTogether(state *checkpoint.State) error {
	for name, stream := range state.Streams {
		isRead := false
		state.Streams[name] = checkpoint.Stream{Type: stream.Type, WriteTo: func(w io.Writer) error {
			if isRead {
				return nil
			}
			isRead = true
			return stream.WriteTo(w)
		}}
	}
	err := cmp.Or(c.writer.offer(state), c.wait())
	if err != nil || !c.leads {
		return cmp.Or(err, state.Encode(io.Discard))
	}
	return nil
}

// secure comes before the ending of a run. A rank that fails in the last evaluation can no longer give its share of the
// optimizer's state, so such a state is saved now, and saveLast copies the shares from that file. It reports a failure.
func (c *checkpointer) secure(state *checkpoint.State) {
	if len(state.Streams) == 0 {
		return
	}
	c.securingErr = c.saveTogether(state)
	if c.securingErr == nil && c.leads {
		c.securingErr = c.writer.dir.Checkpoints().Reread(state)
	}
}

// saveLast writes a state after all the earlier ones, and waits for that.
func (c *checkpointer) saveLast(state *checkpoint.State) error {
	if err := cmp.Or(c.securingErr, c.wait()); err != nil {
		return err
	}
	return cmp.Or(c.writer.offer(state), c.wait())
}

// poll reports a write that has failed.
func (c *checkpointer) poll() error { return c.writer.poll() }

// wait returns when nothing is left to write.
func (c *checkpointer) wait() error { return c.writer.wait() }
