package pjrt

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/trainhost/trainhost/devices"
	"github.com/trainhost/trainhost/devices/pjrt/internal/attention"
	"github.com/trainhost/trainhost/internal/graph"
	"github.com/trainhost/trainhost/internal/safetext"
	"github.com/trainhost/trainhost/internal/tensor"
)

// FusedAttentionVariable is the environment variable that, set to "false", keeps attention from cuDNN's kernel.
const FusedAttentionVariable = "TRAINHOST_FUSED_ATTENTION"

func fusedAttentionIsOn() bool { return os.Getenv(FusedAttentionVariable) != "false" }

// fuseAttention also reports whether it changed anything. Replicas that shared a graph still do.
func fuseAttention(p devices.Program, isTrusted func(attention.Kernel) bool) (_ devices.Program, changed bool, err error) {
	fused := slices.Clone(p.Replicas)
	for i, g := range p.Replicas {
		if twin := slices.Index(p.Replicas, g); twin < i {
			fused[i] = fused[twin]
			continue
		}
		fused[i], err = attention.Fuse(g, isTrusted)
		if err != nil {
			return p, false, err
		}
	}
	changed = !slices.Equal(fused, p.Replicas)
	p.Replicas = fused
	return p, changed, nil
}

// compileFused returns nil for a program that has to do without the kernel.
func (d *device) compileFused(p devices.Program) devices.Executable {
	fused, changed, err := fuseAttention(p, d.trusts)
	var e devices.Executable
	if changed {
		e, err = d.compile(fused)
	}
	if err != nil {
		d.declineAttention(err)
	}
	return e
}

// trusts tries each kind of kernel once. Whether cuDNN has it depends on its version and on the card, and only trying tells.
func (d *device) trusts(k attention.Kernel) bool {
	k = k.Small()
	if _, isKnown := d.trusted[k]; !isKnown {
		err := k.Verify(d.runRepeatedly)
		if err != nil {
			d.declineAttention(err)
		}
		d.trusted[k] = err == nil
	}
	return d.trusted[k]
}

func (d *device) runRepeatedly(g *graph.Graph, feed devices.Feed, times int) (results [][]*tensor.Tensor, err error) {
	e, err := d.compile(devices.Program{Replicas: []*graph.Graph{g}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	for range times {
		outputs, err := e.Run(context.Background(), []devices.Feed{feed})
		if err != nil {
			return nil, err
		}
		results = append(results, outputs[0])
	}
	return results, nil
}

// declineAttention tells the user of the first failure.
func (d *device) declineAttention(cause error) {
	if refusal, ok := errors.AsType[*compileError](cause); ok {
		cause = refusal.cause // its advice is for a step that cannot run
	}
	if d.warn != nil && !d.hasDeclinedAttention {
		d.warn("attention runs as plain ops, which take more time and memory, since cuDNN's fused kernel failed here: %s",
			safetext.Line(cause.Error()))
	}
	d.hasDeclinedAttention = true
}
