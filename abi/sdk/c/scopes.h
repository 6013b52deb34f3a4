// Replicas, and the scopes that enclose a stretch of a function.
//
// Scopes nest, and each must end before the function that the host called returns. A tensor made
// inside one is valid afterwards only if the closing call hands it out.
#pragma once

#include "variable.h"

int th_replica_count(void);

// int32 scalars: this replica's number from 0, the batch's rows on it, and those on all replicas.
th_tensor th_replica_id(void);
th_tensor th_local_rows(void);
th_tensor th_global_rows(void);

// Combines values over the replicas in one collective, with a gradient. Replica context.
th_tensor th_all_reduce(th_aggregation how, th_tensor value);
th_tensors th_batch_all_reduce(th_aggregation how, th_tensors values);

// The cross-replica context, which can reduce the per-replica values that are carried into it.
void th_merge_call(th_tensors carried);
void th_merge_return(th_tensors results);
bool th_in_cross_replica_context(void);

// Combine values over the replicas, in one collective. Cross-replica context.
// th_reduce_to names the variable which the result is for.
th_tensor th_reduce(th_aggregation how, th_tensor value);
th_tensor th_reduce_to(th_variable destination, th_aggregation how, th_tensor value);
th_tensors th_batch_reduce(th_aggregation how, th_tensors values);

// Gives every replica the first one's value. Cross-replica context.
th_tensor th_broadcast(th_tensor value);

// A conditional on a bool scalar. Both branches are traced, and only the one taken runs.
//
//   th_if_begin(condition);
//   th_if_else(TH_TENSORS(th_neg(x)));
//   th_tensor y = th_if_end(TH_TENSORS(x)).at[0];
void th_if_begin(th_tensor condition);
void th_if_else(th_tensors results_if_true);
th_tensors th_if_end(th_tensors results_if_false);

// A custom gradient. List every tensor that should learn among the inputs, weights too.
// th_gradient_begin returns the gradient of each output. th_gradient_end takes those back with that
// of each input, or TH_NO_TENSOR for none, and returns the outputs to use from now on.
//
//   th_tensors upstream = th_gradient_begin(TH_TENSORS(x), TH_TENSORS(th_round(x)));
//   th_tensor y = th_gradient_end(upstream, TH_TENSORS(upstream.at[0])).at[0];
th_tensors th_gradient_begin(th_tensors inputs, th_tensors outputs);
th_tensors th_gradient_end(th_tensors upstream, th_tensors gradients);

// A step that becomes one accelerator program on every core.
typedef struct {
  // "training" or "inference", or NULL if there is no context.
  const char *name;
  int replicas;
} th_tpu_context;

// The TPU context around the caller, however deeply it is nested.
th_tpu_context th_enclosing_tpu_context(void);

// Ops between these two run outside the TPU context: on the host, between device programs.
void th_outside_begin(void);
void th_outside_end(th_tensors results);
