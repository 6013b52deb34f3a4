package source

import (
	"math"
	"math/rand/v2"
	"sync"

	"github.com/trainhost/trainhost/internal/tensor"
)

const (
	shapesSide      = 20
	shapesTrainRows = 8192
	shapesTestRows  = 2048
)

// outlines gives each class's signed distance from its edge, for a figure of radius about 1.
var outlines = [...]func(u, v float64) float64{
	disc,
	square,
	triangle,
	hollow(disc),
	hollow(square),
	func(u, v float64) float64 { return min(bar(u, v), bar(v, u)) }, // cross
	bar,
	func(u, v float64) float64 { return max(disc(u, v+0.35), -v-0.35) },    // half disc
	func(u, v float64) float64 { return disc(math.Abs(u)-0.6, v) + 0.5 },   // two dots
	func(u, v float64) float64 { return max(square(u, v), min(u, v)+0.3) }, // corner
}

func hollow(outline func(u, v float64) float64) func(u, v float64) float64 {
	return func(u, v float64) float64 { return math.Abs(outline(u, v)+0.17) - 0.17 }
}

func bar(u, v float64) float64      { return max(math.Abs(u)-1, math.Abs(v)-0.25) }
func disc(u, v float64) float64     { return math.Sqrt(u*u+v*v) - 0.9 }
func square(u, v float64) float64   { return max(math.Abs(u), math.Abs(v)) - 0.8 }
func triangle(u, v float64) float64 { return max(0.866*math.Abs(u)+0.5*v, -v) - 0.58 }

// drawShapes makes the same images on every run, whatever the job's seed.
func drawShapes() Contents {
	var drawing sync.WaitGroup
	images := tensor.New(tensor.Uint8, tensor.Shape{shapesTrainRows + shapesTestRows, shapesSide, shapesSide, 1})
	labels := tensor.New(tensor.Uint8, tensor.Shape{shapesTrainRows + shapesTestRows})
	const rowsPerTask, imageBytes = 1024, shapesSide * shapesSide
	for begin := 0; begin < len(labels.Data); begin += rowsPerTask {
		drawing.Go(func() {
			source := rand.NewPCG(2, uint64(begin))
			for row := begin; row < begin+rowsPerTask; row++ {
				labels.Data[row] = byte(row % len(outlines))
				drawShape(images.Data[row*imageBytes:][:imageBytes], outlines[row%len(outlines)], source)
			}
		})
	}
	drawing.Wait()
	part := func(begin, end int) *Part {
		return labelledImages(&Array{Values: images.Rows(begin, end), Pixels: true}, &Array{Values: labels.Rows(begin, end)})
	}
	return Contents{Train: part(0, shapesTrainRows), Test: part(shapesTrainRows, len(labels.Data))}
}

// drawShape paints one figure with a random size, place, angle and contrast, under noise.
func drawShape(image []byte, outline func(u, v float64) float64, source *rand.PCG) {
	between := func(low, high float64) float64 { return low + (high-low)*float64(int32(source.Uint64()>>40))/(1<<24) }
	radius := between(6, 8)
	centerX, centerY := between(radius, shapesSide-1-radius), between(radius, shapesSide-1-radius)
	sin, cos := math.Sincos(between(0, 2*math.Pi))
	sin, cos = sin/radius, cos/radius
	background, contrast := between(40, 80), between(70, 135)
	for i := range image {
		x, y := float64(i%shapesSide)-centerX, float64(i/shapesSide)-centerY
		value := background + between(-30, 30)
		if coverage := 0.5 - radius*outline(cos*x+sin*y, cos*y-sin*x); coverage > 0 {
			value += contrast * min(coverage, 1)
		}
		image[i] = byte(value)
	}
}
