package cluster

import (
	"bytes"
	"context"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/graph/shard"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mirroring keeps mirrored variables equal on a device whose rounding depends on the whole program, as XLA's does.
// Where the ranks run different programs, as they do on uneven shards, all take rank 0's values after each run.
type mirroring struct {
	devices.Executable
	device   *device
	replicas int
	rounding []byte
	updated  []*graph.Variable
}

// mirrored wraps what was compiled from p, if it needs that.
func (d *device) mirrored(compiled devices.Executable, p devices.Program) devices.Executable {
	rounding := compiled.Plan().Rounding
	if rounding == "" {
		return compiled
	}
	m := &mirroring{Executable: compiled, device: d, replicas: len(p.Replicas), rounding: []byte(rounding)}
	for _, update := range p.Replicas[0].Updates {
		v := update.Variable
		isSettled := shard.IsShare(v) || update.Value.Node.Op == shard.GatherShares // only one rank computes each element
		if !v.Local && !isSettled && v.Bytes() > 0 && !slices.Contains(m.updated, v) {
			m.updated = append(m.updated, v)
		}
	}
	return m
}

func (m *mirroring) Run(ctx context.Context, feeds []devices.Feed) ([][]*tensor.Tensor, error) {
	outputs, err := m.Executable.Run(ctx, feeds)
	if err != nil || len(m.updated) == 0 {
		return outputs, err
	}
	// They compare at every run, since a rank that is short of memory compiles a program again without telling the others.
	all, err := m.device.group.Gather(ctx, m.rounding)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(all, func(other []byte) bool { return !bytes.Equal(other, m.rounding) }) {
		return outputs, nil
	}
	for _, v := range m.updated {
		if err := m.broadcast(ctx, v); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func (m *mirroring) broadcast(ctx context.Context, v *graph.Variable) error {
	group, local := m.device.group, m.device.Device
	if group.rank == 0 {
		value, err := local.View(v, 0)
		if err == nil {
			_, err = group.Broadcast(ctx, value.Data)
		}
		return err
	}
	data, err := group.Broadcast(ctx, nil)
	if err != nil {
		return err
	}
	value := tensor.New(v.DType, v.Shape)
	copy(value.Data, data)
	return local.Write(v, slices.Repeat([]*tensor.Tensor{value}, m.replicas))
}
