// Package turns rewrites graphs so that recurrences run fast, whether they are scans or are written out turn by turn.
//
// JoinSums, in sums.go, takes the gradients of sequences and weights out of the turns.
package turns
