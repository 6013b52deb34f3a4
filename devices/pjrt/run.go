package pjrt

import (
	"cmp"
	"context"
	"fmt"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/tensor"
)

func (e *executable) Run(ctx context.Context, feeds []devices.Feed) (outputs [][]*tensor.Tensor, err error) {
	e.device.addMapped(e.tempBytes)
	defer e.device.addMapped(-e.tempBytes)
	evaluated := map[*graph.Node]evaluation{}
	var replicas []*replica
	defer func() { err = cmp.Or(err, releaseAll(replicas), e.device.inputs.finishPrefetch()) }()
	for _, t := range e.teams {
		for index := t.first; index < t.first+t.size; index++ {
			r := &replica{device: e.device, index: index, graph: t.graph, values: map[*graph.Value]*storage{}, evaluated: evaluated}
			replicas = append(replicas, r)
			if err := r.start(feeds[index]); err != nil {
				return nil, err
			}
		}
	}
	if err := e.runStages(ctx, replicas); err != nil {
		return nil, err
	}
	outputs = make([][]*tensor.Tensor, len(replicas))
	for i, r := range replicas {
		if outputs[i], err = r.outputs(); err != nil {
			return nil, err
		}
	}
	return outputs, e.mirror()
}

// runStages takes each team as far as its next collective on the host, where they all meet.
func (e *executable) runStages(ctx context.Context, replicas []*replica) error {
	next := make([]int, len(e.teams))
	for {
		var meeting []*graph.Node
		for i, t := range e.teams {
			for next[i] < len(t.stages) && len(meeting) <= i {
				s := t.stages[next[i]]
				if next[i]++; s.kind == hostCollective {
					meeting = append(meeting, s.Nodes[0])
				} else if err := e.device.runStage(ctx, s, replicas[t.first:][:t.size]); err != nil {
					return err
				}
			}
		}
		if len(meeting) == 0 {
			return nil
		}
		if err := exchange(meeting, replicas); err != nil {
			return err
		}
	}
}

func (d *device) runStage(ctx context.Context, s *stage, replicas []*replica) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	run := (*replica).interpret
	switch s.kind {
	case onDevice:
		return d.launch(s, replicas)
	case hostDriven:
		return d.drive(ctx, s, replicas)
	case hostCall:
		run = (*replica).call
	case hostOp:
		run = (*replica).evaluate
	}
	for _, r := range replicas {
		if err := run(r, ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (d *device) launch(s *stage, replicas []*replica) error {
	arguments := make([][]capiBuffer, len(replicas))
	hostCopies := make([][]*tensor.Tensor, len(replicas))
	for i, r := range replicas {
		hostCopies[i] = r.hostCopies(s)
		arguments[i] = make([]capiBuffer, len(s.program.Parameters))
		for at, parameter := range s.program.Parameters {
			var err error
			if arguments[i][at], err = r.argument(parameter); err != nil {
				return err
			}
		}
	}
	d.inputs.startPrefetch() // only now, since a GPU's copies wait in one queue
	returned, err := s.executable.Run(replicas[0].index, arguments, hostCopies)
	if err != nil {
		return fmt.Errorf("XLA failed to run the step on %s: %w", d.client.Platform, err)
	}
	for i, r := range replicas { // each takes its buffers, even after an error
		err = cmp.Or(err, r.accept(s, returned[i], hostCopies[i]))
	}
	return err
}

// mirror copies the first replica's mirrored updates to the others after a step with uneven shards.
// They ran different programs, which XLA may round differently.
func (e *executable) mirror() error {
	d := e.device
	for _, t := range e.teams[1:] {
		for _, update := range t.graph.Updates {
			v := update.Variable
			if v.Local || v.Bytes() == 0 || t.graph == e.teams[0].graph {
				continue
			}
			copied, err := d.client.Copy(d.variables[v][0], t.first)
			if err == nil {
				err = d.replace(v, t.first, copied)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
