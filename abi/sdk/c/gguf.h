// How an architecture's language models are exported for llama.cpp. Its function gguf calls these.
// The host adds the tokenizer, and chooses the dtypes.
#pragma once

#include "record.h"

// The file that is being described.
typedef struct {
  th_record call;
} th_gguf_file;

// A tensor of the file. Every variable must be in at least one.
typedef struct {
  // llama.cpp's name, and the checkpoint's.
  const char *name, *variable;
  // Swaps the axes of a matrix.
  bool transpose;
  // Unless it is empty, it then picks entries of the first axis: row i is the former rows.at[i].
  th_ints rows;
  // In place of a variable, makes it a vector of constants.
  th_floats values;
} th_gguf_tensor;

// Adds metadata, of which general.architecture is required. A value is a TH_STRING, a TH_BOOL, a
// TH_INT (uint32) or a TH_FLOAT (float32).
void th_gguf_set(th_gguf_file file, const char *key, th_value value);

void th_gguf_add(th_gguf_file file, th_gguf_tensor tensor);
