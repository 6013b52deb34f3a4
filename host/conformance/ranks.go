package conformance

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/abi"
	"github.com/trainhost/trainhost/host/internal/plugin"
	"github.com/trainhost/trainhost/internal/sandbox"
)

// higherRanks are rows of a sequence and of an image.
var higherRanks = [][]int64{{4, defaultFeatures}, {4, 4, defaultFeatures}}

// inputsOfHigherRank is for a layer that gives no example of its first input, and refuses the vectors that it then gets.
// It returns inputs that the layer takes, or nil, and a line for the report on why they are used.
func (s *subject) inputsOfHigherRank() (inputs []abi.Input, refusal string) {
	if !s.is(abi.KindLayer) || s.inputs[0].Shape != nil || s.options == nil {
		return nil, ""
	}
	_, err := s.observe(setup{}, batch{rows: usualRows})
	_, isMisfit := errors.AsType[*plugin.MisfitError](err)
	trap, isTrap := errors.AsType[*sandbox.Trap](err) // such as an index past the end of the shape
	if !isMisfit && (!isTrap || trap.Exceeded != 0) {
		return nil, ""
	}
	for _, row := range higherRanks {
		other := *s
		other.inputs = slices.Clone(s.inputs)
		other.inputs[0].Shape = row
		if abiCheck.run(&other) == nil {
			return other.inputs, fmt.Sprintf("rows of shape [%d]: it does not take them, so the checks use %v", defaultFeatures, row)
		}
	}
	return nil, ""
}
