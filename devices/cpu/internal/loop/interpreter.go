package loop

import (
	"github.com/trainhost/trainhost/devices/cpu/internal/isa"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/micro"
	"github.com/trainhost/trainhost/internal/tensor"
)

// The interpreter runs a loop's body one instruction at a time over tiles of a block, which
// stay in the first-level cache. It needs no executable memory and runs on every architecture.

//go:generate go run -tags asmgen ../cmd/asmgen interpreter_avx2_amd64.s
//go:generate go run -tags asmgen ../cmd/asmgen interpreter_neon_arm64.s

const (
	tileLanes = 512
	// laneMultiple divides the length of every slice that a kernel gets, so none handles a tail.
	laneMultiple = 8
	// spareTile holds no value.
	spareTile = 0
)

// tileStep is an instruction whose result and arguments are tiles of scratch.
type tileStep struct {
	expr.Instr
	result expr.Value
}

type interpreter struct {
	kernels  *tileKernels
	moves    micro.Kernels
	formats  []expr.Format
	once     []tileStep // scalars, whose tiles last for the whole block
	repeated []tileStep
	outputs  []expr.Output // whose values are tiles too
	tiles    int
}

// newInterpreter returns an interpreter of body that uses the instructions of level.
func newInterpreter(body expr.Body, level isa.Level) expr.Engine {
	e := &interpreter{kernels: kernelsFor(level), moves: micro.For(level), formats: body.Operands, tiles: spareTile + 1}
	layouts := body.Layouts()
	lastUse := make([]int, len(body.Program))
	for i, in := range body.Program {
		for _, arg := range in.Args[:in.Op.Arity()] {
			lastUse[arg] = i
		}
	}
	for _, out := range body.Outputs {
		lastUse[out.Value] = len(body.Program)
	}

	tileOf := make([]expr.Value, len(body.Program))
	var free []expr.Value
	for i, in := range body.Program {
		for n, arg := range in.Args[:in.Op.Arity()] {
			in.Args[n] = tileOf[arg]
			if lastUse[arg] == i && layouts[arg] != expr.Scalar {
				free, lastUse[arg] = append(free, tileOf[arg]), -1
			}
		}
		if len(free) > 0 && layouts[i] != expr.Scalar {
			tileOf[i], free = free[len(free)-1], free[:len(free)-1]
		} else {
			tileOf[i] = expr.Value(e.tiles)
			e.tiles++
		}
		if layouts[i] == expr.Scalar {
			e.once = append(e.once, tileStep{in, tileOf[i]})
		} else {
			e.repeated = append(e.repeated, tileStep{in, tileOf[i]})
		}
	}
	for _, out := range body.Outputs {
		out.Value = tileOf[out.Value]
		e.outputs = append(e.outputs, out)
	}
	return e
}

func (e *interpreter) ScratchBytes() int { return 4 * tileLanes * e.tiles }
func (e *interpreter) Prepare() error    { return nil }
func (e *interpreter) Close()            {}

// tileWindow is the part of a block that the tiles hold, row after row.
type tileWindow struct{ row, rows, column, columns int }

// tiles is an engine's scratch.
type tiles []float32

func (t tiles) at(tile expr.Value, lanes int) []float32 { return t[int(tile)*tileLanes:][:lanes] }

func (e *interpreter) Run(rows, columns int, operands []expr.Operand, scratch []byte) {
	t := tiles(tensor.View[float32](scratch))
	for i := range e.once {
		s := &e.once[i]
		if s.Op.Slow() {
			e.execute(&plainKernels, s, t, 1, tileWindow{}, operands)
		} else {
			e.execute(e.kernels, s, t, laneMultiple, tileWindow{rows: 1, columns: 1}, operands)
		}
		result := t.at(s.result, padded(min(rows*columns, tileLanes)))
		e.kernels.fill(result, result[0])
	}

	tileRows := max(1, tileLanes/columns)
	for row := 0; row < rows; row += tileRows {
		for column := 0; column < columns; column += tileLanes {
			w := tileWindow{row, min(tileRows, rows-row), column, min(tileLanes, columns-column)}
			for i := range e.repeated {
				e.execute(e.kernels, &e.repeated[i], t, padded(w.rows*w.columns), w, operands)
			}
			for _, out := range e.outputs {
				e.write(out, t.at(out.Value, w.rows*w.columns), t.at(spareTile, tileLanes), w, operands[out.Operand])
			}
		}
	}
}

func padded(lanes int) int { return (lanes + laneMultiple - 1) &^ (laneMultiple - 1) }

func (e *interpreter) execute(k *tileKernels, s *tileStep, t tiles, lanes int, w tileWindow, operands []expr.Operand) {
	result := t.at(s.result, lanes)
	switch arity := s.Op.Arity(); {
	case s.Op == expr.Input:
		e.read(result, e.formats[s.Input], w, operands[s.Input])
	case s.Op == expr.Const:
		k.fill(result, s.Const)
	case arity == 1:
		k.unary[s.Op](result, t.at(s.Args[0], lanes))
	case arity == 2:
		k.binary[s.Op](result, t.at(s.Args[0], lanes), t.at(s.Args[1], lanes))
	default:
		k.choose(result, t.at(s.Args[0], lanes), t.at(s.Args[1], lanes), t.at(s.Args[2], lanes))
	}
}
