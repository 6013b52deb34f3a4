// Tensors, and the means to apply any op. ops.h has a function for each.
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

// x * factor.
th_tensor th_scale(th_tensor x, double factor);

// x + offset.
th_tensor th_shift(th_tensor x, double offset);

// x + rate (target - x): a step of an exponential moving average.
th_tensor th_lerp(th_tensor x, th_tensor target, double rate);

// The gradient of the sum of y for each source, which is zeros if y does not depend on it. The
// results are tensors like any other, so they have gradients too.
//
// The sum runs over all replicas. For a mirrored variable's read, or a cast of that, the gradient
// is that of the global batch. For any other source it is that of this replica's own copy.
th_tensors th_gradients(th_tensor y, th_tensors sources);

// The axes of a reduction, such as th_sum, over the whole tensor.
#define TH_ALL_AXES ((th_ints){0})
