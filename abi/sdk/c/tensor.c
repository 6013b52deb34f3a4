#include "internal.h"

th_ints th_handle_shape(th_handle value) {
  int32_t rank = th_raw_rank(value);
  int64_t *shape = th_alloc(rank, sizeof *shape);
  for (int32_t axis = 0; axis < rank; axis++) {
    shape[axis] = th_raw_dim(value, axis);
  }
  return (th_ints){shape, rank};
}

int64_t th_product(th_ints shape) {
  int64_t size = 1;
  for (size_t i = 0; i < shape.count; i++) {
    size *= shape.at[i];
  }
  return size;
}

th_tensor th_op(const char *name, th_tensors inputs, th_value attributes) {
  return (th_tensor){th_raw_op(TEXT(name), HANDLES(inputs), th_new_record(attributes).handle)};
}

// Ops of no input or of one, with one attribute.
static th_tensor source(const char *op, const char *key, th_value value) {
  return th_op(op, TH_TENSORS(), TH_RECORD({key, value}));
}

static th_tensor apply(const char *op, th_tensor x, const char *key, th_value value) {
  return th_op(op, TH_TENSORS(x), TH_RECORD({key, value}));
}

static th_tensor reduce(const char *op, th_tensor x, th_ints axes, bool keep) {
  th_value listed = axes.count > 0 ? TH_INTS_OF(axes) : TH_NONE;
  return th_op(op, TH_TENSORS(x), TH_RECORD({"axes", listed}, {"keep_dims", TH_BOOL(keep)}));
}

th_tensor th_result(th_tensor first, int index) {
  return (th_tensor){th_raw_op_result(first.handle, index)};
}

bool th_has_op(const char *name) { return th_raw_has_op(TEXT(name)) != 0; }

th_tensor th_scalar(double value) { return (th_tensor){th_raw_scalar(value)}; }

th_tensor th_scale(th_tensor x, double factor) { return th_mul(x, th_scalar(factor)); }

th_tensor th_shift(th_tensor x, double offset) { return th_add(x, th_scalar(offset)); }

th_tensor th_lerp(th_tensor x, th_tensor target, double rate) {
  return th_add(x, th_scale(th_sub(target, x), rate));
}

th_tensor th_clip(th_tensor x, double low, double high) {
  return th_op("clip", TH_TENSORS(x, th_scalar(low), th_scalar(high)), TH_NONE);
}

th_tensor th_select(th_tensor condition, th_tensor x, th_tensor y) {
  return th_op("select", TH_TENSORS(condition, x, y), TH_NONE);
}

th_tensor th_cast(th_tensor x, th_dtype dtype) { return apply("cast", x, "dtype", TH_INT(dtype)); }

th_tensor th_fill(th_dtype dtype, double value, th_ints shape) {
  th_value attributes = TH_RECORD({"values", TH_FLOAT(value)}, {"shape", TH_INTS_OF(shape)},
                                  {"dtype", TH_INT(dtype)});
  return th_op("constant", TH_TENSORS(), attributes);
}

th_tensor th_iota(int64_t length) { return source("iota", "length", TH_INT(length)); }

th_tensor th_random_uniform(th_ints shape) {
  return source("random_uniform", "shape", TH_INTS_OF(shape));
}

th_tensor th_random_normal(th_ints shape) {
  return source("random_normal", "shape", TH_INTS_OF(shape));
}

th_tensor th_reshape(th_tensor x, th_ints shape) {
  return apply("reshape", x, "shape", TH_INTS_OF(shape));
}

th_tensor th_broadcast_to(th_tensor x, th_ints shape) {
  return apply("broadcast_to", x, "shape", TH_INTS_OF(shape));
}

th_tensor th_transpose(th_tensor x, th_ints permutation) {
  return apply("transpose", x, "permutation", TH_INTS_OF(permutation));
}

th_tensor th_slice(th_tensor x, int axis, int64_t begin, int64_t end) {
  return th_op("slice", TH_TENSORS(x),
               TH_RECORD({"axis", TH_INT(axis)}, {"begin", TH_INT(begin)}, {"end", TH_INT(end)}));
}

th_tensor th_pad(th_tensor x, th_ints pads) { return apply("pad", x, "pads", TH_INTS_OF(pads)); }

th_tensor th_concat(th_tensors tensors, int axis) {
  return th_op("concat", tensors, TH_RECORD({"axis", TH_INT(axis)}));
}

th_tensor th_gather(th_tensor x, th_tensor indices) {
  return th_op("gather", TH_TENSORS(x, indices), TH_NONE);
}

th_tensor th_one_hot(th_tensor x, int64_t depth) {
  return apply("one_hot", x, "depth", TH_INT(depth));
}

th_tensor th_matmul(th_tensor x, th_tensor y) { return th_op("matmul", TH_TENSORS(x, y), TH_NONE); }

th_tensor th_matmul_t(th_tensor x, th_tensor y) {
  return th_op("matmul", TH_TENSORS(x, y), TH_RECORD({"transpose_b", TH_BOOL(true)}));
}

th_tensor th_softmax(th_tensor x, int axis) { return apply("softmax", x, "axis", TH_INT(axis)); }

th_tensor th_log_softmax(th_tensor x, int axis) {
  return apply("log_softmax", x, "axis", TH_INT(axis));
}

th_tensor th_argmax(th_tensor x, int axis) { return apply("argmax", x, "axis", TH_INT(axis)); }

th_tensor th_sum(th_tensor x, th_ints axes) { return reduce("sum", x, axes, false); }

th_tensor th_mean(th_tensor x, th_ints axes) { return reduce("mean", x, axes, false); }

th_tensor th_max(th_tensor x, th_ints axes) { return reduce("max", x, axes, false); }

th_tensor th_min(th_tensor x, th_ints axes) { return reduce("min", x, axes, false); }

th_tensor th_sum_keep(th_tensor x, th_ints axes) { return reduce("sum", x, axes, true); }

th_tensor th_mean_keep(th_tensor x, th_ints axes) { return reduce("mean", x, axes, true); }

th_statistics th_moments(th_tensor x, th_ints axes) {
  th_tensor mean = reduce("moments", x, axes, true);
  return (th_statistics){mean, th_result(mean, 1)};
}
