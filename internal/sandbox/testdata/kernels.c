// Kernels for BenchmarkKernel: one with a long loop body, and two with the short ones that fuel
// costs most.
#include <wasm_simd128.h>

#define EXPORT(name) __attribute__((export_name(#name)))

enum { COUNT = 4096 };
float weight[COUNT], grad[COUNT], mean[COUNT], variance[COUNT];

EXPORT(trainhost_describe) void describe(void) {}
EXPORT(trainhost_call) void call(int handle) {}

EXPORT(_initialize) void initialize(void) {
  for (int i = 0; i < COUNT; i++)
    grad[i] = 1 + i % 7;
}

EXPORT(adam) void adam(int count) {
  for (int i = 0; i < count; i += 4) {
    __f32x4 g = (__f32x4)wasm_v128_load(grad + i);
    __f32x4 m = 0.9f * (__f32x4)wasm_v128_load(mean + i) + 0.1f * g;
    __f32x4 v = 0.999f * (__f32x4)wasm_v128_load(variance + i) + 0.001f * g * g;
    __f32x4 step = 0.001f * m / ((__f32x4)wasm_f32x4_sqrt((v128_t)v) + 1e-7f);
    wasm_v128_store(mean + i, (v128_t)m);
    wasm_v128_store(variance + i, (v128_t)v);
    wasm_v128_store(weight + i, (v128_t)((__f32x4)wasm_v128_load(weight + i) - step));
  }
}

EXPORT(axpy) void axpy(int count) {
  for (int i = 0; i < count; i += 4) {
    __f32x4 step = 0.001f * (__f32x4)wasm_v128_load(grad + i);
    wasm_v128_store(weight + i, (v128_t)((__f32x4)wasm_v128_load(weight + i) - step));
  }
}

EXPORT(dot) void dot(int count) {
  __f32x4 sum = {0};
  for (int i = 0; i < count; i += 4)
    sum += (__f32x4)wasm_v128_load(weight + i) * (__f32x4)wasm_v128_load(grad + i);
  wasm_v128_store(mean, (v128_t)sum);
}
