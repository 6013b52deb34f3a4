#include "internal.h"

int th_replica_count(void) { return th_raw_replica_count(); }

th_tensor th_replica_id(void) { return (th_tensor){th_raw_replica_id()}; }

th_tensor th_local_rows(void) { return (th_tensor){th_raw_local_rows()}; }

th_tensor th_global_rows(void) { return (th_tensor){th_raw_global_rows()}; }

th_tensor th_all_reduce(th_aggregation how, th_tensor value) {
  return th_batch_all_reduce(how, TH_TENSORS(value)).at[0];
}

th_tensors th_batch_all_reduce(th_aggregation how, th_tensors values) {
  th_tensors results = th_copy_tensors(values);
  th_raw_all_reduce(how, HANDLES(results));
  return results;
}

void th_merge_call(th_tensors carried) { th_raw_merge_call(HANDLES(carried)); }

void th_merge_return(th_tensors results) { th_raw_merge_return(HANDLES(results)); }

bool th_in_cross_replica_context(void) { return th_raw_in_cross_replica_context() != 0; }

th_tensor th_reduce(th_aggregation how, th_tensor value) {
  return th_reduce_to((th_variable){0}, how, value);
}

th_tensor th_reduce_to(th_variable destination, th_aggregation how, th_tensor value) {
  return (th_tensor){th_raw_reduce(how, value.handle, destination.handle)};
}

th_tensors th_batch_reduce(th_aggregation how, th_tensors values) {
  th_tensors results = th_copy_tensors(values);
  th_raw_batch_reduce(how, HANDLES(results), NULL, 0);
  return results;
}

th_tensor th_broadcast(th_tensor value) { return (th_tensor){th_raw_broadcast(value.handle, 0)}; }

void th_if_begin(th_tensor condition) { th_raw_if_begin(condition.handle); }

void th_if_else(th_tensors results_if_true) { th_raw_if_else(HANDLES(results_if_true)); }

th_tensors th_if_end(th_tensors results_if_false) {
  th_tensors results = th_copy_tensors(results_if_false);
  th_raw_if_end(HANDLES(results));
  return results;
}

th_tensors th_gradient_begin(th_tensors inputs, th_tensors outputs) {
  th_tensors upstream = th_copy_tensors(outputs);
  th_raw_gradient_begin(HANDLES(inputs), HANDLES(upstream));
  return upstream;
}

th_tensors th_gradient_end(th_tensors upstream, th_tensors gradients) {
  th_tensors outputs = th_copy_tensors(upstream);
  th_raw_gradient_end(HANDLES(gradients), HANDLES(outputs));
  return outputs;
}

th_tpu_context th_enclosing_tpu_context(void) {
  th_record context = {th_raw_enclosing_tpu_context()};
  if (!th_exists(context)) {
    return (th_tpu_context){0};
  }
  return (th_tpu_context){th_get_string(context, "name"), (int)th_get_int(context, "replicas")};
}

void th_outside_begin(void) { th_raw_outside_begin(); }

void th_outside_end(th_tensors results) { th_raw_outside_end(HANDLES(results)); }
