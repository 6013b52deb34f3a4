// Tensors and ops.
#pragma once

#include "record.h"

// These take a tensor, a variable or a buffer. A negative axis counts from the end.
#define th_dtype_of(x) ((th_dtype)th_raw_dtype((x).handle))
#define th_rank(x) th_raw_rank((x).handle)
#define th_dim(x, axis) th_raw_dim((x).handle, axis)
#define th_shape(x) th_handle_shape((x).handle)
#define th_size(x) th_product(th_shape(x))
th_ints th_handle_shape(th_handle value);

// The number of elements in a shape.
int64_t th_product(th_ints shape);

// Whether a tensor or variable is known to be the same on all replicas.
#define th_is_mirrored(x) (th_raw_is_mirrored((x).handle) != 0)

// Applies any of the host's ops by name, and returns its first result.
// attributes is a TH_RECORD, or TH_NONE.
th_tensor th_op(const char *name, th_tensors inputs, th_value attributes);

// Another result of the op whose first result is first.
th_tensor th_result(th_tensor first, int index);

// Whether the host has an op.
bool th_has_op(const char *name);

// A constant that takes the dtype of the operand or variable that it meets.
th_tensor th_scalar(double value);

// The elementwise ops. Each line defines a function named after its op, such as th_add(x, y).
#define TH_BINARY(op) \
  static inline th_tensor th_##op(th_tensor x, th_tensor y) { \
    return th_op(#op, TH_TENSORS(x, y), TH_NONE); \
  }
#define TH_UNARY(op) \
  static inline th_tensor th_##op(th_tensor x) { return th_op(#op, TH_TENSORS(x), TH_NONE); }

// clang-format off
TH_BINARY(add) TH_BINARY(sub) TH_BINARY(mul) TH_BINARY(div) TH_BINARY(pow) TH_BINARY(mod)
TH_BINARY(maximum) TH_BINARY(minimum) TH_BINARY(and) TH_BINARY(or)
TH_BINARY(equal) TH_BINARY(less) TH_BINARY(greater)
TH_BINARY(not_equal) TH_BINARY(less_equal) TH_BINARY(greater_equal)

TH_UNARY(neg) TH_UNARY(abs) TH_UNARY(sign) TH_UNARY(square) TH_UNARY(sqrt) TH_UNARY(rsqrt)
TH_UNARY(exp) TH_UNARY(log1p) TH_UNARY(log) TH_UNARY(sin) TH_UNARY(cos) TH_UNARY(tanh)
TH_UNARY(sigmoid) TH_UNARY(softplus) TH_UNARY(erf) TH_UNARY(relu)
TH_UNARY(floor) TH_UNARY(ceil) TH_UNARY(round) TH_UNARY(is_finite) TH_UNARY(not)
TH_UNARY(stop_gradient)

#undef TH_BINARY
#undef TH_UNARY

// x * factor.
th_tensor th_scale(th_tensor x, double factor);
// clang-format on

// x + offset.
th_tensor th_shift(th_tensor x, double offset);

// x + rate (target - x): a step of an exponential moving average.
th_tensor th_lerp(th_tensor x, th_tensor target, double rate);

// x limited to [low, high].
th_tensor th_clip(th_tensor x, double low, double high);

// x where condition is true, else y.
th_tensor th_select(th_tensor condition, th_tensor x, th_tensor y);

th_tensor th_cast(th_tensor x, th_dtype dtype);

// A tensor whose elements are all value.
th_tensor th_fill(th_dtype dtype, double value, th_ints shape);

// The int32 vector 0, 1, ..., length - 1.
th_tensor th_iota(int64_t length);

// float32 values from [0, 1), or with mean 0 and deviation 1, anew for each batch and replica.
th_tensor th_random_uniform(th_ints shape);
th_tensor th_random_normal(th_ints shape);

// One dimension may be -1, for what is left; put it on the batch axis, which may be empty.
th_tensor th_reshape(th_tensor x, th_ints shape);

// Repeats x to fill shape.
th_tensor th_broadcast_to(th_tensor x, th_ints shape);

// Axis i of the result is axis permutation[i] of x.
th_tensor th_transpose(th_tensor x, th_ints permutation);

// Positions [begin, end) of one axis.
th_tensor th_slice(th_tensor x, int axis, int64_t begin, int64_t end);

// Surrounds x with zeros. pads holds the count before and the count after, for each axis in turn.
th_tensor th_pad(th_tensor x, th_ints pads);

th_tensor th_concat(th_tensors tensors, int axis);

// The rows of x at indices. If x is a variable's th_read, the gradient is sparse.
th_tensor th_gather(th_tensor x, th_tensor indices);

// Adds a float32 axis of length depth that is 1 at each of x's integers.
th_tensor th_one_hot(th_tensor x, int64_t depth);

// The matrix product over the last two axes. Leading axes broadcast.
// th_matmul_t swaps y's last two axes first.
th_tensor th_matmul(th_tensor x, th_tensor y);
th_tensor th_matmul_t(th_tensor x, th_tensor y);

th_tensor th_softmax(th_tensor x, int axis);
th_tensor th_log_softmax(th_tensor x, int axis);

// The int32 position of the first largest element along an axis, which is removed.
th_tensor th_argmax(th_tensor x, int axis);

// These reduce over axes, which are removed, or over TH_ALL_AXES. A mean of no elements is 0.
#define TH_ALL_AXES ((th_ints){0})
th_tensor th_sum(th_tensor x, th_ints axes);
th_tensor th_mean(th_tensor x, th_ints axes);
th_tensor th_max(th_tensor x, th_ints axes);
th_tensor th_min(th_tensor x, th_ints axes);

// These keep the axes with length 1, so that the result broadcasts against x.
th_tensor th_sum_keep(th_tensor x, th_ints axes);
th_tensor th_mean_keep(th_tensor x, th_ints axes);

typedef struct {
  th_tensor mean, variance;
} th_statistics;

// The float32 mean over axes and the variance about it, keeping the axes with length 1.
th_statistics th_moments(th_tensor x, th_ints axes);
