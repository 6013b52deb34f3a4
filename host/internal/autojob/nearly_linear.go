package autojob

// A regression that is almost exactly linear needs another recipe. Its error is so small that the blur of dropout would outweigh it,
// and so would a clip on a long tail. Its columns are standardized by their deviations, or the gradients of a tail would drown the rest.

import (
	"fmt"
	"math"

	"github.com/trainhost/trainhost/internal/job"
)

// Collinear columns take many steps to settle, however few the rows.
const (
	nearlyLinearSteps  = 4000
	nearlyLinearEpochs = 2000
)

// isNearlyLinear reports whether a linear model explains nearly all, and would be clearly worse under the usual restraint.
func (p *plan) isNearlyLinear(loss job.Loss) bool {
	const (
		mostUnexplained = 0.1
		// This is of the error under restraint. Wild values, unlike long tails, put the share above 1.
		mostShareOfError = 0.7
	)
	fit := p.survey.Linear
	if fit == nil || p.hasClasses(loss.Type) || p.keepsRawLabels(loss.Type) || loss.SampleWeight != "" {
		return false
	}
	return fit.Unexplained < mostUnexplained && fit.Unexplained < mostShareOfError*fit.UnexplainedIfRestrained
}

// loosen frees the linear path, and holds back only what is not linear.
func (p *plan) loosen(usual restraint) restraint {
	return restraint{
		embeddings:   usual.embeddings,
		curve:        usual.curve,
		secondKernel: 1 / float64(p.survey.Rows),
		weightDecay:  min(usual.weightDecay, 0.03),
	}
}

// wideClip returns the option of robust_dense that starts its limits well beyond the farthest value.
// It sets the variable and not the option limit, since only variables pass to a run that starts from this one's weights.
func wideClip(farthest float64) string {
	const (
		margin = 8
		// The layer's limit is defaultLimit exp(pace reach).
		defaultLimit, pace = 5, 10
	)
	limit := margin * max(farthest, 1)
	return fmt.Sprintf(", reach_initializer: %.2g", math.Log(limit/defaultLimit)/pace)
}
