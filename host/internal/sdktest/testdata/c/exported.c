// The twin of ../go/gguf.go.

#include "research.h"

static th_tensor forward(th_record options, const char *task, th_tokens tokens) {
  (void)task;
  th_tensor table =
      th_weight("table.weight", TH_NORMAL(0, 1), TH_SHAPE(4, th_get_int(options, "width")));
  return th_gather(table, tokens.ids);
}

static void gguf(th_record options, th_gguf_file file) {
  th_gguf_set(file, "toy.width", TH_INT(th_get_int(options, "width")));
  th_gguf_set(file, "toy.epsilon", TH_FLOAT(0.5));
  th_gguf_set(file, "toy.parallel", TH_BOOL(true));
  th_gguf_set(file, "general.architecture", TH_STRING("toy"));
  th_gguf_add(file, (th_gguf_tensor){.name = "constant", .values = TH_NUMBERS(1, 2.5)});
  th_gguf_add(file, (th_gguf_tensor){.name = "plain", .variable = "table.weight"});
  th_gguf_add(file, (th_gguf_tensor){.name = "arranged",
                                     .variable = "table.weight",
                                     .transpose = true,
                                     .rows = TH_SHAPE(2, 0)});
}

const th_component exported_architecture = {
    .name = "exported",
    .options = TH_OPTIONS({.name = "width", .type = TH_TYPE_INT, .preset = TH_INT(2)}),
    .class_names = {.causal_lm = "Exported"},
    .forward_tokens = forward,
    .gguf = gguf,
};
