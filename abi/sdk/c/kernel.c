#include "internal.h"

static const struct {
  const char *name;
  size_t size;
} dtypes[] = {
    [TH_DTYPE_FLOAT32] = {"float32", 4},   [TH_DTYPE_FLOAT16] = {"float16", 2},
    [TH_DTYPE_BFLOAT16] = {"bfloat16", 2}, [TH_DTYPE_INT32] = {"int32", 4},
    [TH_DTYPE_INT64] = {"int64", 8},       [TH_DTYPE_BOOL] = {"bool", 1},
};

// The size of one of a buffer's elements, which must be of that dtype.
static size_t element_size(th_buffer buffer, th_dtype dtype) {
  if (th_dtype_of(buffer) != dtype) {
    th_fail("the buffer holds %s, not %s; cast the kernel's inputs, and check its outputs' types",
            dtypes[th_dtype_of(buffer)].name, dtypes[dtype].name);
  }
  return dtypes[dtype].size;
}

void *th_read_buffer(th_buffer buffer, th_dtype dtype) {
  int64_t count = th_size(buffer);
  size_t size = element_size(buffer, dtype);
  void *elements = th_alloc(count, size);
  th_raw_read_buffer(buffer.handle, elements, count * size);
  return elements;
}

void th_write_buffer(th_buffer buffer, th_dtype dtype, const void *elements) {
  th_raw_write_buffer(buffer.handle, elements, th_size(buffer) * element_size(buffer, dtype));
}

th_tensor_type th_type_of(th_tensor x) { return (th_tensor_type){th_dtype_of(x), th_shape(x)}; }

th_tensors th_apply_kernel(const char *name, th_tensors inputs, th_kernel_spec spec) {
  th_record record = th_new_record(TH_RECORD({"gradient", TH_STRING(spec.gradient)}));
  th_raw_put_string(record.handle, TEXT("attributes"), spec.attributes.data, spec.attributes.size);
  for (size_t i = 0; i < spec.outputs.count; i++) {
    th_tensor_type type = spec.outputs.at[i];
    th_put(record, "outputs",
           TH_RECORD({"dtype", TH_INT(type.dtype)}, {"shape", TH_INTS_OF(type.shape)}));
  }
  th_tensor first = {th_raw_kernel(TEXT(name), HANDLES(inputs), record.handle)};
  th_tensor *outputs = th_alloc(spec.outputs.count, sizeof *outputs);
  for (size_t i = 0; i < spec.outputs.count; i++) {
    outputs[i] = th_result(first, (int)i);
  }
  return (th_tensors){outputs, spec.outputs.count};
}

static th_buffers get_buffers(th_record call, const char *key) {
  th_tensors handles = th_get_tensors(call, key);
  th_buffer *buffers = th_alloc(handles.count, sizeof *buffers);
  for (size_t i = 0; i < handles.count; i++) {
    buffers[i].handle = handles.at[i].handle;
  }
  return (th_buffers){buffers, handles.count};
}

void th_run_kernel(const th_component *component, th_record call) {
  const char *name = th_get_string(call, "kernel");
  for (size_t i = 0; i < component->kernels.count; i++) {
    if (th_same_string(component->kernels.at[i].name, name)) {
      component->kernels.at[i].run((th_kernel_call){
          .inputs = get_buffers(call, "inputs"),
          .outputs = get_buffers(call, "outputs"),
          .results = get_buffers(call, "results"),
          .result_gradients = get_buffers(call, "result_gradients"),
          .attributes = th_get_bytes(call, "attributes", 0),
      });
      return;
    }
  }
  th_fail("the component has no kernel \"%s\"; add it to .kernels", name);
}
