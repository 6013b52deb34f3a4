package conformance

import (
	"bytes"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/model"
	"github.com/trainhost/trainhost/internal/format/checkpoint"
)

var restoreCheck = check{
	name:     "restore",
	expected: "the same bits after resuming from a checkpoint in a new host as in a run that goes on",
	fix:      hiddenStateFix,
	run: func(s *subject) error {
		const saveAfter = 2
		batches := usualBatches()
		// The second setup gives a replica-local variable unequal copies.
		for _, setup := range []setup{{}, {replicas: 2}} {
			var file bytes.Buffer
			var unbroken history
			err := s.withRig(setup, func(r *rig) (err error) {
				if _, err = r.run(batches[:saveAfter]...); err != nil {
					return err
				}
				if err = r.save(&file); err != nil {
					return err
				}
				unbroken, err = r.run(batches[saveAfter:]...)
				return err
			})
			if err != nil && setup.replicas > 1 {
				return nil // the replicas check reports it
			} else if err != nil {
				return err
			}
			// An instance is slow to make, and the determinism check has new ones for every variant.
			if setup.replicas == 0 && !s.isVariant {
				s.registry.Release()
			}
			resumed, err := s.resume(setup, file.Bytes(), batches[saveAfter:])
			if err == nil {
				err = resumed.differsFrom(unbroken, sameBits).against("in the unbroken run", "")
			}
			if err != nil {
				return err
			}
		}
		return nil
	},
}

// save writes a checkpoint as a job does.
func (r *rig) save(file *bytes.Buffer) error {
	if r.is(abi.KindMethod) {
		state, err := r.training.Snapshot(r.ctx)
		if err != nil {
			return inapplicable("its weights are not finite")
		}
		return state.Encode(file)
	}
	variables, err := model.SnapshotVariables(r.ctx, r.strategy)
	if err != nil {
		return err
	}
	if len(variables) == 0 {
		return noVariables
	}
	state := checkpoint.State{Step: int64(r.trained), Batches: int64(r.trained), Variables: variables}
	return state.Encode(file)
}

// resume runs batches on a new rig that starts from a checkpoint.
func (s *subject) resume(setup setup, file []byte, batches []batch) (seen history, err error) {
	state, err := checkpoint.Decode(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	err = s.withRig(setup, func(r *rig) error {
		if err := r.load(state, batches[0]); err != nil {
			return err
		}
		seen, err = r.run(batches...)
		return err
	})
	return seen, err
}

// load prepares a new rig for its next batch, and restores a checkpoint.
func (r *rig) load(state *checkpoint.State, next batch) error {
	r.trained = int(state.Batches)
	if r.is(abi.KindMethod) {
		if err := r.prepareMethod(next); err != nil {
			return err
		}
		return r.training.Restore(state)
	}
	if _, err := r.prepare(next); err != nil {
		return err
	}
	return model.RestoreVariables(r.strategy, state.Variables)
}
