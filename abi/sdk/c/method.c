#include "internal.h"

static th_handle record_of(th_named_tensors tensors) {
  th_record record = {th_raw_new_record()};
  for (size_t i = 0; i < tensors.count; i++) {
    th_put_handle(record, tensors.at[i].name, tensors.at[i].value.handle);
  }
  return record.handle;
}

// The host takes variables and tensors alike, as handles.
static th_tensors as_tensors(th_variables variables) {
  th_tensor *tensors = th_alloc(variables.count, sizeof *tensors);
  for (size_t i = 0; i < variables.count; i++) {
    tensors[i].handle = variables.at[i].handle;
  }
  return (th_tensors){tensors, variables.count};
}

th_model_result th_call_model(th_model_call call) {
  th_record spec = th_new_record(TH_RECORD(
      {"outputs", TH_STRINGS_OF(call.outputs)}, {"loss", TH_BOOL(call.loss)},
      {"training", TH_BOOL(!call.inference)}, {"discard_writes", TH_BOOL(call.discard_writes)},
      {"stream", call.random_as ? TH_INT(call.random_as->stream) : TH_NONE}));
  th_put_handle(spec, "columns", record_of(call.columns));
  th_put_handle(spec, "masks", record_of(call.masks));
  th_put_handle(spec, "values", record_of(call.values));
  th_put_tensors(spec, "variables", as_tensors(call.variables));
  th_put_tensors(spec, "weights", call.weights);

  th_record result = {th_raw_call_model(spec.handle)};
  return (th_model_result){
      .outputs = th_get_tensors(result, "outputs"),
      .loss = call.loss ? th_get_tensor(result, "loss") : TH_NO_TENSOR,
      .variables = th_get_variables(result, "variables"),
      .stream = th_get_int(result, "stream"),
  };
}

static th_record find_variables(th_strings patterns) {
  th_record selection = th_new_record(TH_RECORD({"variables", TH_STRINGS_OF(patterns)}));
  return (th_record){th_raw_find_variables(selection.handle)};
}

th_variables th_model_variables(th_strings patterns) {
  return th_get_variables(find_variables(patterns), "variables");
}

th_variables th_model_state(th_strings patterns) {
  return th_get_variables(find_variables(patterns), "state");
}

th_tensor th_batch_mean(th_tensor value) { return (th_tensor){th_raw_batch_mean(value.handle)}; }

th_tensors th_variable_gradients(th_tensor loss, th_variables variables) {
  return th_weight_gradients(loss, as_tensors(variables));
}

th_tensors th_weight_gradients(th_tensor loss, th_tensors weights) {
  th_tensors gradients = th_copy_tensors(weights);
  th_raw_weight_gradients(loss.handle, HANDLES(gradients));
  return gradients;
}

th_tensors th_input_gradients(th_tensor loss, th_tensors inputs) {
  th_tensors gradients = th_copy_tensors(inputs);
  th_raw_input_gradients(loss.handle, HANDLES(gradients));
  return gradients;
}

void th_apply_gradients(const char *optimizer, th_variables variables, th_tensors gradients) {
  th_tensors targets = as_tensors(variables);
  th_raw_apply_gradients(TEXT(optimizer), HANDLES(targets), HANDLES(gradients));
}

void th_minimize(const char *optimizer, th_tensor loss, th_variables variables) {
  th_apply_gradients(optimizer, variables, th_variable_gradients(loss, variables));
}
