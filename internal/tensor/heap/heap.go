// Package heap keeps a process's garbage within its memory limit.
//
// The memory check counts what is alive, but Go's collector lets the heap grow to twice that. The runtime's soft limit
// cures only part of it: it does not see what a device maps for itself, and it collects after a large allocation,
// when the old value and the new one have both been resident. This package adds the rest.
// The limit belongs to the whole process, so only a command sets one. Without it nothing here has an effect.
package heap

import (
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// allowance is for what no job's limit counts: the runtime, the plugins and the graphs.
	allowance = 48 << 20
	// large is the least allocation that is worth a collection.
	large = 4 << 20
)

var process struct {
	sync.Mutex
	// limit is 0 until SetLimit. ceiling is the soft limit from before that, which GOMEMLIMIT sets.
	limit, ceiling int64
	mapped         int64
}

// SetLimit has the collector keep the heap and the mapped memory together near that many bytes.
func SetLimit(bytes int64) {
	process.Lock()
	defer process.Unlock()
	if process.limit == 0 {
		process.ceiling = debug.SetMemoryLimit(-1)
	}
	process.limit = bytes
	applyLimit()
}

// AddMapped counts memory outside the heap. Call it before that is first touched, and with a negative size once it is free.
func AddMapped(bytes int) {
	process.Lock()
	defer process.Unlock()
	process.mapped += int64(bytes)
	if process.limit > 0 {
		collectIfOver(applyLimit())
	}
}

// MakeRoom collects the garbage now if a large allocation would otherwise pass the limit.
func MakeRoom(bytes int) {
	if bytes < large {
		return
	}
	process.Lock()
	defer process.Unlock()
	if process.limit > 0 {
		collectIfOver(debug.SetMemoryLimit(-1) - int64(bytes))
	}
}

// ReleaseBefore returns the garbage to the system if that many bytes, which are about to be mapped, are worth the time.
// Otherwise what loading plugins and compiling have left would stay resident beside them, and count toward the peak.
func ReleaseBefore(bytes int) {
	process.Lock()
	defer process.Unlock()
	if process.limit > 0 && bytes >= 4*large {
		debug.FreeOSMemory()
	}
}

func applyLimit() int64 {
	soft := min(max(process.limit-process.mapped, 0)+allowance, process.ceiling)
	debug.SetMemoryLimit(soft)
	return soft
}

func collectIfOver(bytes int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	if resident := samples[0].Value.Uint64() - samples[1].Value.Uint64(); int64(resident) > bytes {
		debug.FreeOSMemory()
	}
}

// CollectOften keeps the garbage to a small part of what is alive, until restore is called.
func CollectOften() (restore func()) {
	const percent = 15
	process.Lock()
	defer process.Unlock()
	if process.limit == 0 {
		return func() {}
	}
	usual := debug.SetGCPercent(percent)
	return func() { debug.SetGCPercent(usual) }
}
