// What a method does its step with: it calls the model, takes gradients and applies updates, as
// often as it likes. The host makes that right over replicas and accumulated batches, and under
// loss scaling. The plain step is
//
//   th_model_result pass = th_call_model((th_model_call){.loss = true});
//   th_minimize("", pass.loss, pass.variables);
//   return pass.loss;
#pragma once

#include "variable.h"

typedef TH_LIST_OF(th_variable) th_variables;
#define TH_VARIABLES(...) TH_LIST(th_variables, th_variable, __VA_ARGS__)

typedef struct {
  const char *name;
  th_tensor value;
} th_named_tensor;

// Tensors by name, as in TH_NAMED({"x", mixed}, {"y", labels}).
typedef TH_LIST_OF(th_named_tensor) th_named_tensors;
#define TH_NAMED(...) TH_LIST(th_named_tensors, th_named_tensor, __VA_ARGS__)

// This replica's rows of a column of the batch, such as "x" or "y".
th_tensor th_column(const char *name);

// Bools that are false where a column has no value, as in padding, or TH_NO_TENSOR if it has all.
th_tensor th_column_mask(const char *name);

typedef struct {
  // In the order of the call's. Floats are float32.
  th_tensors outputs;
  // A mirrored scalar over all rows of the step, if the call asked for it.
  th_tensor loss;
  // The trainable variables of the layers that ran.
  th_variables variables;
  // Which random numbers the call drew.
  int64_t stream;
} th_model_result;

// One application of the model. By default it trains, reads the batch and the variables, and draws
// new random numbers.
typedef struct {
  // The layers whose results to return, as "LAYER" or "LAYER:OUTPUT". Only the layers that they
  // need run.
  th_strings outputs;
  // Asks for the job's loss: its weighted losses, those that layers add, and the regularizers.
  bool loss;
  // These replace columns of the batch and their masks, for the model and the losses.
  th_named_tensors columns, masks;
  // Layers' results, which are then not computed. "input" and "input:NAME" give an input without
  // changing a target.
  th_named_tensors values;
  // weights holds a mirrored tensor to read in place of each of variables.
  th_variables variables;
  th_tensors weights;
  // Runs the layers as an evaluation does.
  bool inference;
  // Keeps the layers from moving their state, such as batch norm's statistics.
  bool discard_writes;
  // Repeats the random numbers of an earlier call.
  const th_model_result *random_as;
} th_model_call;

// Applies the model, or a part of it, to the batch.
th_model_result th_call_model(th_model_call call);

// The variables that the job trains: those that match a layer's name or a glob such as "*/kernel",
// or all for TH_NAMES().
th_variables th_model_variables(th_strings patterns);

// The model's other variables, such as moving statistics and frozen weights.
th_variables th_model_state(th_strings patterns);

// The mean of a scalar or of values per row over all rows of the step, as a mirrored scalar with a
// gradient.
th_tensor th_batch_mean(th_tensor value);

// The gradient of a loss for each variable, or for each tensor that stood in for one. They are
// those of all rows of the step, unscaled, and have gradients too. A loss that is no mirrored
// scalar stands for its th_batch_mean.
th_tensors th_variable_gradients(th_tensor loss, th_variables variables);
th_tensors th_weight_gradients(th_tensor loss, th_tensors weights);

// The same for tensors of this replica's rows, such as a column or a layer's result.
th_tensors th_input_gradients(th_tensor loss, th_tensors inputs);

// Clips mirrored gradients and runs the job's optimizer on them. Later calls see the new weights.
// Each name of an optimizer has its own slots and its own count of updates. A method that needs
// only one leaves the name empty.
void th_apply_gradients(const char *optimizer, th_variables variables, th_tensors gradients);

// Applies the gradients of a loss.
void th_minimize(const char *optimizer, th_tensor loss, th_variables variables);
