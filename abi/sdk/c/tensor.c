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

th_tensors th_gradients(th_tensor y, th_tensors sources) {
  th_tensors gradients = th_copy_tensors(sources);
  th_raw_gradients(y.handle, HANDLES(gradients));
  return gradients;
}
