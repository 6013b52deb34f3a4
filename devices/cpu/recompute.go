package cpu

// Activations are recomputed after fusion, by running kernels of the forward pass a second time. Were nodes repeated before it,
// the loops would be cut elsewhere and round differently. This way a step gives the same bits however much it recomputes.

import (
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/fuse"
	"github.com/trainhost/trainhost/devices/internal/recompute"
	"github.com/trainhost/trainhost/internal/graph"
)

// addReplays follows addGroups, so that each group has the position of its step and its task.
func (c *compiler) addReplays(g *graph.Graph, groups []*fuse.Group, share float64) error {
	if share == 0 {
		return nil
	}
	order := inGraphOrder(groups)
	units := make([]recompute.Unit, len(order))
	for i, id := range order {
		group := groups[id]
		units[i] = recompute.Unit{
			Reads: basesOf(group.Inputs), Writes: group.Outputs,
			Backward:   recompute.IsBackward(g.Nodes[group.Rank]),
			Repeatable: !slices.ContainsFunc(group.Nodes, func(n *graph.Node) bool { return !recompute.IsRepeatable(n) }),
		}
	}
	replays := recompute.Plan(units, basesOf(g.Results()), share)
	c.recomputedBytes = recompute.Bytes(replays)
	replayed := map[*buffer]*buffer{}
	for _, replay := range replays {
		copies := map[*buffer]*buffer{}
		for _, unit := range replay.Units {
			s, err := c.repeatStep(groups[order[unit]], c.steps[order[unit]], copies)
			if err != nil {
				return err
			}
			t := c.addStep(s, groups[order[replay.Before]].Rank)
			t.after = c.tasks[order[replay.After]]
		}
		for _, v := range replay.Dropped {
			replayed[c.buffers[v]] = copies[c.buffers[v]]
		}
	}
	for i, id := range order {
		if units[i].Backward {
			s := c.steps[id]
			s.in = redirected(s.in, replayed)
			c.tasks[id].reads = buffersOf(s.in)
		}
	}
	return nil
}

// repeatStep returns a step like a group's that writes to new buffers. copies maps old buffers to new ones, and gains those.
func (c *compiler) repeatStep(group *fuse.Group, original *step, copies map[*buffer]*buffer) (*step, error) {
	s := &step{kernel: original.kernel}
	if original.body != nil { // a body is bound to its workspace
		var err error
		s, err = c.compileGroup(group)
		if err != nil {
			return nil, err
		}
	}
	for _, out := range original.out {
		copies[out.buffer] = &buffer{bytes: out.buffer.bytes}
	}
	s.description = original.description
	s.in = redirected(original.in, copies)
	s.out = redirected(original.out, copies)
	return s, nil
}

func redirected(operands []operand, to map[*buffer]*buffer) []operand {
	operands = slices.Clone(operands)
	for i, o := range operands {
		if other := to[o.buffer]; other != nil {
			operands[i].buffer = other
		}
	}
	return operands
}

func basesOf(values []*graph.Value) []*graph.Value {
	bases := make([]*graph.Value, len(values))
	for i, v := range values {
		bases[i], _ = fuse.Base(v)
	}
	return bases
}

// inGraphOrder returns the positions of groups by rank, but each after those that it depends on.
func inGraphOrder(groups []*fuse.Group) []int {
	tasks := make([]*task, len(groups))
	byGroup, writers := map[*fuse.Group]*task{}, map[*graph.Value]*task{}
	for id, group := range groups {
		tasks[id] = &task{id: id, rank: group.Rank}
		byGroup[group] = tasks[id]
		for _, v := range group.Outputs {
			writers[v] = tasks[id]
		}
	}
	var ready taskQueue
	for id, t := range tasks {
		earlier := []*task{byGroup[groups[id].After]}
		for _, v := range basesOf(groups[id].Inputs) {
			earlier = append(earlier, writers[v])
		}
		for _, other := range earlier {
			if other != nil {
				other.followers = append(other.followers, t)
				t.unmet++
			}
		}
		if t.unmet == 0 {
			ready.push(t.rank, t)
		}
	}
	var order []int
	for len(ready) > 0 {
		t := ready.pop()
		order = append(order, t.id)
		for _, follower := range t.followers {
			follower.unmet--
			if follower.unmet == 0 {
				ready.push(follower.rank, follower)
			}
		}
	}
	return order
}
