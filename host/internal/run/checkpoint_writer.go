package run

import (
	"fmt"

	"github.com/trainhost/trainhost/host/internal/rundir"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
	"github.com/trainhost/trainhost/internal/tensor"
)

// checkpointWriter writes a run's checkpoints, one at a time, while training goes on.
type checkpointWriter struct {
	dir  *rundir.Dir
	keep int
	// job and the training data's fingerprint are the same in all of them.
	job         string
	fingerprint func() (string, error)

	// writing delivers the result of the write in progress, and is nil if there is none. queued comes next.
	writing chan error
	queued  *checkpoint.State

	// busy is the memory of the copy that is being written, and idle that of the next. They are used again, which leaves no garbage.
	busy, idle map[string][]*tensor.Tensor
}

// detach moves the state's variables out of the device's memory. It overwrites a queued state's, so offer must follow.
func (w *checkpointWriter) detach(state *checkpoint.State) {
	if w.idle == nil {
		w.idle = map[string][]*tensor.Tensor{}
	}
	for name, views := range state.Variables {
		for replica, view := range views {
			if replica == len(w.idle[name]) {
				w.idle[name] = append(w.idle[name], tensor.New(view.DType, view.Shape))
			}
			copy(w.idle[name][replica].Data, view.Data)
		}
	}
	state.Variables = w.idle
}

// offer has state written unless a newer one replaces it first, so that short epochs never wait for the disk.
func (w *checkpointWriter) offer(state *checkpoint.State) error {
	if err := w.dir.Metrics.Flush(); err != nil {
		w.queued = nil
		return fmt.Errorf("%w: %w", ErrCheckpoint, err)
	}
	w.queued = state
	return w.poll()
}

// poll reports a write that has failed, and starts the next if it can.
func (w *checkpointWriter) poll() error {
	if w.writing != nil && len(w.writing) == 0 {
		return nil
	}
	return w.advance()
}

// wait returns when nothing is left to write.
func (w *checkpointWriter) wait() error {
	for w.writing != nil {
		if err := w.advance(); err != nil {
			return err
		}
	}
	return nil
}

// advance waits for the write in progress, and starts that of the queued state.
func (w *checkpointWriter) advance() error {
	state, previous := w.queued, w.writing
	w.queued = nil
	w.writing = nil
	if state != nil || previous != nil { // a write starts on idle, or ends on busy, or both
		w.busy, w.idle = w.idle, w.busy
	}
	if previous != nil {
		if err := <-previous; err != nil {
			return fmt.Errorf("%w: %w; any earlier one is unharmed, so cure that and resume", ErrCheckpoint, err)
		}
	}
	if state != nil {
		done := make(chan error, 1)
		w.writing = done
		go func() { done <- w.write(state) }()
	}
	return nil
}

func (w *checkpointWriter) write(state *checkpoint.State) error {
	fingerprint, err := w.fingerprint()
	if err != nil {
		return err
	}
	state.Job = w.job
	state.Data = fingerprint
	return w.dir.SaveCheckpoint(state, w.keep)
}
