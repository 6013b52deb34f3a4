#include "internal.h"

void th_gguf_set(th_gguf_file file, const char *key, th_value value) {
  th_put(file.call, "metadata",
         TH_RECORD({"key", TH_STRING(key)}, {"value", value},
                   {"is_bool", TH_BOOL(value.type == TH_TYPE_BOOL)}));
}

void th_gguf_add(th_gguf_file file, th_gguf_tensor tensor) {
  th_put(file.call, "tensors",
         TH_RECORD({"name", TH_STRING(tensor.name)},
                   {"variable", tensor.variable ? TH_STRING(tensor.variable) : TH_NONE},
                   {"transpose", TH_BOOL(tensor.transpose)},
                   {"rows", tensor.rows.count ? TH_INTS_OF(tensor.rows) : TH_NONE},
                   {"values", tensor.values.count ? TH_FLOATS_OF(tensor.values) : TH_NONE}));
}
