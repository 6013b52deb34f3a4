package host

import (
	"time"

	"github.com/trainhost/trainhost/host/internal/run"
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
	// PrepareTime is how long tracing and compiling all of a job's steps may take. On the pjrt device its default stands for 20 minutes.
	PrepareTime time.Duration
	// TraceMemory is the bytes that the host holds for one traced step.
	TraceMemory int64
	// Nodes counts the operations of one step over all replicas, Handles those of one call, and Variables those of the job.
	Nodes, Handles, Variables int
	// LoopNodes counts the operations that one step's loops run over all their turns, and
	// LoopArithmetic the multiplications and other arithmetic on single numbers within those.
	LoopNodes, LoopArithmetic float64
}

// DefaultLimits returns the limits that zero fields stand for. JobMemory is nine tenths
// of the machine's memory, or of what the process's cgroup allows if that is less.
func DefaultLimits() Limits { return Limits(run.DefaultLimits()) }
