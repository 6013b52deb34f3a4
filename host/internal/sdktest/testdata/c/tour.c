// The twin of ../zig/plugin.zig.
#include <wasm_simd128.h>

#include "research.h"
#include "trainhost.h"

// Shows a tensor to the test, as each replica's copy of a variable.
static void keep(const char *name, th_tensor value) {
  th_variable_spec spec = {
      .shape = th_shape(value), .replica_local = true, .aggregation = TH_AGGREGATION_SUM};
  th_assign(th_create_variable(name, spec), th_cast(value, TH_DTYPE_FLOAT32));
}

static void keep_numbers(const char *name, th_value values, int64_t count) {
  keep(name,
       th_op("constant", TH_TENSORS(), TH_RECORD({"values", values}, {"shape", TH_INTS(count)})));
}

#define KEEP(op, ...) keep(#op, th_##op(__VA_ARGS__))

static th_tensor arrays(th_record options, th_tensor x) {
  (void)options;
  th_tensor m = th_reshape(th_cast(th_iota(4), TH_DTYPE_FLOAT32), TH_SHAPE(2, 2));
  th_ints last = TH_AXES(1);
  KEEP(lerp, m, th_fill(TH_DTYPE_FLOAT32, 4, TH_SHAPE(2)), 0.25);
  KEEP(clip, m, 1, 2);
  KEEP(select, th_or(th_less(m, th_scalar(1)), th_greater_equal(m, th_scalar(3))), m, th_scalar(9));
  KEEP(broadcast_to, th_iota(2), TH_SHAPE(2, 2));
  KEEP(transpose, m, TH_AXES(1, 0));
  KEEP(slice, m, 1, 1, 2);
  KEEP(pad, th_iota(2), TH_SHAPE(1, 2));
  KEEP(concat, TH_TENSORS(m, th_neg(m)), 1);
  KEEP(gather, m, th_fill(TH_DTYPE_INT32, 1, TH_SHAPE(1)));
  KEEP(one_hot, th_iota(2), 3);
  KEEP(matmul, m, m);
  KEEP(matmul_t, m, m);
  KEEP(softmax, m, 0);
  KEEP(log_softmax, m, 1);
  KEEP(argmax, m, 0);
  KEEP(sum, m, TH_ALL_AXES);
  KEEP(mean, m, last);
  KEEP(max, m, last);
  KEEP(min, m, last);
  keep("sum_keep", th_sub(m, th_sum_keep(m, last)));
  keep("mean_keep", th_sub(m, th_mean_keep(m, last)));
  keep("variance", th_moments(m, last).variance);
  keep("uniform", th_round(th_scale(th_mean(th_random_uniform(TH_SHAPE(4096)), TH_ALL_AXES), 4)));
  keep("normal", th_round(th_mean(th_square(th_random_normal(TH_SHAPE(4096))), TH_ALL_AXES)));
  keep_numbers("facts",
               TH_INTS(th_has_op("add"), th_has_op("no"), th_size(m), th_training(), th_trainable(),
                       th_compute_dtype(), th_is_mirrored(x)),
               7);
  return x;
}

static th_tensor wrappers(th_record options, th_tensor x) {
  (void)options;
  th_tensor m = th_from_values(TH_DTYPE_FLOAT32, TH_NUMBERS(0, 1, 2, 3), TH_SHAPE(2, 2));
  th_tensor v = th_from_values(TH_DTYPE_FLOAT32, TH_NUMBERS(1.5, -2), TH_SHAPE(2));
  th_tensor image = th_reshape(m, TH_SHAPE(1, 2, 2, 1));
  keep("floats", v);
  keep("float", th_pad_with(v, TH_SHAPE(1, 0), (th_pad_options){.value = 7}));
  keep("int", th_gather_with(m, th_iota(1), (th_gather_options){.axis = 1}));
  keep("bool", th_matmul_with(m, m, (th_matmul_options){.transpose_a = true}));
  keep("dtype", th_scale(th_iota_with(2, (th_iota_options){.dtype = TH_DTYPE_FLOAT32}), 0.5));
  keep("default_dtype", th_scale(th_one_hot_with(th_iota(2), 2, (th_one_hot_options){0}), 0.5));
  th_avg_pool2d_options same = {.strides = TH_SHAPE(1), .padding = "same"};
  keep("string", th_avg_pool2d_with(image, TH_SHAPE(2), same));
  th_tensor kernel = th_reshape(m, TH_SHAPE(2, 2, 1, 1));
  keep("defaults", th_conv2d_with(image, kernel, (th_conv2d_options){0}));
  th_conv2d_options grouped = {.groups = TH_INT(2)};
  th_tensor channels = th_reshape(m, TH_SHAPE(1, 1, 2, 2));
  keep("groups", th_conv2d_with(channels, th_reshape(v, TH_SHAPE(1, 1, 1, 2)), grouped));
  th_batch_norm_options exact = {.epsilon = TH_FLOAT(0)};
  th_batch_norm_results normalized = th_batch_norm_with(m, v, v, 1, exact);
  keep("zero", normalized.y);
  keep("mean", normalized.mean);
  keep("variance", normalized.variance);
  keep("kept", th_sub(m, th_max_keep(m, TH_AXES(1))));
  return x;
}

static th_tensor settings(th_record options, th_tensor x) {
  th_ints sizes = th_get_ints(options, "sizes");
  th_floats rates = th_get_floats(options, "rates");
  bool same = th_field_type(options, "padding") == TH_FIELD_STRING;
  double high =
      th_has(options, "range") ? th_get_float(th_get_record(options, "range"), "high") : 6;
  keep_numbers("sizes", TH_INTS_OF(sizes), sizes.count);
  keep_numbers("rates", (th_value){TH_TYPE_FLOATS, .floats = rates}, rates.count);
  keep_numbers("others",
               TH_FLOATS(th_get_int(options, "units"), th_get_bool(options, "flag"),
                         th_has(options, "limit") ? th_get_float(options, "limit") : -1,
                         th_same_string(th_get_string(options, "mode"), "slow"),
                         th_get_strings(options, "tags").count,
                         same ? -1 : th_get_ints(options, "padding").at[0], high),
               7);
  return x;
}

static th_tensor state(th_record options, th_tensor x) {
  (void)options;
  th_variable rows = th_create_variable(
      "rows",
      (th_variable_spec){.shape = TH_SHAPE(7), .initializer = TH_CONSTANT(6), .untrainable = true});
  th_tensor (*scatters[])(th_variable, th_tensor, th_tensor) = {
      th_scatter_update, th_scatter_add, th_scatter_sub, th_scatter_mul,
      th_scatter_div,    th_scatter_min, th_scatter_max};
  th_variable count =
      th_create_variable("count", (th_variable_spec){.dtype = TH_DTYPE_INT32,
                                                     .colocate_with = rows,
                                                     .aggregation = TH_AGGREGATION_SUM});
  keep("new_count", th_assign_add(count, th_local_rows()));
  keep("uniform", th_floor(th_weight("u", TH_UNIFORM(3, 4), TH_SHAPE(2))));
  keep("truncated",
       th_round(th_max(th_weight("t", TH_TRUNCATED_NORMAL(5, 1), TH_SHAPE(2000)), TH_ALL_AXES)));
  keep("normal", th_round(th_weight("n", TH_NORMAL(5, 0.01), TH_SHAPE(2))));
  th_merge_call(TH_TENSORS());
  for (int i = 0; i < 7; i++) {
    scatters[i](rows, th_fill(TH_DTYPE_INT32, i, TH_SHAPE(1)),
                th_fill(TH_DTYPE_FLOAT32, 2, TH_SHAPE(1)));
  }
  th_move_toward(th_create_variable(
                     "average", (th_variable_spec){.initializer = TH_ONES, .untrainable = true}),
                 th_scalar(5), 0.25);
  th_merge_return(TH_TENSORS());
  th_tensor w = th_read(th_create_variable(
      "w", (th_variable_spec){.initializer = TH_CONSTANT(2), .l1 = 0.5, .l2 = 0.25}));
  return th_add(x, th_scale(w, 0));
}

static th_tensor scopes(th_record options, th_tensor x) {
  (void)options;
  th_tensor total = th_sum(x, TH_ALL_AXES);
  keep("id", th_replica_id());
  keep("global_rows", th_global_rows());
  keep("all_reduce", th_all_reduce(TH_AGGREGATION_MEAN, total));
  th_tensor negative = th_neg(total);
  th_merge_call(TH_TENSORS(total, negative));
  bool inside = th_in_cross_replica_context();
  th_tensors merged = TH_TENSORS(
      th_reduce(TH_AGGREGATION_SUM, total),
      th_batch_reduce(TH_AGGREGATION_MEAN, TH_TENSORS(total, negative)).at[1], th_broadcast(total));
  th_merge_return(merged);
  keep("reduce", merged.at[0]);
  keep("batch_reduce", merged.at[1]);
  keep("broadcast", merged.at[2]);
  th_if_begin(th_greater(total, th_scalar(10.5)));
  th_if_else(TH_TENSORS(th_scale(total, 2)));
  keep("if", th_if_end(TH_TENSORS(negative)).at[0]);
  th_outside_begin();
  th_tensor outside = th_shift(total, 1);
  th_outside_end(TH_TENSORS(outside));
  keep("outside", outside);
  keep_numbers("facts",
               TH_INTS(th_replica_count(), inside, th_in_cross_replica_context(),
                       th_enclosing_tpu_context().replicas),
               4);
  return x;
}

static th_tensors pair(th_record options, th_tensors inputs) {
  (void)options;
  th_tensor w = th_weight("w", TH_ONES, TH_SHAPE());
  th_tensor frozen = th_weight("frozen", TH_ONES, TH_SHAPE());
  th_tensors upstream = th_gradient_begin(TH_TENSORS(w, frozen), TH_TENSORS(th_mul(w, frozen)));
  th_add_loss(
      th_gradient_end(upstream, TH_TENSORS(th_scale(upstream.at[0], 3), TH_NO_TENSOR)).at[0]);
  th_summary("inputs", th_scalar(inputs.count));
  th_debug_print("w", w);
  th_print("%zu inputs", inputs.count);
  th_value dense = TH_RECORD({"units", TH_INT(2)}, {"use_bias", TH_BOOL(false)});
  return TH_TENSORS(
      th_call("dense", th_format("inner_%d", 1), dense, TH_TENSORS(inputs.at[0])).at[0],
      inputs.at[1]);
}

static void total_kernel(th_kernel_call k) {
  th_alloc(40 << 20, 1);
  const float *x = th_read_buffer(k.inputs.at[0], TH_DTYPE_FLOAT32);
  v128_t sum = wasm_f32x4_splat(0);
  for (int64_t i = 0; i < th_size(k.inputs.at[0]); i++) {
    sum = wasm_f32x4_add(sum, wasm_f32x4_splat(x[i]));
  }
  uint64_t factor = *(const uint64_t *)k.attributes.data;
  int32_t high = (int32_t)((unsigned __int128)factor * (UINT64_MAX - 1) >> 64);
  th_write_buffer(k.outputs.at[0], TH_DTYPE_FLOAT32, &sum);
  th_write_buffer(k.outputs.at[1], TH_DTYPE_INT32, &high);
}

static void misread_kernel(th_kernel_call k) { th_read_buffer(k.inputs.at[0], TH_DTYPE_INT32); }

static void hoard_kernel(th_kernel_call k) { th_alloc(k.inputs.count << 30, 1); }

static th_tensor compute(th_record options, th_tensor x) {
  const char *kernel = th_get_string(options, "kernel");
  if (th_same_string(kernel, "stop")) {
    th_fail("%s %d %lld %zu %c%% %g %g %g %g %g %.3g %g %#x", "a", -1, INT64_MIN, sizeof(int), 'c',
            0.00125, -1200.0, 1e-7, 999999.7, 0.0, 3.14159, __builtin_inf(), 1);
  }
  uint64_t factor = 8;
  th_kernel_spec spec = {
      .outputs = TH_TENSOR_TYPES({TH_DTYPE_FLOAT32, TH_SHAPE(4)}, th_type_of(th_replica_id())),
      .attributes = TH_BYTES_OF(factor),
  };
  th_tensors results = th_apply_kernel(kernel, TH_TENSORS(x), spec);
  keep("total", results.at[0]);
  keep("attribute", results.at[1]);
  return x;
}

static th_tensor energy(th_record options, th_tensor predictions) {
  (void)options;
  return th_sum(th_square(predictions), TH_AXES(-1));
}

static th_measurement mean_sum(th_record options, th_tensor predictions) {
  (void)options;
  return (th_measurement){th_sum(predictions, TH_ALL_AXES), th_local_rows()};
}

static int64_t length_of(const char *text) {
  int64_t length = 0;
  while (text[length]) {
    length++;
  }
  return length;
}

static th_tally peak_tally(th_record options, th_tensor predictions, th_tensor labels,
                           th_tensor mask) {
  (void)options;
  th_name_class(th_positive_class() + length_of(th_label_kind()) + length_of(th_activation()));
  th_tensor kept = th_cast(th_select(mask, labels, th_scalar(0)), TH_DTYPE_INT32);
  return (th_tally){TH_TENSORS(th_sum(kept, TH_AXES(0))), TH_TENSORS(predictions, mask)};
}

static th_tensor peak_result(th_record options, th_tally tally) {
  (void)options;
  th_tensor kept = th_select(tally.rows.at[1], tally.rows.at[0], th_scalar(0));
  return th_div(th_max(kept, TH_ALL_AXES), th_max(tally.totals.at[0], TH_ALL_AXES));
}

static const th_component peak_metric = {
    .name = "peak",
    .better = "lower",
    .tally = peak_tally,
    .result = peak_result,
};

static th_tally largest_tally(th_record options, th_tensor predictions, th_tensor labels,
                              th_tensor mask) {
  (void)options, (void)labels, (void)mask;
  return (th_tally){.rows = TH_TENSORS(predictions)};
}

static th_tensor largest_result(th_record options, th_tally tally) {
  (void)options;
  return th_max(tally.rows.at[0], TH_ALL_AXES);
}

static const th_component largest_metric = {
    .name = "largest",
    .inputs = TH_INPUTS({.name = "predictions"}),
    .tally = largest_tally,
    .result = largest_result,
};

static th_tensor absolute(th_record options, th_tensor predictions, th_tensor labels) {
  (void)options;
  return th_sum(th_abs(th_sub(predictions, labels)), TH_AXES(-1));
}

static th_measurement bias(th_record options, th_tensor predictions, th_tensor labels) {
  (void)options;
  return (th_measurement){th_sum(th_sub(predictions, labels), TH_ALL_AXES),
                          th_cast(th_local_rows(), TH_DTYPE_FLOAT32)};
}

static void lazy(th_record options, th_variable v, th_tensor grad, th_tensor rate) {
  th_assign_sub(v, th_scale(th_mul(grad, rate), th_get_float(options, "boost")));
}

static void lazy_rows(th_record options, th_variable v, th_sparse grad, th_tensor rate) {
  (void)options;
  th_slot(v, "start", TH_FROM(th_read(v)));
  th_assign(th_slot_shaped(v, "step", TH_ZEROS, TH_SHAPE()), th_step());
  th_scatter_sub(v, grad.indices, th_mul(grad.values, rate));
}

static th_tensor doubled(th_record options, th_variable v) {
  (void)options;
  return th_rank(v) == 2 ? th_scale(th_read(v), 2) : TH_NO_TENSOR;
}

static void joint(th_record options, th_targets targets) {
  (void)options;
  for (size_t i = 0; i < targets.count; i++) {
    th_target t = targets.at[i];
    bool chosen = th_same_string(t.name, "dense/bias") && t.collections.count == 1;
    th_assign(t.variable, th_scale(t.rate, chosen ? -1 : (double)targets.count));
  }
}

#define LAYER(function) (&(const th_component){.name = #function, .forward = (function)})

static const th_component settings_layer = {
    .name = "settings",
    .doc = "A \"doc\"\nwith \\ and é.",
    .options = TH_OPTIONS(
        {.name = "units",
         .type = TH_TYPE_INT,
         .required = true,
         .example = TH_INT(3),
         .min = TH_INT(1),
         .max = TH_INT(9),
         .doc = "Units."},
        {.name = "flag", .type = TH_TYPE_BOOL, .preset = TH_BOOL(true)},
        {.name = "limit", .type = TH_TYPE_FLOAT, .above = TH_FLOAT(0), .below = TH_FLOAT(1)},
        {.name = "mode",
         .type = TH_TYPE_STRING,
         .preset = TH_STRING("fast"),
         .choices = TH_NAMES("fast", "slow")},
        {.name = "sizes", .type = TH_TYPE_INTS, .preset = TH_INTS(2, -3)},
        {.name = "rates",
         .type = TH_TYPE_FLOATS,
         .preset = TH_FLOATS(0.1, -1e-7, 0.30000000000000004),
         .example = TH_FLOATS(5e-324, 2.225073858507201e-308, 1.7976931348623157e308, 1e23)},
        {.name = "tags", .type = TH_TYPE_STRINGS, .preset = TH_STRINGS("a")},
        {.name = "padding",
         .type = TH_TYPE_INTS,
         .preset = TH_STRING("same"),
         .choices = TH_NAMES("same")},
        {.name = "range",
         .type = TH_TYPE_RECORD,
         .fields = TH_OPTIONS({.name = "high", .type = TH_TYPE_FLOAT, .preset = TH_FLOAT(6)})}),
    .inputs = TH_INPUTS(
        {.name = "x", .dtype = "any", .shape = TH_SHAPE(), .min = TH_INT(0), .max = TH_FLOAT(2.5)}),
    .per_replica_statistics = true,
    .surrogate_gradient = true,
    .forward = settings,
};

static const th_component pair_layer = {
    .name = "pair",
    .inputs = TH_INPUTS({.name = "a"}, {.name = "b", .variadic = true}),
    .outputs = TH_NAMES("left", "right"),
    .forward_many = pair,
};

static const th_component compute_layer = {
    .name = "compute",
    .options = TH_OPTIONS({.name = "kernel", .type = TH_TYPE_STRING, .preset = TH_STRING("total")}),
    .kernels =
        TH_KERNELS({"total", total_kernel}, {"misread", misread_kernel}, {"hoard", hoard_kernel}),
    .forward = compute,
};

static const th_component lazy_optimizer = {
    .name = "lazy",
    .options = TH_OPTIONS({.name = "boost", .type = TH_TYPE_FLOAT, .preset = TH_FLOAT(1)}),
    .learning_rate = 0.5,
    .update = lazy,
    .update_sparse = lazy_rows,
    .lazy_sparse = true,
    .evaluation_weight = doubled,
};

TH_EXPORT(LAYER(arrays), LAYER(wrappers), LAYER(state), LAYER(scopes), &settings_layer, &pair_layer,
          &compute_layer, &lazy_optimizer, &peak_metric, &largest_metric, &loops_layer,
          &algebra_layer, &padding_layer, &plots_layer, &outer_layer, &tour_method,
          &exported_architecture, &(const th_component){.name = "absolute", .loss = absolute},
          &(const th_component){.name = "energy", .unsupervised_loss = energy},
          &(const th_component){.name = "mean_sum", .unsupervised_measure = mean_sum},
          &(const th_component){.name = "bias", .measure = bias},
          &(const th_component){.name = "joint", .update_all = joint});
