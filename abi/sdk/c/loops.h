// Loops. Each is a scope, as in scopes.h, and what stands between its two calls is its body.
//
// The body is traced once, and can use any tensor from outside. It cannot write variables, combine
// replicas, add losses or write summaries. The carries keep their dtypes and shapes.
#pragma once

#include "base.h"

// What a turn of a scan gets.
typedef struct {
  th_tensors carries;
  // A slice of each sequence.
  th_tensors slices;
  // The position of those slices, as an int32 scalar.
  th_tensor index;
} th_turn;

typedef struct {
  // The carries after the last turn.
  th_tensors carries;
  // Each output of all turns, stacked along a new axis 0.
  th_tensors outputs;
} th_scan_results;

typedef struct {
  // Goes from the last slice to the first. Each output stays at the position of its slice.
  bool reverse;
  // The number of turns. It is needed only if there is no sequence.
  int64_t length;
} th_scan_options;

// A loop with a gradient. It runs on each slice of the sequences along axis 0, and hands the
// carries from turn to turn.
//
//   th_turn turn = th_scan_begin(TH_TENSORS(h0), TH_TENSORS(xs));
//   th_tensor h = th_tanh(th_add(turn.slices.at[0], th_matmul(turn.carries.at[0], kernel)));
//   th_tensor hs = th_scan_end(TH_TENSORS(h), TH_TENSORS(h)).outputs.at[0];
th_turn th_scan_begin(th_tensors carries, th_tensors sequences);
th_turn th_scan_begin_with(th_tensors carries, th_tensors sequences, th_scan_options options);
th_scan_results th_scan_end(th_tensors next_carries, th_tensors outputs);

// A loop that runs while a bool scalar is true, and at most max_turns times. No gradient passes
// through it. th_while_begin returns a turn's carries. th_while_end takes the condition for another
// turn, and returns the last carries.
//
//   th_tensor x = th_while_begin(th_greater(x0, limit), TH_TENSORS(x0), 100).at[0];
//   th_tensor half = th_scale(x, 0.5);
//   th_tensor last = th_while_end(th_greater(half, limit), TH_TENSORS(half)).at[0];
th_tensors th_while_begin(th_tensor condition, th_tensors carries, int64_t max_turns);
th_tensors th_while_end(th_tensor condition, th_tensors next_carries);
