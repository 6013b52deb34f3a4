// Runs the hook that the host asks for.
#include "internal.h"

// The record of the running call.
static th_record call;

bool th_training(void) { return th_get_bool(call, "training"); }

bool th_trainable(void) { return th_get_bool(call, "trainable"); }

th_dtype th_compute_dtype(void) { return (th_dtype)th_get_int(call, "compute_dtype"); }

th_tensor th_global_step(void) { return (th_tensor){th_raw_global_step()}; }

th_tensor th_step(void) { return th_get_tensor(call, "step"); }

const char *th_label_kind(void) { return th_get_string(call, "label_kind"); }

const char *th_activation(void) { return th_get_string(call, "activation"); }

int64_t th_positive_class(void) { return th_get_int(call, "positive_class"); }

void th_name_class(int64_t index) { th_put(call, "class", TH_INT(index)); }

th_tensor th_column(const char *name) {
  return th_get_tensor(th_get_record(call, "columns"), name);
}

th_tensor th_column_mask(const char *name) {
  th_record masks = th_get_record(call, "masks");
  return th_has(masks, name) ? th_get_tensor(masks, name) : TH_NO_TENSOR;
}

static th_tensors call_layer(const char *type, const char *name, th_record options,
                             th_tensors inputs) {
  th_record results = {
      th_raw_call_component(TEXT(type), TEXT(name), options.handle, HANDLES(inputs))};
  return th_get_tensors(results, "outputs");
}

th_tensors th_call(const char *component, const char *name, th_value options, th_tensors inputs) {
  return call_layer(component, name, th_new_record(options), inputs);
}

th_tensors th_call_inner(th_record layer, const char *name, th_tensors inputs) {
  return call_layer(th_get_string(layer, "type"), name, layer, inputs);
}

void th_omit(th_strings outputs) { th_put(call, "omitted", TH_STRINGS_OF(outputs)); }

void th_add_loss(th_tensor value) { th_raw_add_loss(value.handle); }

void th_summary(const char *name, th_tensor value) { th_raw_summary(TEXT(name), value.handle); }

void th_image_summary(const char *name, th_tensor images) {
  th_raw_image_summary(TEXT(name), images.handle);
}

void th_histogram_summary(const char *name, th_tensor values) {
  th_raw_histogram_summary(TEXT(name), values.handle);
}

void th_debug_print(const char *label, th_tensor value) {
  th_raw_debug_print(TEXT(label), value.handle);
}

th_tensor th_cache(th_tensor x, const char *name, int axis) {
  return (th_tensor){th_raw_cache(TEXT(name), x.handle, axis)};
}

static th_tokens call_tokens(void) {
  return (th_tokens){
      .ids = th_get_tensor(call, "ids"),
      .mask = th_get_tensor(call, "mask"),
      .positions = th_get_tensor(call, "positions"),
      .types = th_get_tensor(call, "token_types"),
  };
}

static th_tensors forward(const th_component *c, th_record options, th_tensors inputs) {
  if (c->forward) {
    return TH_TENSORS(c->forward(options, inputs.at[0]));
  }
  if (c->forward_many) {
    return c->forward_many(options, inputs);
  }
  if (c->forward_tokens) {
    return TH_TENSORS(c->forward_tokens(options, th_get_string(call, "task"), call_tokens()));
  }
  if (c->loss) {
    return TH_TENSORS(c->loss(options, inputs.at[0], inputs.at[1]));
  }
  if (c->unsupervised_loss) {
    return TH_TENSORS(c->unsupervised_loss(options, inputs.at[0]));
  }
  th_measurement measured = c->measure ? c->measure(options, inputs.at[0], inputs.at[1])
                                       : c->unsupervised_measure(options, inputs.at[0]);
  return TH_TENSORS(measured.sum, measured.count);
}

static void run_forward(const th_component *c) {
  th_tensors outputs = forward(c, th_get_record(call, "options"), th_get_tensors(call, "inputs"));
  th_put_tensors(call, "outputs", outputs);
}

static void run_tally(const th_component *c) {
  th_tensors inputs = th_get_tensors(call, "inputs");
  bool has_labels = inputs.count > 1;
  th_tensor labels = has_labels ? inputs.at[1] : TH_NO_TENSOR;
  th_tensor mask = has_labels ? th_get_tensor(call, "mask") : TH_NO_TENSOR;
  th_tally tally = c->tally(th_get_record(call, "options"), inputs.at[0], labels, mask);
  th_put_tensors(call, "totals", tally.totals);
  th_put_tensors(call, "rows", tally.rows);
}

static void run_result(const th_component *c) {
  th_tally tally = {th_get_tensors(call, "totals"), th_get_tensors(call, "rows")};
  th_put_handle(call, "outputs", c->result(th_get_record(call, "options"), tally).handle);
}

static void run_step(const th_component *c) {
  th_put_handle(call, "loss", c->step(th_get_record(call, "options")).handle);
}

static int32_t variable_count(void) { return th_raw_count(call.handle, TEXT("variables")); }

static th_record variable_record(int32_t index) {
  return (th_record){th_raw_get_handle(call.handle, TEXT("variables"), index)};
}

static th_variable variable_of(th_record record) {
  return (th_variable){th_get_tensor(record, "variable").handle};
}

static th_target target_of(th_record record) {
  th_target target = {
      .variable = variable_of(record),
      .name = th_get_string(record, "name"),
      .collections = th_get_strings(record, "collections"),
      .options = th_get_record(record, "options"),
      .grad = th_get_tensor(record, "gradient"),
      .rate = th_get_tensor(record, "learning_rate"),
  };
  if (th_has(record, "indices")) {
    target.sparse =
        (th_sparse){th_get_tensor(record, "indices"), th_get_tensor(record, "values"), target.grad};
  }
  return target;
}

static void update_one(const th_component *c, th_target t) {
  if (th_exists(t.sparse.indices)) {
    c->update_sparse(t.options, t.variable, t.sparse, t.rate);
  } else {
    c->update(t.options, t.variable, t.grad, t.rate);
  }
}

static void run_update(const th_component *c) {
  th_merge_call(TH_TENSORS());
  th_raw_reduce_gradients();
  int32_t count = variable_count();
  th_target *targets = th_alloc(count, sizeof *targets);
  for (int32_t i = 0; i < count; i++) {
    targets[i] = target_of(variable_record(i));
    if (c->update) {
      update_one(c, targets[i]);
    }
  }
  if (c->update_all) {
    c->update_all(th_get_record(call, "options"), (th_targets){targets, count});
  }
  th_merge_return(TH_TENSORS());
}

static void run_evaluation_weights(const th_component *c) {
  for (int32_t i = 0; i < variable_count(); i++) {
    th_record record = variable_record(i);
    th_tensor weight = c->evaluation_weight(th_get_record(record, "options"), variable_of(record));
    th_put_handle(record, "evaluation_weight", weight.handle);
  }
}

static const th_component *find_component(const char *name) {
  for (const th_component *const *c = th_components; *c; c++) {
    if (th_same_string((*c)->name, name)) {
      return *c;
    }
  }
  th_fail("the module has no component \"%s\"", name);
}

__attribute__((export_name("trainhost_call"))) void trainhost_call(th_handle record) {
  th_reset_memory();
  call.handle = record;
  const th_component *component = find_component(th_get_string(call, "component"));
  const char *hook = th_get_string(call, "hook");
  if (th_same_string(hook, "kernel")) {
    th_run_kernel(component, call);
  } else if (th_same_string(hook, "forward")) {
    run_forward(component);
  } else if (th_same_string(hook, "tally")) {
    run_tally(component);
  } else if (th_same_string(hook, "result")) {
    run_result(component);
  } else if (th_same_string(hook, "update")) {
    run_update(component);
  } else if (th_same_string(hook, "step")) {
    run_step(component);
  } else if (th_same_string(hook, "evaluation_weights")) {
    run_evaluation_weights(component);
  } else if (th_same_string(hook, "gguf")) {
    component->gguf(th_get_record(call, "options"), (th_gguf_file){call});
  } else {
    th_fail("component \"%s\" has no hook \"%s\"", component->name, hook);
  }
}
