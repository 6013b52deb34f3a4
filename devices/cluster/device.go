package cluster

import (
	"errors"
	"time"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/internal/graph"
)

// Spread returns a device whose programs hold this rank's replicas, and whose collectives reach those of all ranks.
func (g *Group) Spread(local devices.Device) devices.Device {
	if g.size == 1 {
		return local
	}
	return &device{Device: local, group: g, exchanges: map[bucketKey]*exchange{}, gathered: map[int][][]byte{}}
}

// SpreadAlone is Spread for rank 0 of that many ranks that do not exist. Its programs can be compiled and described, but not run.
func SpreadAlone(local devices.Device, ranks int) devices.Device {
	g := newGroup(time.Hour)
	g.size = ranks
	g.Fail(errors.New("the other ranks were never started"))
	return g.Spread(local)
}

type device struct {
	devices.Device
	group *Group
	// exchanges lets the graphs of a program's replicas share theirs.
	exchanges map[bucketKey]*exchange
	// gathered has the first replica's results of each gatherSharesCall, for a device that makes the call for every replica.
	// Such a device gives each call new tensors.
	gathered map[int][][]byte
}

type executable struct {
	devices.Executable
	// bufferBytes covers the earlier programs too, whose buffers are never freed.
	bufferBytes int
}

func (e executable) Plan() devices.Plan {
	plan := e.Executable.Plan()
	plan.ScratchBytes += e.bufferBytes
	return plan
}

func (d *device) Compile(p devices.Program) (devices.Executable, error) {
	local := devices.Program{Recompute: p.Recompute}
	rewritten := map[*graph.Graph]*graph.Graph{}
	for _, g := range p.Replicas {
		if rewritten[g] == nil {
			var err error
			r := &rewriter{device: d, replicas: len(p.Replicas)}
			if rewritten[g], err = r.rewrite(g); err != nil {
				return nil, err
			}
		}
		local.Replicas = append(local.Replicas, rewritten[g])
	}
	compiled, err := d.Device.Compile(local)
	if err != nil {
		return nil, err
	}
	return executable{d.mirrored(compiled, p), stagingBytes + d.group.buffers.reserved()}, nil
}
