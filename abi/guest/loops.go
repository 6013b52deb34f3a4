package guest

import "github.com/trainhost/trainhost/abi/guest/raw"

// Scan is a loop with a gradient. It runs body on each slice of xs along axis 0, and hands the carry from turn to turn.
// It returns the last carry, and the outputs of all turns stacked along a new axis 0.
//
//	type state struct{ h, c guest.Tensor }
//	last, hs := guest.Scan(state{h0, c0}, xs, func(s state, x guest.Tensor) (state, guest.Tensor) {
//		...
//		return state{h, c}, h
//	})
//
// C, X and Y are each a Tensor, a slice of them, or a struct of those. A zero Tensor among them stays absent.
// The carry keeps its dtypes and shapes. body is traced once, and can use any tensor from outside.
// It cannot write variables, combine replicas, add losses or write summaries.
func Scan[C, X, Y any](carry C, xs X, body func(carry C, x X) (C, Y)) (last C, stacked Y) {
	return ScanWith(carry, xs, ScanOptions{}, body)
}

// ScanOptions are those of ScanWith.
type ScanOptions struct {
	// Reverse goes from the last slice to the first. Each output stays at the position of its slice.
	Reverse bool
	// Length is the number of turns. It is needed only if xs holds no tensor.
	Length int
}

// ScanWith is Scan with options.
func ScanWith[C, X, Y any](carry C, xs X, options ScanOptions, body func(carry C, x X) (C, Y)) (last C, stacked Y) {
	return scan(carry, xs, options, func(carry C, x X, _ Tensor) (C, Y) { return body(carry, x) })
}

// Repeat is a Scan over no sequence. turn is an int32 scalar that counts from 0.
func Repeat[C any](turns int, carry C, body func(carry C, turn Tensor) C) C {
	type nothing struct{}
	last, _ := scan(carry, nothing{}, ScanOptions{Length: turns}, func(carry C, _ nothing, turn Tensor) (C, nothing) {
		return body(carry, turn), nothing{}
	})
	return last
}

func scan[C, X, Y any](carry C, xs X, options ScanOptions, body func(carry C, x X, turn Tensor) (C, Y)) (C, Y) {
	var reverse int32
	if options.Reverse {
		reverse = 1
	}
	carries, sequences := flatten(carry), flatten(xs)
	turn := raw.ScanBegin(carries.handles, sequences.handles, int64(options.Length), reverse)
	next, y := body(carries.rebuild(), sequences.rebuild(), Tensor{turn})
	carries, outputs := flatten(next), flatten(y)
	raw.ScanEnd(carries.handles, outputs.handles)
	return carries.rebuild(), outputs.rebuild()
}

// While runs body as long as condition gives a true bool scalar, but at most maxTurns times, and returns the last carry.
// The carry and the body are as in Scan. No gradient can pass through it.
func While[C any](carry C, maxTurns int, condition func(carry C) Tensor, body func(carry C) C) C {
	carries := flatten(carry)
	raw.WhileBegin(condition(carry).handle, carries.handles, int64(maxTurns))
	next := body(carries.rebuild())
	carries = flatten(next)
	raw.WhileEnd(condition(next).handle, carries.handles)
	return carries.rebuild()
}
