package conformance

import (
	"slices"

	"github.com/trainhost/trainhost/abi"
)

const (
	reductionFix = "A statistic of the batch needs an all_reduce, with each replica weighted by local_rows / global_rows. " +
		"If it is meant to be each replica's own, declare per_replica_statistics."
	leakFix  = "Rows leak into each other: look for a sum or a softmax along axis 0, or a reshape in place of a transpose. " + reductionFix
	shardFix = "A row's result depends on the shard's size, its place in the shard or the replica. Use none of them: " +
		"the host takes the mean of a loss, and of add_loss, which gets a value for each row or their mean."
	stateFix = "A write in the replica context is aggregated the variable's way: SUM counts once for each replica, and MEAN ignores " +
		"uneven shards. Use ONLY_FIRST_REPLICA for a counter of steps, and all_reduce a statistic before writing it."
	metricFix    = "Return sums and counts of this replica's rows alone, not their mean; the host adds them up."
	optimizerFix = "Update inside merge_call, from the gradients that reduce_gradients leaves, and without the replica count."
)

var replicasCheck = check{
	name:     "replicas",
	expected: "the results of one replica from 2 and 3, with uneven and empty shards",
	fix:      "Make the same variables, collectives and mirrored writes whatever the number of rows, even none.",
	run: func(s *subject) error {
		axes, err := s.noiseAxes()
		if err != nil {
			return err
		}
		one := setup{noiseAxes: axes}
		batches := append(trainingBatches(usualRows, usualRows, 2, 1),
			batch{number: 4, rows: usualRows, inference: true}, batch{number: 5, rows: 1, inference: true})
		want, err := s.observe(one, batches...)
		if err != nil {
			return err
		}
		for _, replicas := range []int{2, 3} {
			several := setup{noiseAxes: axes, replicas: replicas}
			got, err := s.observe(several, batches...)
			switch {
			case err != nil:
			case s.component.PerReplicaStatistics:
				if err = s.compareShards(one, several, got); err == nil {
					err = s.compareRepeatedShards(one, several)
				}
			default:
				err = s.explain(s.difference(got, want))
			}
			if err != nil {
				return err
			}
		}
		return nil
	},
}

func (s *subject) explain(d *difference) error {
	fix := reductionFix
	switch {
	case d == nil:
	case s.is(abi.KindOptimizer):
		fix = optimizerFix
	case s.is(abi.KindMetric):
		fix = metricFix
	case d.role == variable:
		fix = stateFix
	default:
		leaks, err := s.mixesRows(d.inference)
		if err != nil {
			return err
		}
		if leaks {
			fix = leakFix
		} else if !s.component.PerReplicaStatistics {
			fix = shardFix + " " + reductionFix
		}
	}
	return d.against("on one replica", fix)
}

// compareShards wants the first outputs of a run with per-replica statistics to be
// those of each shard alone or, as an option may synchronize them, of the whole batch.
func (s *subject) compareShards(one, several setup, got history) error {
	if err := got.checkFinite("Leave the statistics as they are on a replica with no rows."); err != nil {
		return err
	}
	outputs := got.at(0).only(output)
	whole, err := s.observe(one, batch{rows: usualRows})
	if err != nil || outputs.differsFrom(whole, s.tolerance()) == nil {
		return err
	}
	var joined history
	shard := batch{}
	for left := several.replicas; left > 0; left-- {
		shard.first += shard.rows
		shard.rows = (usualRows - shard.first + left - 1) / left
		alone, err := s.observe(one, shard)
		if err != nil {
			return err
		}
		if joined == nil {
			joined = alone.only(output)
			continue
		}
		for i, o := range joined {
			joined[i].values = append(o.values, alone.find(o).values...)
		}
	}
	return outputs.differsFrom(joined, s.tolerance()).against("for that shard alone, and it is not the whole batch's either",
		"Synchronized statistics must weight each replica by local_rows / global_rows; a plain MEAN is right only for even shards.")
}

// compareRepeatedShards gives all replicas the same rows, so that each one's statistics are those of the batch.
// A value that depends on a row count may follow either the shard's or the batch's, but not the number of replicas.
func (s *subject) compareRepeatedShards(one, several setup) error {
	const period = 3
	repeated := func(copies int) []batch {
		batches := usualBatches()
		for i := range batches {
			batches[i].rows, batches[i].period = copies*period, period
		}
		return batches
	}
	got, err := s.observe(several, repeated(several.replicas)...)
	if err != nil {
		return err
	}
	whole, err := s.observe(one, repeated(several.replicas)...)
	if err != nil {
		return err
	}
	shard, err := s.observe(one, repeated(1)...)
	if err != nil {
		return err
	}
	for i, o := range shard {
		if o.role.hasRows() {
			shard[i].values = slices.Repeat(o.values, several.replicas)
		}
	}
	for i := range got {
		if d := got[i:i+1].differsFrom(whole, s.tolerance()); d != nil && got[i:i+1].differsFrom(shard, s.tolerance()) != nil {
			return s.explain(d)
		}
	}
	return nil
}
