// Package product computes matrix products and convolutions, in float32, float16 or bfloat16. Sums are float32 and are
// rounded once, when they are stored.
//
// Both are planned once for a geometry: the plan cuts the work into blocks that fit a core's cache, shares them among
// threads, and leaves the inner loops to package micro. Start with matmul.go, the simpler of the two, and then conv.go.
package product

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
)

// Plan is a matrix product or a pass of a convolution, prepared for one geometry. It runs one Run at a time.
type Plan interface {
	// Name returns a short label for profiles.
	Name() string
	// ScratchBytes returns the size of the scratch memory that Run needs.
	ScratchBytes() int
	// Run computes out from a and b. An operand has one buffer a shard, or just one if the shards share it. bias is ignored
	// unless the geometry has one. out and scratch overlap nothing else. Run allocates nothing and keeps no buffer.
	Run(pool *parallel.Pool, out, a, b [][]byte, bias, scratch []byte) error
}

// oneSegment is the segments of a product whose depth is not divided.
var oneSegment = []micro.Segment{{}}
