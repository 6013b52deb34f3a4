// The one routine of the compiler's runtime library that plain C needs. Clang calls it for checked
// 64-bit products and for some sums that it rewrites, and rarely comes with a WebAssembly copy.
#include <stdint.h>

typedef unsigned __int128 wide;

// Without optnone, the optimizer could recognize the product, and call this function for it.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((weak, optnone)) wide __multi3(wide a, wide b) {
  uint64_t a0 = (uint32_t)a, a1 = (uint32_t)(a >> 32);
  uint64_t b0 = (uint32_t)b, b1 = (uint32_t)(b >> 32);
  uint64_t high = a1 * b1 + (uint64_t)(a >> 64) * (uint64_t)b + (uint64_t)a * (uint64_t)(b >> 64);
  wide middle = (wide)(a0 * b1) + (wide)(a1 * b0);
  return ((wide)high << 64) + (middle << 32) + (wide)(a0 * b0);
}
