package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Limits bounds what one module may use. A zero field means its default.
//
// The call stack has no field: wazero stops it from growing once it is past 50 MB.
type Limits struct {
	// ModuleSize is the size of a module's file in bytes (--max-module-size).
	// The limits on what a module may declare grow in proportion to it.
	ModuleSize int64
	// Memory is the linear memory of one instance in bytes (--max-plugin-memory).
	// WebAssembly addresses less than 4 GiB, whatever this says.
	Memory int64
	// Output is how many bytes that one module prints reach the log (--max-plugin-output).
	// The rest is dropped, but still explains a trap.
	Output int64
	// Time is how long start-up, or one call, may take, host functions included (--max-plugin-time).
	Time time.Duration
}

// DefaultLimits returns the limits that zero fields stand for.
func DefaultLimits() Limits {
	return Limits{ModuleSize: 32 << 20, Memory: 512 << 20, Output: 64 << 10, Time: 8 * time.Second}
}

const (
	pageSize = 64 << 10
	// maxMemory is a page short of 4 GiB, so that a memory's size fits in 32 bits.
	maxMemory = 1<<32 - pageSize
)

func (l Limits) withDefaults() (Limits, error) {
	if min(l.ModuleSize, l.Memory, l.Output, int64(l.Time)) < 0 {
		return l, errors.New("a limit on plugins cannot be negative; zero means the default")
	}
	defaults := DefaultLimits()
	return Limits{
		ModuleSize: cmp.Or(l.ModuleSize, defaults.ModuleSize),
		Memory:     min(cmp.Or(l.Memory, defaults.Memory), maxMemory),
		Output:     cmp.Or(l.Output, defaults.Output),
		Time:       cmp.Or(l.Time, defaults.Time),
	}, nil
}

// formatSize uses the largest unit that states the size exactly.
func formatSize(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if size := int64(1) << (30 - 10*i); bytes > 0 && bytes%size == 0 {
			return fmt.Sprintf("%d %s", bytes/size, unit)
		}
	}
	return fmt.Sprintf("%d bytes", bytes)
}
