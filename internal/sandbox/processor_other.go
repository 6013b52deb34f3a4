//go:build !unix

package sandbox

import "time"

// processorTime goes by the clock here, as if one thread always ran.
func processorTime() time.Duration { return time.Since(epoch) }
