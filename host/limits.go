package host

import (
	"time"

	"github.com/trainhost/trainhost/host/internal/sandbox"
	"github.com/trainhost/trainhost/host/internal/trace"
)

// Limits bounds what a job's plugins may use. A zero field means its default.
type Limits struct {
	// ModuleSize is the size of a module's file, in bytes.
	ModuleSize int64
	// Memory is the memory of one instance, in bytes.
	Memory int64
	// Output is how many bytes of what a module prints reach the log.
	Output int64
	// Time is how long a module's start-up, or one call, may take.
	Time time.Duration

	// TraceMemory is the bytes that the host holds for one traced step.
	TraceMemory int64
	// Nodes counts the operations of one traced step, Handles those of one call, and Variables those of the job.
	Nodes, Handles, Variables int
}

// DefaultLimits returns the limits that zero fields stand for.
func DefaultLimits() Limits {
	s, t := sandbox.DefaultLimits(), trace.Limits{}.WithDefaults()
	return Limits{
		ModuleSize: s.ModuleSize, Memory: s.Memory, Output: s.Output, Time: s.Time,
		TraceMemory: int64(t.Bytes), Nodes: t.Nodes, Handles: t.Handles, Variables: t.Variables,
	}
}

func (l Limits) sandbox() sandbox.Limits {
	return sandbox.Limits{ModuleSize: l.ModuleSize, Memory: l.Memory, Output: l.Output, Time: l.Time}
}

func (l Limits) trace() trace.Limits {
	return trace.Limits{Bytes: int(l.TraceMemory), Nodes: l.Nodes, Handles: l.Handles, Variables: l.Variables}
}
