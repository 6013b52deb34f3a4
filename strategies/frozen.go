package strategies

import (
	"cmp"

	"github.com/trainhost/trainhost/internal/tensor"
)

// Freeze lets the device read a variable from the memory that its supplier gives, in the dtype stored. No program may have been
// compiled with the variable, and none may update it. It does nothing if the device cannot, or the variable has another value.
func (s *Strategy) Freeze(v *Variable, stored tensor.DType) {
	isExact := stored == v.DType || (stored.IsHalf() && v.DType == tensor.Float32)
	if isExact && stored.IsFloat() && s.Device().ReadsInPlace() && !v.Local && v.restored == nil && v.position >= s.initialized {
		v.storage.Stored = stored
	}
}

// Thaw undoes Freeze, unless the device has the variable already. Programs that read it must be compiled again.
func (s *Strategy) Thaw(v *Variable) {
	if v.position >= s.initialized {
		v.storage.Stored = 0
	}
}

// Stored returns the dtype that a frozen variable's supplier must give, and 0 for any other variable.
func (v *Variable) Stored() tensor.DType { return v.storage.Stored }

// StoredBytes returns the size of one copy of the variable, in the dtype that it is kept in.
func (v *Variable) StoredBytes() int { return v.Shape.Size() * cmp.Or(v.Stored(), v.DType).Size() }

// WatchFrozen sets what tells whether the memory of frozen variables still holds their values. It is asked around each run.
func (s *Strategy) WatchFrozen(check func() error) { s.frozenCheck = check }

func (s *Strategy) checkFrozen() error {
	if s.frozenCheck == nil {
		return nil
	}
	return s.frozenCheck()
}
