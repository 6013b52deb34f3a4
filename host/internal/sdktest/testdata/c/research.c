// The twin of ../go/research.go.
#include "research.h"

#define VECTOR(...) vector(TH_NUMBERS(__VA_ARGS__))

static void keep(const char *name, th_tensor value) {
  th_variable_spec spec = {.shape = th_shape(value), .untrainable = true};
  th_assign(th_create_variable(name, spec), value);
}

static th_tensor vector(th_floats values) {
  return th_from_values(TH_DTYPE_FLOAT32, values, TH_SHAPE(values.count));
}

static th_tensor number(double value) { return th_fill(TH_DTYPE_FLOAT32, value, TH_SHAPE()); }

static th_tensor halve(int64_t max_turns) {
  th_tensor start = number(20), limit = number(3);
  th_tensor x = th_while_begin(th_greater(start, limit), TH_TENSORS(start), max_turns).at[0];
  th_tensor half = th_scale(x, 0.5);
  return th_while_end(th_greater(half, limit), TH_TENSORS(half)).at[0];
}

static th_tensor loops(th_record options, th_tensor x) {
  (void)options;
  th_tensor xs = VECTOR(1, 2, 4);
  th_turn turn = th_scan_begin(TH_TENSORS(number(0), number(1)), TH_TENSORS(xs));
  th_tensor total = th_add(turn.carries.at[0], turn.slices.at[0]);
  th_tensor product = th_mul(turn.carries.at[1], turn.slices.at[0]);
  th_scan_results forward = th_scan_end(TH_TENSORS(total, product), TH_TENSORS(total));
  keep("total", forward.carries.at[0]);
  keep("running", forward.outputs.at[0]);

  turn =
      th_scan_begin_with(TH_TENSORS(number(0)), TH_TENSORS(xs), (th_scan_options){.reverse = true});
  total = th_add(turn.carries.at[0], turn.slices.at[0]);
  keep("reversed", th_scan_end(TH_TENSORS(total), TH_TENSORS(total)).outputs.at[0]);

  turn = th_scan_begin_with(TH_TENSORS(number(0)), TH_TENSORS(), (th_scan_options){.length = 4});
  total = th_add(turn.carries.at[0], th_cast(turn.index, TH_DTYPE_FLOAT32));
  keep("turns", th_scan_end(TH_TENSORS(total), TH_TENSORS()).carries.at[0]);

  keep("halved", halve(100));
  keep("bounded", halve(2));
  th_tensor gradient = th_gradients(forward.carries.at[1], TH_TENSORS(xs)).at[0];
  keep("gradient", gradient);
  keep("second", th_gradients(gradient, TH_TENSORS(xs)).at[0]);
  keep("step", th_global_step());
  return x;
}

const th_component loops_layer = {.name = "loops", .random_inference = true, .forward = loops};

static th_tensor algebra(th_record options, th_tensor x) {
  (void)options;
  th_tensor xs = VECTOR(1, 4, 2);
  th_top_k_results top = th_top_k(xs, 2, 0);
  keep("largest", top.values);
  keep("positions", top.indices);
  keep("eigenvalues", th_eigh(th_reshape(VECTOR(2, 1, 1, 2), TH_SHAPE(2, 2))).values);
  keep("suffixes", th_cumsum_with(xs, 0, (th_cumsum_options){.reverse = true}));
  keep("window", th_dynamic_slice(xs, th_fill(TH_DTYPE_INT32, 1, TH_SHAPE()), 0, 2));
  th_tensor w = th_weight("inner/w", TH_ORTHOGONAL(2), TH_SHAPE(2, 2));
  keep("gram", th_einsum(TH_TENSORS(w, w), "ik,jk->ij"));
  return x;
}

const th_component algebra_layer = {.name = "algebra", .forward = algebra};

static th_tensor padding(th_record options, th_tensor x) {
  (void)options;
  th_tensor m = th_reshape(VECTOR(1, 2, 3, 4), TH_SHAPE(1, 2, 2));
  th_tensor real = th_cast(th_reshape(VECTOR(1, 0), TH_SHAPE(1, 2)), TH_DTYPE_BOOL);
  th_split split = th_split_mask(th_neg(th_with_mask(m, real)));
  keep("filled", th_fill_masked(split.values, split.mask, 9));
  keep("unmasked", th_fill_masked(split.values, th_mask_of(split.values), 9));
  return x;
}

const th_component padding_layer = {.name = "padding", .forward = padding};

static th_tensor plots(th_record options, th_tensor x) {
  (void)options;
  th_image_summary("picture", th_reshape(x, TH_SHAPE(-1, 1, 2)));
  th_histogram_summary("spread", x);
  return x;
}

const th_component plots_layer = {.name = "plots", .forward = plots};

static th_tensors outer(th_record options, th_tensors inputs) {
  th_record layer = th_get_record(options, "layer");
  const char *name = th_get_string(layer, th_has(layer, "name") ? "name" : "type");
  th_tensors outputs = th_call_inner(layer, name, inputs);
  bool has_bias = th_has(layer, "use_bias") && th_get_bool(layer, "use_bias");
  keep("facts",
       VECTOR(th_get_float(options, "factor"), has_bias, th_exists(outputs.at[outputs.count - 1])));
  th_omit(TH_NAMES("extra"));
  return TH_TENSORS(outputs.at[0]);
}

const th_component outer_layer = {
    .name = "outer",
    .options = TH_OPTIONS(
        {.name = "layer",
         .type = TH_TYPE_LAYER,
         .required = true,
         .example = TH_RECORD({"type", TH_STRING("relu")})},
        {.name = "factor", .type = TH_TYPE_FLOAT, .preset = TH_FLOAT(1), .if_null = TH_FLOAT(3)}),
    .outputs = TH_NAMES("output", "extra"),
    .forward_many = outer,
};

static th_tensor tour(th_record options) {
  th_tensor x = th_column("x");
  th_model_result first = th_call_model((th_model_call){.loss = true, .outputs = TH_NAMES("drop")});
  th_model_result again = th_call_model(
      (th_model_call){.outputs = TH_NAMES("drop"), .random_as = &first, .discard_writes = true});
  keep("repeated", th_batch_mean(th_abs(th_sub(first.outputs.at[0], again.outputs.at[0]))));
  keep("slope", th_batch_mean(th_abs(th_input_gradients(first.loss, TH_TENSORS(x)).at[0])));

  th_variables kernel = th_model_variables(TH_NAMES("a"));
  th_tensors doubled = TH_TENSORS(th_scale(th_read(kernel.at[0]), 2));
  th_model_result moved = th_call_model((th_model_call){
      .loss = true,
      .inference = true,
      .variables = kernel,
      .weights = doubled,
      .columns = TH_NAMED({"x", th_shift(x, th_get_float(options, "shift"))}),
      .masks = TH_NAMED({"y", th_and(th_column_mask("y"), th_greater(x, th_scalar(1)))}),
  });
  keep("moved", moved.loss);
  keep("moved_gradient", th_weight_gradients(moved.loss, doubled).at[0]);

  th_model_result given = th_call_model((th_model_call){
      .outputs = TH_NAMES("b"), .values = TH_NAMED({"drop", x}), .discard_writes = true});
  keep("given", th_batch_mean(th_square(given.outputs.at[0])));
  keep("facts", VECTOR(th_model_state(TH_NAMES()).count, first.variables.count,
                       th_exists(th_column_mask("x"))));

  th_apply_gradients("other", kernel, th_variable_gradients(first.loss, kernel));
  th_minimize("", first.loss, first.variables);
  return first.loss;
}

static th_tensor shifted(th_record options, th_variable v) {
  (void)options;
  return th_shift(th_read(v), 100);
}

const th_component tour_method = {
    .name = "tour",
    .options = TH_OPTIONS({.name = "shift", .type = TH_TYPE_FLOAT, .preset = TH_FLOAT(1)}),
    .own_loss = true,
    .example_job = "{train: {batch_size: 4}}",
    .step = tour,
    .evaluation_weight = shifted,
};
