// Command arm64 writes the interpreter's NEON kernels. Each is what package vector makes of a body
// of one op, so the formulas are those of the code that amd64 generates at run time.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/block"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
	"github.com/trainhost/trainhost/devices/cpu/internal/neon"
	"github.com/trainhost/trainhost/internal/tensor"
)

// names has every op that is not slow.
var names = [...]string{
	expr.Neg: "Neg", expr.Abs: "Abs", expr.Sign: "Sign", expr.Sqrt: "Sqrt", expr.Rsqrt: "Rsqrt",
	expr.Exp: "Exp", expr.Log: "Log", expr.Log1p: "Log1p", expr.Tanh: "Tanh", expr.Sigmoid: "Sigmoid", expr.Erf: "Erf",
	expr.Floor: "Floor", expr.Ceil: "Ceil", expr.Round: "Round", expr.Relu: "Relu", expr.IsFinite: "IsFinite", expr.Not: "Not",
	expr.RoundFloat16: "RoundFloat16", expr.RoundBFloat16: "RoundBFloat16",
	expr.Add: "Add", expr.Sub: "Sub", expr.Mul: "Mul", expr.Div: "Div", expr.Maximum: "Maximum", expr.Minimum: "Minimum",
	expr.Equal: "Equal", expr.NotEqual: "NotEqual", expr.Less: "Less", expr.LessEqual: "LessEqual",
	expr.And: "And", expr.Or: "Or", expr.Select: "Select",
}

// slices names a kernel's parameters. The address in slice i is kept in register i.
var slices = []string{"dst", "x", "y", "z"}

const (
	sliceBytes          = 24
	laneMultiple        = 8 // as in package tiled
	lanesLeft    neon.R = 4
)

const goFile = neon.Header + `
package tiled

import "github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"

func withNEON(k kernels) kernels {
%s	k.fill = fillNEON
	return k
}
%s
//go:noescape
func fillNEON(dst []float32, x float32)
`

func main() {
	var f neon.File
	var table, stubs strings.Builder
	for i, name := range names {
		if name == "" {
			continue
		}
		op, function := expr.Op(i), strings.ToLower(name[:1])+name[1:]+"NEON"
		parameters := slices[:1+op.Arity()]
		f.Function(function, fmt.Sprintf("dst = %s(%s)", name, strings.Join(parameters[1:], ", ")), 0, len(parameters)*sliceBytes)
		program := newProgram(&f, lower(op))
		program.emit(vector.Once)
		eachVector(&f, parameters, func() { program.emit(vector.Columns) })
		field := [...]string{1: "unary[expr." + name + "]", 2: "binary[expr." + name + "]", 3: "choose"}[op.Arity()]
		fmt.Fprintf(&table, "\tk.%s = %s\n", field, function)
		fmt.Fprintf(&stubs, "\n//go:noescape\nfunc %s(%s []float32)\n", function, strings.Join(parameters, ", "))
	}
	f.Function("fillNEON", "dst = x", 0, sliceBytes+4)
	f.Op("FMOVS x+%d(FP), F0", sliceBytes)
	f.Op("VDUP V0.S[0], V0.S4")
	eachVector(&f, slices[:1], func() { f.Op("FMOVQ.P F0, %d(R0)", neon.Bytes) })

	declarations := fmt.Appendf(nil, goFile, &table, &stubs)
	if err := errors.Join(f.Save("neon_arm64.s"), os.WriteFile("neon_arm64.go", declarations, 0o644)); err != nil {
		log.Fatal(err)
	}
}

// lower returns the instructions that set operand 0 to op of the next operands.
func lower(op expr.Op) []vector.Instr {
	full := block.Format{DType: tensor.Float32, Layout: block.Full}
	body := block.Body{Operands: []block.Format{full}}
	var args []expr.Value
	for i := range op.Arity() {
		body.Operands, args = append(body.Operands, full), append(args, body.Program.Input(1+i))
	}
	body.Outputs = []block.Output{{Value: body.Program.Apply(op, args...)}}
	return vector.Lower(body, neon.Lanes).Instrs
}

// eachVector runs body, which advances the slices' addresses, over the length of dst, and returns.
func eachVector(f *neon.File, parameters []string, body func()) {
	for i, name := range parameters {
		f.Op("MOVD %s_base+%d(FP), R%d", name, i*sliceBytes, i)
	}
	done := f.Label("done")
	f.Op("MOVD dst_len+8(FP), %v", lanesLeft)
	f.Op("CBZ %v, %s", lanesLeft, done)
	f.Repeat("loop", lanesLeft, laneMultiple, func() {
		for range laneMultiple / neon.Lanes {
			body()
		}
	})
	f.Place(done)
	f.Op("RET")
}
