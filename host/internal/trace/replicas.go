package trace

import (
	"errors"
	"fmt"

	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
	"github.com/trainhost/trainhost/strategies"
)

func (c *call) ReplicaCount() (int32, error) { return int32(c.tracer.Strategy().Replicas()), nil }
func (c *call) ReplicaID() (Handle, error)   { return c.handOutOne(c.tracer.ReplicaID(), nil) }
func (c *call) LocalRows() (Handle, error)   { return c.handOutOne(c.tracer.LocalRows(), nil) }
func (c *call) GlobalRows() (Handle, error)  { return c.handOutOne(c.tracer.GlobalRows(), nil) }

func (c *call) InCrossReplicaContext() (int32, error) {
	return flag(c.tracer.InCrossReplicaContext()), nil
}

func (c *call) MergeCall(values []Handle) error {
	if err := c.checkOutsideLoop("enter the cross-replica context", "call merge_call before the loop or after it"); err != nil {
		return err
	}
	carried := map[*graph.Value]bool{}
	for _, h := range values {
		ref, err := c.ref(h)
		if err != nil {
			return err
		}
		carried[ref.value] = true
	}
	if err := c.tracer.MergeCall(); err != nil {
		return err
	}
	return c.enter(&region{kind: mergeRegion, carried: carried, undo: c.tracer.MergeReturn})
}

func (c *call) MergeReturn(results []Handle) error { return c.leaveWith(mergeRegion, results) }

// reducible returns values for a collective. In the cross-replica context, merge_call must have carried the per-replica ones.
func (c *call) reducible(handles, destinations []Handle) ([]*graph.Value, error) {
	if err := c.checkOutsideLoop("combine the replicas", "reduce what goes into the loop, or its stacked outputs after it"); err != nil {
		return nil, err
	}
	if len(destinations) > 0 && len(destinations) != len(handles) {
		return nil, fmt.Errorf("there are %d values but %d destinations", len(handles), len(destinations))
	}
	// Every replica can use a result, so a destination changes no number and is only checked.
	for _, h := range destinations {
		if _, err := c.variable(h); h != 0 && err != nil {
			return nil, fmt.Errorf("the destination: %w", err)
		}
	}
	if err := c.spend(entryBytes * len(handles)); err != nil {
		return nil, err
	}
	merge := c.within(mergeRegion)
	values := make([]*graph.Value, len(handles))
	for i, h := range handles {
		ref, err := c.ref(h)
		if err != nil {
			return nil, err
		}
		if merge != nil && ref.value != nil && ref.value.PerReplica && !merge.carried[ref.value] {
			return nil, errors.New("a per-replica tensor was not carried into the cross-replica context; pass it to merge_call")
		}
		if values[i], err = c.resolve(ref, tensor.Float32); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (c *call) Reduce(aggregation int32, value, destination Handle) (Handle, error) {
	values := []Handle{value}
	err := c.BatchReduce(aggregation, values, []Handle{destination})
	return values[0], err
}

func (c *call) BatchReduce(aggregation int32, handles, destinations []Handle) error {
	values, err := c.reducible(handles, destinations)
	if err == nil {
		values, err = c.tracer.BatchReduce(strategies.Aggregation(aggregation), values...)
	}
	return c.replace(handles, values, err)
}

func (c *call) AllReduce(aggregation int32, handles []Handle) error {
	if c.tracer.InCrossReplicaContext() {
		handles = nil // the wrong context matters more than what was carried into it
	}
	values, err := c.reducible(handles, nil)
	if err == nil {
		values, err = c.tracer.AllReduce(strategies.Aggregation(aggregation), values...)
	}
	return c.replace(handles, values, err)
}

func (c *call) Broadcast(value, destination Handle) (Handle, error) {
	values, err := c.reducible([]Handle{value}, []Handle{destination})
	if err != nil {
		return 0, err
	}
	return c.handOutOne(c.tracer.Broadcast(values[0]))
}
