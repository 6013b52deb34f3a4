package micro

// These copies put the operands of a BF16Product in its layout. Each rounds a source of any float type to bfloat16.

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/internal/tensor"
)

// PackedStride returns an AStride for that depth. It is an odd number of lines, and has one to spare for Gather.
func PackedStride(depth int) int { return 2 * Stagger((RoundUp(depth, HalfLine)+HalfLine)/2) }

// PanelSize returns the distance between the panels of a B. One more row keeps them out of each other's cache sets.
func PanelSize(depth int) int { return (RoundUp(depth, HalfLine) + 2) * HalfLine }

// PackedSize returns the size of a B.
func PackedSize(depth, columns int) int { return CeilDiv(columns, HalfLine) * PanelSize(depth) }

// packing is the argument of the kernels that pack. They read rows of length elements, a line of bfloat16s at a time.
type packing struct {
	dst            []uint16
	src            Rows
	runs           []int
	stride, length int
	whole          int    // the lines before the last
	mask           uint32 // of the last line's elements
	lastLine       int    // of a row that gather writes
}

func newPacking(dst []uint16, stride int, src Rows, length int) packing {
	whole := (length - 1) / HalfLine
	return packing{dst: dst, src: src, stride: stride, length: length, whole: whole, mask: 1<<(length-whole*HalfLine) - 1}
}

// half returns an element of the source, or 0 past the end of its row.
func (p *packing) half(start, j int) uint16 {
	if j >= p.length {
		return 0
	}
	return tensor.ToBFloat16(p.src.at(start + j))
}

// OneRun is the runs of a row that lies in one piece.
var OneRun = []int{0}

// Gather packs an A. Each of its rows is runs of that length, which start so far into a row of src.
func (k BF16) Gather(a []uint16, stride int, src Rows, runs []int, length int) {
	if len(src.Starts) == 0 || len(runs) == 0 || length == 0 {
		return
	}
	p := newPacking(a[:len(src.Starts)*stride], stride, src, length)
	p.runs, p.lastLine = runs, RoundUp(len(runs)*length, HalfLine)-HalfLine
	if k.level == isa.Go {
		gatherGo(&p)
	} else {
		gatherAVX512(&p)
	}
}

// gatherGo writes whole lines, so each run ends in zeros that the next one overwrites.
func gatherGo(p *packing) {
	for i, start := range p.src.Starts {
		row := p.dst[i*p.stride:][:p.stride]
		clear(row[p.lastLine:][:HalfLine])
		for r, run := range p.runs {
			for j := range RoundUp(p.length, HalfLine) {
				row[r*p.length+j] = p.half(start+run, j)
			}
		}
	}
}

// Interleave packs a B from its rows.
func (k BF16) Interleave(b []uint16, src Rows, columns int) {
	depth := len(src.Starts)
	if depth == 0 || columns == 0 {
		return
	}
	even := depth &^ 1
	p := newPacking(b[:PackedSize(depth, columns)], PanelSize(depth), src, columns)
	p.src.Starts = src.Starts[:even]
	if k.level == isa.Go {
		interleaveGo(&p)
	} else if even > 0 {
		interleaveAVX512(&p)
	}
	for panel := range p.whole + 1 {
		rest := b[panel*p.stride:][even*HalfLine : RoundUp(depth, HalfLine)*HalfLine]
		clear(rest)
		if even < depth {
			for j := range HalfLine {
				rest[2*j] = p.half(src.Starts[even], panel*HalfLine+j)
			}
		}
	}
}

func interleaveGo(p *packing) {
	for d, start := range p.src.Starts {
		for j := range RoundUp(p.length, HalfLine) {
			p.dst[j/HalfLine*p.stride+d/2*2*HalfLine+j%HalfLine*2+d%2] = p.half(start, j)
		}
	}
}

// PackColumns packs a B from its columns, which are the rows of src.
func (k BF16) PackColumns(b []uint16, src Rows, depth int) {
	all := src.Starts
	for j := 0; j < len(all) && depth > 0; j += Line {
		var block [Line]int
		for i := range block {
			block[i] = all[min(j+i, len(all)-1)]
		}
		k.transposePairs(b[j/HalfLine*PanelSize(depth)+j%HalfLine*2:], 2*HalfLine, Rows{src.Data, src.DType, block[:]}, depth)
	}
}

var panelRows = Spaced(Line, 2*HalfLine)

// GatherColumns packs so many rows of an A from its columns, which are the rows of src. It uses a panel of scratch memory.
func (k BF16) GatherColumns(a []uint16, stride int, src Rows, rows int, panel []uint16) {
	for i := 0; i < rows; i += HalfLine {
		width := min(HalfLine, rows-i)
		k.Interleave(panel, src.From(i), width)
		for d := 0; d < len(src.Starts); d += HalfLine {
			k.transposePairs(a[i*stride+d:], stride, HalfRows(panel[d*HalfLine:], panelRows), 2*width)
		}
	}
}

// transposePairs makes pair j of each of 16 rows a pair of row j. It writes whole blocks of 16 by 16.
func (k BF16) transposePairs(dst []uint16, stride int, src Rows, length int) {
	p := newPacking(dst[:(RoundUp(length, HalfLine)/2-1)*stride+HalfLine], stride, src, length)
	if k.level == isa.Go {
		transposePairsGo(&p)
	} else {
		transposePairsAVX512(&p)
	}
}

func transposePairsGo(p *packing) {
	for i, start := range p.src.Starts {
		for j := range RoundUp(p.length, HalfLine) {
			p.dst[j/2*p.stride+2*i+j%2] = p.half(start, j)
		}
	}
}
