#include "internal.h"

th_turn th_scan_begin(th_tensors carries, th_tensors sequences) {
  return th_scan_begin_with(carries, sequences, (th_scan_options){0});
}

th_turn th_scan_begin_with(th_tensors carries, th_tensors sequences, th_scan_options options) {
  th_turn turn = {.carries = th_copy_tensors(carries), .slices = th_copy_tensors(sequences)};
  turn.index.handle = th_raw_scan_begin(HANDLES(turn.carries), HANDLES(turn.slices), options.length,
                                        options.reverse);
  return turn;
}

th_scan_results th_scan_end(th_tensors next_carries, th_tensors outputs) {
  th_scan_results results = {th_copy_tensors(next_carries), th_copy_tensors(outputs)};
  th_raw_scan_end(HANDLES(results.carries), HANDLES(results.outputs));
  return results;
}

th_tensors th_while_begin(th_tensor condition, th_tensors carries, int64_t max_turns) {
  th_tensors current = th_copy_tensors(carries);
  th_raw_while_begin(condition.handle, HANDLES(current), max_turns);
  return current;
}

th_tensors th_while_end(th_tensor condition, th_tensors next_carries) {
  th_tensors last = th_copy_tensors(next_carries);
  th_raw_while_end(condition.handle, HANDLES(last));
  return last;
}
