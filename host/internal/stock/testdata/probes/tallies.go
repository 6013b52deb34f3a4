package probes

import "github.com/trainhost/trainhost/abi/guest"

func init() { guest.RegisterTallyMetric("last_error", lastError{}, guest.Info{}) }

// lastError depends on the order of the rows, and never reads its mask.
type lastError struct{}

func (lastError) Tally(predictions, labels, _ guest.Tensor) guest.Tally {
	return guest.Tally{Rows: []guest.Tensor{predictions.Sub(labels)}}
}

func (lastError) Result(tally guest.Tally) guest.Tensor {
	errors := tally.Rows[0]
	return errors.Slice(0, errors.Dim(0)-1, errors.Dim(0))
}
