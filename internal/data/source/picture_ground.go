package source

import (
	"image"
	"image/color"
)

// Levels of a 16-bit channel.
const (
	black  = 0
	grey   = 0x8080
	white  = 0xffff
	opaque = 0xffff
)

// chooseGround returns the level that shows where an image is transparent: white, or else black or grey if a figure's
// outline would vanish in it. The choice depends on the image alone, so it looks the same in every source.
func chooseGround(picture canvas) uint32 {
	if picture.Opaque() {
		return white
	}
	const faint, tolerated = white / 8, 0.05 // a difference of levels, and a share of the outline
	grounds := [...]uint32{white, black, grey}
	var hidden [len(grounds)]float64
	var outline float64
	bounds := picture.Bounds()
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			pixel := picture.RGBA64At(x, y)
			if pixel.A == 0 {
				continue
			}
			weight := float64(pixel.A) * float64(opaque-leastAlphaAround(picture, x, y))
			outline += weight
			level := straightLuma(pixel)
			for i, ground := range grounds {
				if max(level, ground)-min(level, ground) < faint {
					hidden[i] += weight
				}
			}
		}
	}
	best := 0
	for i, lost := range hidden {
		if lost <= tolerated*outline {
			return grounds[i]
		}
		if lost < hidden[best] {
			best = i
		}
	}
	return grounds[best]
}

// leastAlphaAround looks at a pixel and its four neighbours.
func leastAlphaAround(picture canvas, x, y int) uint16 {
	least := uint16(opaque)
	for _, at := range [...]image.Point{{x, y}, {x - 1, y}, {x + 1, y}, {x, y - 1}, {x, y + 1}} {
		if at.In(picture.Bounds()) {
			least = min(least, picture.RGBA64At(at.X, at.Y).A)
		}
	}
	return least
}

// straightLuma undoes the premultiplication of a pixel that is not wholly transparent.
func straightLuma(pixel color.RGBA64) uint32 { return min(luma(pixel)*opaque/uint32(pixel.A), white) }
