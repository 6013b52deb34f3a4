package product

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/devices/cpu/internal/parallel"
	"github.com/trainhost/trainhost/devices/cpu/internal/winograd"
	"github.com/trainhost/trainhost/internal/tensor"
)

func newConvCase(r *rand.Rand, g ConvGeometry, misalign int) testCase {
	operand := func(rows []int, size int) *testOperand {
		return newTestOperand(r, g.DType, rows, size, misalign)
	}
	x, y := operand(g.Batches, g.x().size()), operand(g.Batches, g.y().size())
	filter := operand([]int{g.taps()}, g.In/g.Groups*g.Out)
	c := []testCase{{Out: y, A: x, B: filter}, {Out: x, A: y, B: filter}, {Out: filter, A: x, B: y}}[g.Pass]
	c.Bias, c.Accumulate = operand([]int{0}, 0), g.Accumulate
	if g.Bias {
		c.Bias = operand([]int{1}, g.Out)
	}
	return c
}

func referenceConv(g ConvGeometry, c testCase) [][]float64 {
	sums, ys, in, out := c.Sums(), g.y(), g.In/g.Groups, g.Out/g.Groups
	for shard, batch := range g.Batches {
		for pixel := range batch * ys.height * ys.width {
			for tap := range g.taps() {
				row := pixel/ys.width%ys.height*g.Height.Stride + tap/g.Width.Kernel*g.Height.Dilation - g.Height.PadBefore
				column := pixel%ys.width*g.Width.Stride + tap%g.Width.Kernel*g.Width.Dilation - g.Width.PadBefore
				if row < 0 || row >= g.Height.Size || column < 0 || column >= g.Width.Size {
					continue
				}
				source := (pixel/ys.width/ys.height*g.Height.Size+row)*g.Width.Size + column
				for k := range g.Out {
					x, y, w := source*g.In+k/out*in, pixel*g.Out+k, tap*in*g.Out+k
					for range in {
						switch g.Pass {
						case ConvForward:
							sums[shard][y] += c.A.Values[shard][x] * c.B.Values[0][w]
						case ConvInputGradient:
							sums[shard][x] += c.A.Values[shard][y] * c.B.Values[0][w]
						case ConvFilterGradient:
							sums[0][w] += c.A.Values[shard][x] * c.B.Values[shard][y]
						}
						x, w = x+1, w+g.Out
					}
				}
			}
		}
	}
	return sums
}

func randomConv(r *rand.Rand, forWinograd bool) ConvGeometry {
	pick := func(from ...int) int { return from[r.IntN(len(from))] }
	square := pick(3, 3, 5)
	axis := func() ConvAxis {
		a := ConvAxis{pick(0, 1, 2, 3, 4, 5, 7, 7, 8, 8, 9, 12, 14), pick(1, 1, 2, 3, 3, 5, 7),
			pick(1, 1, 2, 2, 3), pick(1, 1, 1, 2), pick(0, 0, 1, 1, 2, 4), pick(0, 0, 1, 1, 2, 4)}
		if forWinograd {
			a.Size, a.Kernel, a.Stride, a.Dilation = max(a.Size, square), square, 1, 1
		}
		return a
	}
	channels := func() int { return pick(1, 3, 5, 8, 16, 16, 24, 32, 40, 70) }
	g := ConvGeometry{Pass: ConvPass(r.IntN(3)), DType: testDTypes[pick(0, 0, 1, 2)], Batches: []int{pick(1, 2, 3, 5)},
		Height: axis(), Width: axis(), In: channels(), Out: channels(), Groups: 1, Accumulate: r.IntN(3) == 0}
	g.Bias = g.Pass == ConvForward && r.IntN(3) == 0
	if r.IntN(4) == 0 {
		g.Batches = []int{pick(0, 1), pick(1, 3), pick(0, 2)}
	}
	if forWinograd {
		return g
	}
	switch r.IntN(20) {
	case 0, 1, 2:
		g.Groups, g.Out = g.In, g.In
	case 8, 9:
		g.Groups = pick(4, 7, 8, 16)
		g.In, g.Out = g.Groups*pick(1, 1, 2, 4), g.Groups*pick(1, 2, 3, 4)
	case 3, 4, 5:
		g.Groups = pick(2, 3)
		g.In, g.Out = g.Groups*pick(1, 2, 16), g.Groups*pick(1, 3, 16, 20)
	case 6:
		*[]*int{&g.In, &g.Out}[r.IntN(2)] = 0
	case 7:
		g.Batches = []int{0}
	}
	return g
}

func checkConv(t *testing.T, r *rand.Rand, g ConvGeometry, threads int, useWinograd bool) {
	t.Run(fmt.Sprintf("%+v", g), func(t *testing.T) {
		pool := parallel.NewPool(threads)
		defer pool.Close()
		c, tolerance := newConvCase(r, g, 16), 3e-6
		methods := []*winograd.Method{nil}
		if useWinograd {
			methods, tolerance = nil, 1e-5
			for _, method := range winogradMethods(&g) {
				methods = append(methods, &method)
			}
		}
		want := referenceConv(g, c)
		for _, level := range isa.Available() {
			for _, method := range methods {
				c.Check(t, pool, newConvPlan(g, level, threads, method), want, tolerance)
			}
		}
	})
}

func TestConvAgainstReference(t *testing.T) {
	for seed := range uint64(800) {
		r, useWinograd := rand.New(rand.NewPCG(seed, 0)), seed%5 == 0
		checkConv(t, r, randomConv(r, useWinograd), 1+r.IntN(5), useWinograd)
	}
}

// sameConv returns a layer on square images that is padded to keep size/stride pixels.
func sameConv(pass ConvPass, batch, size, in, out, kernel, stride, groups int) ConvGeometry {
	pad := max((size-1)/stride*stride+kernel-size, 0)
	a := ConvAxis{size, kernel, stride, 1, pad / 2, pad - pad/2}
	return ConvGeometry{Pass: pass, DType: tensor.Float32, Batches: []int{batch}, Height: a, Width: a, In: in, Out: out, Groups: groups}
}

func TestLayersOfManyBlocks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for pass := range ConvFilterGradient + 1 {
		for _, g := range []ConvGeometry{
			sameConv(pass, 1, 61, 16, 16, 3, 1, 1), sameConv(pass, 21, 8, 32, 32, 3, 1, 1),
			sameConv(pass, 2, 45, 16, 32, 3, 2, 1), sameConv(pass, 1, 30, 16, 16, 5, 1, 1), sameConv(pass, 9, 7, 40, 24, 5, 1, 1),
			sameConv(pass, 2, 45, 48, 48, 3, 2, 48), sameConv(pass, 1, 40, 36, 36, 7, 1, 36), sameConv(pass, 1, 40, 16, 32, 3, 1, 16),
		} {
			checkConv(t, r, g, 2, false)
			if winogradMethods(&g) != nil {
				checkConv(t, r, g, 2, true)
			}
		}
	}
}

// Many threads share one packed filter if it is large.
func TestLargeFilter(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for pass := range ConvFilterGradient + 1 {
		for _, useWinograd := range []bool{false, true} {
			checkConv(t, r, sameConv(pass, 1, 5, 144, 128, 3, 1, 1), 16, useWinograd)
		}
	}
}

func TestChoiceOfConvMethod(t *testing.T) {
	for _, c := range []struct {
		g    ConvGeometry
		want string
	}{
		{sameConv(ConvForward, 128, 32, 16, 16, 3, 1, 1), "conv/winograd/go"},
		{sameConv(ConvFilterGradient, 128, 8, 64, 64, 3, 1, 1), "conv-dw/winograd/go"},
		{sameConv(ConvInputGradient, 128, 14, 32, 64, 5, 1, 1), "conv-dx/winograd/go"},
		{sameConv(ConvForward, 32, 14, 96, 96, 5, 2, 96), "conv/depthwise/go"},
		{sameConv(ConvFilterGradient, 32, 14, 32, 64, 3, 1, 32), "conv-dw/depthwise/go"},
		{sameConv(ConvForward, 128, 28, 1, 32, 3, 1, 1), "conv/direct/go"},
		{sameConv(ConvInputGradient, 128, 16, 32, 64, 3, 2, 1), "conv-dx/direct/go"},
		{sameConv(ConvFilterGradient, 128, 2, 64, 64, 3, 1, 1), "conv-dw/direct/go"},
	} {
		if plan, err := NewConv(c.g, isa.Go, 2); err != nil {
			t.Error(err)
		} else if plan.Name() != c.want {
			t.Errorf("%+v runs as %s, want %s", c.g, plan.Name(), c.want)
		}
	}
}

func TestLargerTilesOnlyWhereTheyFitBetter(t *testing.T) {
	for size, tile := range map[int]int{8: 4, 10: 5, 14: 5, 28: 4, 32: 4} {
		g := sameConv(ConvForward, 64, size, 32, 64, 3, 1, 1)
		if method := chooseWinograd(&g, micro.For(isa.Go), 2); method == nil || method.Tile != tile {
			t.Errorf("images of %d pixels get %+v, want tiles of %d", size, method, tile)
		}
	}
}

func TestConvRefusals(t *testing.T) {
	for name, spoil := range map[string]func(*ConvGeometry){
		"integers":          func(g *ConvGeometry) { g.DType = tensor.Int32 },
		"no shards":         func(g *ConvGeometry) { g.Batches = nil },
		"no stride":         func(g *ConvGeometry) { g.Width.Stride = 0 },
		"uneven groups":     func(g *ConvGeometry) { g.Groups = 3 },
		"a gradient's bias": func(g *ConvGeometry) { g.Bias = true },
	} {
		g := sameConv(ConvInputGradient, 1, 4, 4, 4, 3, 1, 1)
		spoil(&g)
		if _, err := NewConv(g, isa.Go, 1); err == nil {
			t.Errorf("NewConv accepts %s", name)
		}
	}
}

// BenchmarkConv times the layers of the example jobs, and variations. Winograd's method is
// credited with the multiplications that it saves.
func BenchmarkConv(b *testing.B) {
	pool := parallel.NewPool(runtime.GOMAXPROCS(0))
	defer pool.Close()
	for _, s := range [][7]int{ // batch, size, in, out, kernel, stride, groups
		{128, 28, 1, 32, 3, 1, 1}, {128, 14, 32, 64, 3, 1, 1},
		{128, 32, 3, 16, 3, 1, 1}, {128, 32, 16, 16, 3, 1, 1}, {128, 16, 32, 32, 3, 1, 1}, {128, 8, 64, 64, 3, 1, 1},
		{128, 32, 16, 32, 3, 2, 1}, {128, 16, 32, 64, 3, 2, 1}, {128, 32, 16, 32, 1, 2, 1}, {128, 16, 32, 64, 1, 2, 1},
		{32, 14, 24, 40, 3, 1, 1}, {32, 7, 100, 100, 3, 1, 1}, {32, 14, 32, 64, 5, 1, 1}, {32, 32, 16, 16, 5, 1, 1},
		{32, 14, 256, 256, 3, 1, 1}, {32, 64, 3, 64, 7, 2, 1}, {32, 28, 64, 64, 3, 1, 64},
		{32, 48, 96, 96, 3, 2, 96}, {32, 24, 144, 144, 3, 1, 144}, {32, 6, 576, 576, 3, 1, 576}, {32, 14, 384, 384, 7, 1, 384},
		{32, 28, 32, 64, 3, 1, 32}, {32, 14, 128, 128, 3, 1, 32}, {32, 14, 256, 256, 3, 1, 32},
		{32, 48, 16, 96, 1, 1, 1}, {32, 24, 144, 24, 1, 1, 1}, {32, 6, 96, 576, 1, 1, 1}, {32, 6, 576, 96, 1, 1, 1},
	} {
		for pass := range ConvFilterGradient + 1 {
			g := sameConv(pass, s[0], s[1], s[2], s[3], s[4], s[5], s[6])
			name := fmt.Sprintf("%dx%d,%dto%d,k%ds%dg%d/%s", s[0], s[1], s[2], s[3], s[4], s[5], s[6], []string{"y", "dx", "dw"}[pass])
			for _, g.DType = range testDTypes {
				for _, level := range isa.Available() {
					b.Run(fmt.Sprintf("%v/%v/%s", level, g.DType, name), func(b *testing.B) {
						plan, err := NewConv(g, level, pool.Threads())
						if err != nil {
							b.Fatal(err)
						}
						newConvCase(rand.New(rand.NewPCG(1, 0)), g, 1).Benchmark(b, pool, plan, s[0]*g.y().size()*g.taps()*g.In/g.Groups)
					})
				}
			}
		}
	}
}
