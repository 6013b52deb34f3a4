package run

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/trainhost/trainhost/host/internal/trace"
	"github.com/trainhost/trainhost/internal/sandbox"
)

const (
	defaultPrepareTime = time.Minute
	xlaPrepareTime     = 20 * time.Minute
)

// Limits has the fields of host.Limits, which documents them.
type Limits struct {
	ModuleSize, PluginMemory, PluginOutput int64
	PluginTime                             time.Duration

	JobMemory                 int64
	PrepareTime               time.Duration
	TraceMemory               int64
	Nodes, Handles, Variables int
	LoopNodes, LoopArithmetic float64
}

// DefaultLimits returns the limits that zero fields stand for.
func DefaultLimits() Limits {
	ofPlugin := sandbox.DefaultLimits()
	ofTrace := trace.Limits{}.WithDefaults()
	return Limits{
		ModuleSize:   ofPlugin.ModuleSize,
		PluginMemory: ofPlugin.Memory,
		PluginOutput: ofPlugin.Output,
		PluginTime:   ofPlugin.Time,
		JobMemory:    machineMemory() / 10 * 9,
		PrepareTime:  defaultPrepareTime,
		TraceMemory:  int64(ofTrace.Bytes),
		Nodes:        ofTrace.Nodes,
		Handles:      ofTrace.Handles,
		Variables:    ofTrace.Variables,

		LoopNodes:      ofTrace.LoopNodes,
		LoopArithmetic: ofTrace.LoopArithmetic,
	}
}

func machineMemory() int64 {
	least := uint64(math.MaxInt64)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		bytes, err := source()
		if err == nil && bytes > 0 { // an error means that there is no such limit
			least = min(least, bytes)
		}
	}
	return int64(least)
}

func (l Limits) withDefaults() (Limits, error) {
	if min(l.ModuleSize, l.PluginMemory, l.PluginOutput, l.JobMemory, l.TraceMemory) < 0 ||
		min(l.PluginTime, l.PrepareTime) < 0 || min(l.Nodes, l.Handles, l.Variables) < 0 || !(min(l.LoopNodes, l.LoopArithmetic) >= 0) {
		return l, errors.New("a limit cannot be negative; zero means the default")
	}
	defaults := DefaultLimits()
	l.ModuleSize = cmp.Or(l.ModuleSize, defaults.ModuleSize)
	l.JobMemory = cmp.Or(l.JobMemory, defaults.JobMemory)
	l.PrepareTime = cmp.Or(l.PrepareTime, defaults.PrepareTime)
	return l, nil
}

// on raises the default time for preparing on pjrt, since XLA can take minutes over a large model.
func (l Limits) on(device string) Limits {
	if device == "pjrt" && l.PrepareTime == defaultPrepareTime {
		l.PrepareTime = xlaPrepareTime
	}
	return l
}

// sandbox leaves room for the stock module. A lower ModuleSize is applied to the job's files as they are read.
func (l Limits) sandbox() sandbox.Limits {
	return sandbox.Limits{
		ModuleSize: max(l.ModuleSize, sandbox.DefaultLimits().ModuleSize),
		Memory:     l.PluginMemory, Output: l.PluginOutput, Time: l.PluginTime,
	}
}

func (l Limits) trace() trace.Limits {
	return trace.Limits{
		Bytes: int(l.TraceMemory), Nodes: l.Nodes, Handles: l.Handles, Variables: l.Variables,
		LoopNodes: l.LoopNodes, LoopArithmetic: l.LoopArithmetic,
	}
}
