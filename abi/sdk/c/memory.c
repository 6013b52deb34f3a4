// The allocator: one stretch at the end of the memory, which grows and is reused by every call.
#include "internal.h"

enum { PAGE = 65536, ALIGNMENT = 16 };

// These are 64 bits wide so that no sum of sizes can wrap around.
static uint64_t start, next, end;

void th_reset_memory(void) { next = start; }

static void make_room(uint64_t bytes) {
  uint64_t top = (uint64_t)__builtin_wasm_memory_size(0) * PAGE;
  if (top != end) { // The pages up to top belong to someone else.
    start = next = end = top;
  }
  uint64_t pages = (next + bytes - end) / PAGE + 1;
  if (__builtin_wasm_memory_grow(0, pages) == SIZE_MAX) {
    __builtin_trap(); // The host explains its limit on memory, and how to raise it.
  }
  end += pages * PAGE;
}

void *th_alloc(int64_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) {
    th_fail("th_alloc cannot give %lld elements of %zu bytes in a 32-bit memory", count, size);
  }
  uint64_t padded = ((uint64_t)bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (next + padded >= end) {
    make_room(padded);
  }
  void *block = (void *)(uintptr_t)next; // NOLINT(performance-no-int-to-ptr): it is new memory.
  next += padded;
  return __builtin_memset(block, 0, bytes);
}

th_tensors th_copy_tensors(th_tensors tensors) {
  th_tensor *copy = th_alloc(tensors.count, sizeof *copy);
  for (size_t i = 0; i < tensors.count; i++) {
    copy[i] = tensors.at[i];
  }
  return (th_tensors){copy, tensors.count};
}
