//go:build asmgen

package main

import "github.com/trainhost/trainhost/internal/tensor"

// This file has what the kernels of both processors know about package micro, beyond the names in go_asm.h.

// The kinds of move. A kernel widens unless it finds one of these.
const (
	moveAdd    = 1
	moveNarrow = 2
	moveRound  = 4
)

const (
	shortTileRows = 4
	// Rows and segments are pairs of words.
	entryBytes = 16
	secondWord = 8
)

var dtypes = []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16}

const (
	// sweepRows agrees with micro.SweepRows.
	sweepRows      = 8
	dotsFormula    = "sums[v, i] = sum over j of w[i, j] * x[v, j], for 8 rows a turn and a multiple of 8 columns."
	addRowsFormula = "sums[v, j] += sum over i of x[v, i] * w[i, j], for 8 rows a turn and a multiple of 8 columns."
)
