// Kernels: a module's own numeric code, for what the host's ops cannot express.
//
// A kernel runs in the sandbox at every step, on each replica. It must work in a fresh instance, so
// it can rely only on its th_kernel_call.
#pragma once

#include "base.h"

// An array with real values, which stay on the host until they are read.
typedef struct {
  th_handle handle;
} th_buffer;

typedef TH_LIST_OF(th_buffer) th_buffers;

typedef struct {
  const void *data;
  size_t size;
} th_bytes;

// The bytes of an object, such as a struct of a kernel's attributes.
#define TH_BYTES_OF(object) ((th_bytes){&(object), sizeof(object)})

typedef struct {
  // Outputs start as zeros. A gradient kernel has one for each input.
  th_buffers inputs, outputs;
  // In a gradient kernel, the forward kernel's outputs and their gradients.
  th_buffers results, result_gradients;
  // Aligned for any type.
  th_bytes attributes;
} th_kernel_call;

// Returns a copy of the elements of a buffer, which must have that dtype, in row-major order.
// It is aligned for SIMD, and the kernel may change it.
void *th_read_buffer(th_buffer buffer, th_dtype dtype);

// Sets all the elements of an output, which must have that dtype.
void th_write_buffer(th_buffer buffer, th_dtype dtype, const void *elements);

typedef struct {
  th_dtype dtype;
  th_ints shape;
} th_tensor_type;

typedef TH_LIST_OF(th_tensor_type) th_tensor_types;
#define TH_TENSOR_TYPES(...) TH_LIST(th_tensor_types, th_tensor_type, __VA_ARGS__)

th_tensor_type th_type_of(th_tensor x);

typedef struct {
  th_tensor_types outputs;
  // These reach the kernel, and its gradient, unchanged.
  th_bytes attributes;
  // The name of the kernel that computes the inputs' gradients, if there is one.
  const char *gradient;
} th_kernel_spec;

// Applies one of the component's kernels as an op, and returns its outputs.
th_tensors th_apply_kernel(const char *name, th_tensors inputs, th_kernel_spec spec);
