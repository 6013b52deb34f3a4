package host

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/trainhost/trainhost/host/internal/sandbox"
	"github.com/trainhost/trainhost/host/internal/trace"
)

// Limits bounds what a job and its plugins may use. A zero field means its default.
type Limits struct {
	// ModuleSize is the size of a module's file, in bytes. The stock module is exempt.
	ModuleSize int64
	// PluginMemory is the memory of one instance of a module, in bytes.
	PluginMemory int64
	// PluginOutput is how many bytes of what a module prints reach the log.
	PluginOutput int64
	// PluginTime is how long a module's start-up, or one call, may take.
	PluginTime time.Duration

	// JobMemory is the bytes of a job's variables, intermediate values and data.
	JobMemory int64
	// PrepareTime is how long tracing and compiling all of a job's steps may take.
	PrepareTime time.Duration
	// TraceMemory is the bytes that the host holds for one traced step.
	TraceMemory int64
	// Nodes counts the operations of one step over all replicas, Handles those of one call, and Variables those of the job.
	Nodes, Handles, Variables int
}

// DefaultLimits returns the limits that zero fields stand for. JobMemory is nine tenths
// of the machine's memory, or of what the process's cgroup allows if that is less.
func DefaultLimits() Limits {
	s, t := sandbox.DefaultLimits(), trace.Limits{}.WithDefaults()
	return Limits{
		ModuleSize: s.ModuleSize, PluginMemory: s.Memory, PluginOutput: s.Output, PluginTime: s.Time,
		JobMemory: machineMemory() / 10 * 9, PrepareTime: time.Minute,
		TraceMemory: int64(t.Bytes), Nodes: t.Nodes, Handles: t.Handles, Variables: t.Variables,
	}
}

func machineMemory() int64 {
	least := uint64(math.MaxInt64)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if bytes, err := source(); err == nil && bytes > 0 { // an error means that there is no such limit
			least = min(least, bytes)
		}
	}
	return int64(least)
}

func (l Limits) withDefaults() (Limits, error) {
	if min(l.ModuleSize, l.PluginMemory, l.PluginOutput, l.JobMemory, l.TraceMemory) < 0 ||
		min(l.PluginTime, l.PrepareTime) < 0 || min(l.Nodes, l.Handles, l.Variables) < 0 {
		return l, errors.New("a limit cannot be negative; zero means the default")
	}
	defaults := DefaultLimits()
	l.ModuleSize = cmp.Or(l.ModuleSize, defaults.ModuleSize)
	l.JobMemory = cmp.Or(l.JobMemory, defaults.JobMemory)
	l.PrepareTime = cmp.Or(l.PrepareTime, defaults.PrepareTime)
	return l, nil
}

// sandbox leaves room for the stock module. A lower ModuleSize is applied to the job's files as they are read.
func (l Limits) sandbox() sandbox.Limits {
	return sandbox.Limits{
		ModuleSize: max(l.ModuleSize, sandbox.DefaultLimits().ModuleSize),
		Memory:     l.PluginMemory, Output: l.PluginOutput, Time: l.PluginTime,
	}
}

func (l Limits) trace() trace.Limits {
	return trace.Limits{Bytes: int(l.TraceMemory), Nodes: l.Nodes, Handles: l.Handles, Variables: l.Variables}
}
