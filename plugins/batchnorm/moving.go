package batchnorm

import "github.com/trainhost/trainhost/abi/guest"

// state is the layer's replica-local variables.
type state struct {
	movingMean, movingVariance guest.Variable
	// These exist only with renorm.
	renormMean, renormStddev average
}

func (n batchNorm) newState(l layout) state {
	s := state{
		movingMean:     newStatistic("moving_mean", guest.Zeros, l.variable, guest.Variable{}),
		movingVariance: newStatistic("moving_variance", guest.Ones, l.variable, guest.Variable{}),
	}
	if n.Renorm {
		s.renormMean, s.renormStddev = newAverage("renorm_mean", s.movingMean), newAverage("renorm_stddev", s.movingVariance)
	}
	return s
}

func newStatistic(name string, initializer guest.Initializer, shape []int, colocateWith guest.Variable) guest.Variable {
	return guest.CreateVariable(name, guest.VariableSpec{
		Shape: shape, Initializer: initializer, Collections: []string{"moving_statistics"},
		ReplicaLocal: true, Aggregation: guest.Mean, ColocateWith: colocateWith, Unpartitioned: true,
	})
}

func (s state) moving(l layout) statistics {
	return statistics{mean: l.spread(s.movingMean.Read()), variance: l.spread(s.movingVariance.Read())}
}

// hasStatistics reports whether this replica has seen any rows to learn from.
func (n batchNorm) hasStatistics(l layout) bool { return l.input[0] > 0 || n.Synchronized }

// updateMoving is moving += (1 - momentum) (batch - moving).
func (n batchNorm) updateMoving(s state, batch statistics, l layout) {
	if !n.hasStatistics(l) {
		return
	}
	if n.Unbiased {
		batch.variance = batch.unbiasedVariance()
	}
	s.movingMean.MoveToward(batch.mean, 1-n.Momentum)
	s.movingVariance.MoveToward(batch.variance, 1-n.Momentum)
}
