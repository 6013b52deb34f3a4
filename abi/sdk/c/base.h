// Handles, lists, memory and messages.
#pragma once

#include <stdbool.h>

#include "raw.h"

// An array that the host will compute. Its shape is known, its values are not. Operands broadcast
// as in NumPy and must share a dtype.
typedef struct {
  th_handle handle;
} th_tensor;

// Named values, which live on the host. Each field is a list.
typedef struct {
  th_handle handle;
} th_record;

#define TH_NO_TENSOR ((th_tensor){0})

// Whether a tensor, variable or record is one, and not the zero value.
#define th_exists(x) ((x).handle != 0)

// The type of a list that does not own its elements. Its zero value is empty.
#define TH_LIST_OF(element) \
  struct { \
    element const *at; \
    size_t count; \
  }

// A list of the given elements. Like any compound literal, it lasts until its block ends.
#define TH_LIST(list, element, ...) \
  ((list){(element const[]){__VA_ARGS__}, sizeof((element const[]){__VA_ARGS__}) / sizeof(element)})

typedef TH_LIST_OF(int64_t) th_ints;
typedef TH_LIST_OF(double) th_floats;
typedef TH_LIST_OF(const char *) th_strings;
typedef TH_LIST_OF(th_tensor) th_tensors;

#define TH_SHAPE(...) TH_LIST(th_ints, int64_t, __VA_ARGS__)
#define TH_AXES(...) TH_LIST(th_ints, int64_t, __VA_ARGS__)
#define TH_NUMBERS(...) TH_LIST(th_floats, double, __VA_ARGS__)
#define TH_NAMES(...) TH_LIST(th_strings, const char *, __VA_ARGS__)

// A list of tensors that lasts for the whole call, so a function can return it.
#define TH_TENSORS(...) th_copy_tensors(TH_LIST(th_tensors, th_tensor, __VA_ARGS__))
th_tensors th_copy_tensors(th_tensors tensors);

// Returns count elements of that size, zeroed and aligned for SIMD. It never returns NULL.
// The SDK takes all such memory back when the host's next call starts.
void *th_alloc(int64_t count, size_t size) __attribute__((malloc, returns_nonnull));

#define TH_PRINTF __attribute__((format(printf, 1, 2)))

// Formats like sprintf, without flags or widths. It knows %s, %c and %%; %d, %i and %u with l, ll
// or z; and %g with an optional precision, which %e and %f stand for too. An int64_t is %lld.
const char *th_format(const char *format, ...) TH_PRINTF;

// Stops the plugin with a message that should name the cause and the way out.
_Noreturn void th_fail(const char *format, ...) TH_PRINTF;

// Writes a line to the host's log, while tracing. th_debug_print shows values at run time.
void th_print(const char *format, ...) TH_PRINTF;

bool th_same_string(const char *a, const char *b);
