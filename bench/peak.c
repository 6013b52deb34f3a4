// Prints the GFLOP/s of one core on fused multiply-adds of float32s in its widest registers.
#include <stdio.h>
#include <time.h>

// SUMS is enough independent sums to hide the instruction's latency on every pipe.
#if defined(__AVX512F__)
enum { LANES = 16, SUMS = 16 };
#elif defined(__AVX__)
enum { LANES = 8, SUMS = 12 };
#else
enum { LANES = 4, SUMS = 24 };
#endif
enum { TURNS = 10000000, TRIES = 25 };

typedef float vector __attribute__((vector_size(4 * LANES)));

// Being volatile keeps the compiler from working the sums out.
static volatile vector factor, results[SUMS];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double gigaflops(void) {
  double start = now();
  vector x = factor, sums[SUMS];
  for (int i = 0; i < SUMS; i++)
    sums[i] = results[i];
  for (int turn = 0; turn < TURNS; turn++) {
#pragma GCC unroll 32
    for (int i = 0; i < SUMS; i++)
      sums[i] += sums[i] * x;
  }
  for (int i = 0; i < SUMS; i++)
    results[i] = sums[i];
  return 2e-9 * LANES * SUMS * TURNS / (now() - start);
}

int main(void) {
  for (int i = 0; i < TRIES; i++)
    printf("%f\n", gigaflops());
}
