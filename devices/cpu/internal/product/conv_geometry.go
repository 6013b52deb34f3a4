package product

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

// ConvPass says which of a convolution's three tensors is computed from the other two.
type ConvPass uint8

const (
	ConvForward        ConvPass = iota // y from x and the filter
	ConvInputGradient                  // dx from dy and the filter
	ConvFilterGradient                 // the filter's gradient from x and dy, summed over all shards
)

// ConvAxis describes the height or the width of a convolution.
type ConvAxis struct {
	Size                int // of x
	Kernel              int
	Stride, Dilation    int // at least 1
	PadBefore, PadAfter int
}

// Out returns the size of y along the axis.
func (a ConvAxis) Out() int {
	room := a.Size + a.PadBefore + a.PadAfter - a.span()
	if room < 0 {
		return 0
	}
	return room/a.Stride + 1
}

func (a ConvAxis) span() int { return (a.Kernel-1)*a.Dilation + 1 }

func (a ConvAxis) valid() bool {
	return min(a.Size, a.PadBefore, a.PadAfter) >= 0 && min(a.Kernel, a.Stride, a.Dilation) >= 1
}

// ConvGeometry describes a pass of the cross-correlation of x[batch, Height.Size, Width.Size, In]
// with filter[Height.Kernel, Width.Kernel, In/Groups, Out], which gives
// y[batch, Height.Out(), Width.Out(), Out].
type ConvGeometry struct {
	Pass          ConvPass
	DType         tensor.DType
	Batches       []int // the images of each shard; usually there is one
	Height, Width ConvAxis
	In, Out       int // channels
	Groups        int // at least 1

	Bias       bool // add a vector of Out to every pixel; ConvForward only
	Accumulate bool // add to what the output holds

	banded bool // see BandedConv

	Features isa.Features // that the plan may use
}

func (g *ConvGeometry) check() error {
	switch {
	case g.DType != tensor.Float32 && !g.DType.IsHalf():
		return fmt.Errorf("conv: no kernel for %v; use float32, float16 or bfloat16", g.DType)
	case g.Pass > ConvFilterGradient || len(g.Batches) == 0 || min(slices.Min(g.Batches), g.In, g.Out) < 0 ||
		!g.Height.valid() || !g.Width.valid():
		return fmt.Errorf("conv: a size is missing or out of range in %+v", *g)
	case g.Groups < 1 || g.In%g.Groups != 0 || g.Out%g.Groups != 0:
		return fmt.Errorf("conv: %d groups do not divide %d input and %d output channels", g.Groups, g.In, g.Out)
	case g.Bias && g.Pass != ConvForward:
		return errors.New("conv: only the forward pass takes a bias")
	}
	return nil
}

func (g *ConvGeometry) taps() int { return g.Height.Kernel * g.Width.Kernel }

// depthwise reports whether every channel is filtered on its own.
func (g *ConvGeometry) depthwise() bool { return g.Groups > 1 && g.In == g.Groups && g.Out == g.Groups }

// hasThinGroups reports whether the groups are too narrow to fill a vector each, so that they should share them.
func (g *ConvGeometry) hasThinGroups(lanes int) bool {
	source, target := g.flow()
	if g.Groups == 1 || min(g.In, g.Out) == 0 || source.size() == 0 {
		return false
	}
	const maxPlanes, maxTargets = 8, 4
	return source.channels/g.Groups <= maxPlanes && target.channels/g.Groups <= min(lanes/2, maxTargets)
}

// fitsHalfVectors reports whether the groups would be spared their padding, and so a copy, by vectors of half as many lanes.
func (g *ConvGeometry) fitsHalfVectors(lanes int) bool {
	_, target := g.flow()
	if g.hasThinGroups(lanes) {
		return target.channels%lanes == lanes/2
	}
	return g.Groups > 1 && target.channels/g.Groups == lanes/2
}

func (g *ConvGeometry) images() (total int) {
	for _, n := range g.Batches {
		total += n
	}
	return total
}

// imageShape is that of one image.
type imageShape struct{ height, width, channels int }

func (s imageShape) size() int { return s.height * s.width * s.channels }

func (g *ConvGeometry) x() imageShape { return imageShape{g.Height.Size, g.Width.Size, g.In} }
func (g *ConvGeometry) y() imageShape { return imageShape{g.Height.Out(), g.Width.Out(), g.Out} }

// flow returns the images that a pass slides over, and those that it has a sum or a term for
// at each position.
func (g *ConvGeometry) flow() (source, target imageShape) {
	if g.Pass == ConvInputGradient {
		return g.y(), g.x()
	}
	return g.x(), g.y()
}
