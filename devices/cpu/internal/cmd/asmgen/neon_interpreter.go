//go:build asmgen

package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"
	"github.com/trainhost/trainhost/devices/cpu/internal/loop/vector"
	"github.com/trainhost/trainhost/internal/tensor"
)

// opNames has every op that is not slow.
var opNames = [...]string{
	expr.Neg: "Neg", expr.Abs: "Abs", expr.Sign: "Sign", expr.Sqrt: "Sqrt", expr.Rsqrt: "Rsqrt",
	expr.Exp: "Exp", expr.Log: "Log", expr.Log1p: "Log1p", expr.Tanh: "Tanh", expr.Sigmoid: "Sigmoid", expr.Erf: "Erf",
	expr.Floor: "Floor", expr.Ceil: "Ceil", expr.Round: "Round", expr.Relu: "Relu", expr.IsFinite: "IsFinite", expr.Not: "Not",
	expr.RoundFloat16: "RoundFloat16", expr.RoundBFloat16: "RoundBFloat16",
	expr.Add: "Add", expr.Sub: "Sub", expr.Mul: "Mul", expr.Div: "Div", expr.Maximum: "Maximum", expr.Minimum: "Minimum",
	expr.Equal: "Equal", expr.NotEqual: "NotEqual", expr.Less: "Less", expr.LessEqual: "LessEqual",
	expr.And: "And", expr.Or: "Or", expr.Select: "Select",
}

// sliceNames names a kernel's parameters. The address in slice i is kept in register i.
var sliceNames = []string{"dst", "x", "y", "z"}

const (
	sliceBytes           = 24
	laneMultiple         = 8 // as in package loop
	rLanesLeft   neonReg = 4
)

const neonStubs = generatedHeader + `
package loop

import "github.com/trainhost/trainhost/devices/cpu/internal/loop/expr"

func withNEON(k tileKernels) tileKernels {
%s	k.fill = fillNEON
	return k
}
%s
//go:noescape
func fillNEON(dst []float32, x float32)
`

// neonInterpreter writes the NEON kernels of package loop's interpreter, and their declarations in Go. Each is what package
// vector makes of a body of one op, so the formulas are those of the code that amd64 generates at run time.
func neonInterpreter(f *neonFile) {
	var table, stubs strings.Builder
	for i, name := range opNames {
		if name == "" {
			continue
		}
		op, function := expr.Op(i), strings.ToLower(name[:1])+name[1:]+"NEON"
		parameters := sliceNames[:1+op.Arity()]
		f.Function(function, fmt.Sprintf("dst = %s(%s)", name, strings.Join(parameters[1:], ", ")), 0, len(parameters)*sliceBytes)
		program := newNEONProgram(f, lowerOp(op))
		program.emit(vector.Once)
		eachNEONVector(f, parameters, func() { program.emit(vector.Columns) })
		field := [...]string{1: "unary[expr." + name + "]", 2: "binary[expr." + name + "]", 3: "choose"}[op.Arity()]
		fmt.Fprintf(&table, "\tk.%s = %s\n", field, function)
		fmt.Fprintf(&stubs, "\n//go:noescape\nfunc %s(%s []float32)\n", function, strings.Join(parameters, ", "))
	}
	f.Function("fillNEON", "dst = x", 0, sliceBytes+4)
	f.Op("FMOVS x+%d(FP), F0", sliceBytes)
	f.Op("VDUP V0.S[0], V0.S4")
	eachNEONVector(f, sliceNames[:1], func() { f.Op("FMOVQ.P F0, %d(R0)", neonBytes) })

	declarations := fmt.Appendf(nil, neonStubs, &table, &stubs)
	if err := os.WriteFile("interpreter_neon_arm64.go", declarations, 0o644); err != nil {
		log.Fatal(err)
	}
}

// lowerOp returns the instructions that set operand 0 to op of the next operands.
func lowerOp(op expr.Op) []vector.Instr {
	full := expr.Format{DType: tensor.Float32, Layout: expr.Full}
	body := expr.Body{Operands: []expr.Format{full}}
	var args []expr.Value
	for i := range op.Arity() {
		body.Operands, args = append(body.Operands, full), append(args, body.Program.Input(1+i))
	}
	body.Outputs = []expr.Output{{Value: body.Program.Apply(op, args...)}}
	return vector.Lower(body, neonLanes).Instrs
}

// eachNEONVector runs body, which advances the slices' addresses, over the length of dst, and returns.
func eachNEONVector(f *neonFile, parameters []string, body func()) {
	for i, name := range parameters {
		f.Op("MOVD %s_base+%d(FP), R%d", name, i*sliceBytes, i)
	}
	done := f.Label("done")
	f.Op("MOVD dst_len+8(FP), %v", rLanesLeft)
	f.Op("CBZ %v, %s", rLanesLeft, done)
	f.Repeat("loop", rLanesLeft, laneMultiple, func() {
		for range laneMultiple / neonLanes {
			body()
		}
	})
	f.Place(done)
	f.Op("RET")
}
