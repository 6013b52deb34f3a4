// Turns the components into the JSON description that the host reads.
#include "internal.h"

static void write_value(th_text *json, th_value value);

// Starts the next entry of a list or an object.
static void separate(th_text *json) {
  char last = json->data[json->length - 1];
  th_append(json, last == '[' || last == '{' ? "" : ",");
}

static void write_string(th_text *json, const char *string) {
  static const char hex[] = "0123456789abcdef";
  th_append_char(json, '"');
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c < ' ' || *c == '"' || *c == '\\') {
      th_append(json, th_format("\\u00%c%c", hex[*c / 16], hex[*c % 16]));
    } else {
      th_append_char(json, (char)*c);
    }
  }
  th_append_char(json, '"');
}

static void write_key(th_text *json, const char *key) {
  separate(json);
  write_string(json, key);
  th_append_char(json, ':');
}

// Writes the members of a record, less those that were left out of their initializer.
static void write_members(th_text *json, th_value record) {
  for (size_t i = 0; i < record.members.count; i++) {
    th_member member = record.members.at[i];
    if (member.value.type != TH_TYPE_NONE &&
        (member.value.type != TH_TYPE_STRING || member.value.string)) {
      write_key(json, member.name);
      write_value(json, member.value);
    }
  }
}

// Writes a list, by running the statement for each index i.
#define WRITE_LIST(json, list, statement) \
  th_append_char(json, '['); \
  for (size_t i = 0; i < (list).count; i++) { \
    separate(json); \
    statement; \
  } \
  th_append_char(json, ']')

static void write_value(th_text *json, th_value value) {
  switch (value.type) {
  case TH_TYPE_NONE:
  case TH_TYPE_LAYER:
    break;
  case TH_TYPE_BOOL:
    th_append(json, value.integer ? "true" : "false");
    break;
  case TH_TYPE_INT:
    th_append(json, th_format("%lld", value.integer));
    break;
  case TH_TYPE_FLOAT:
    if (!__builtin_isfinite(value.number)) {
      th_fail("a description cannot hold %g; leave that default or bound out", value.number);
    }
    th_append(json, th_format("%.17g", value.number));
    break;
  case TH_TYPE_STRING:
    write_string(json, value.string);
    break;
  case TH_TYPE_INTS:
    WRITE_LIST(json, value.ints, write_value(json, TH_INT(value.ints.at[i])));
    break;
  case TH_TYPE_FLOATS:
    WRITE_LIST(json, value.floats, write_value(json, TH_FLOAT(value.floats.at[i])));
    break;
  case TH_TYPE_STRINGS:
    WRITE_LIST(json, value.strings, write_string(json, value.strings.at[i]));
    break;
  case TH_TYPE_RECORD:
    th_append_char(json, '{');
    write_members(json, value);
    th_append_char(json, '}');
    break;
  }
}

static th_value names(th_strings list) { return list.count > 0 ? TH_STRINGS_OF(list) : TH_NONE; }

static void write_option(th_text *json, const th_option *o) {
  static const char *const types[] = {
      [TH_TYPE_BOOL] = "bool",       [TH_TYPE_INT] = "int",       [TH_TYPE_FLOAT] = "float",
      [TH_TYPE_STRING] = "string",   [TH_TYPE_INTS] = "ints",     [TH_TYPE_FLOATS] = "floats",
      [TH_TYPE_STRINGS] = "strings", [TH_TYPE_RECORD] = "record", [TH_TYPE_LAYER] = "layer",
  };
  th_append_char(json, '{');
  write_members(json, TH_RECORD({"name", TH_STRING(o->name)}, {"type", TH_STRING(types[o->type])},
                                {"doc", TH_STRING(o->doc)}, {"default", o->preset},
                                {"required", TH_BOOL(o->required)}, {"example", o->example},
                                {"min", o->min}, {"max", o->max}, {"above", o->above},
                                {"below", o->below}, {"choices", names(o->choices)},
                                {"null", o->if_null}));
  write_key(json, "fields");
  WRITE_LIST(json, o->fields, write_option(json, &o->fields.at[i]));
  th_append_char(json, '}');
}

static void write_input(th_text *json, const th_input *input) {
  write_value(json, TH_RECORD({"name", TH_STRING(input->name)}, {"dtype", TH_STRING(input->dtype)},
                              {"shape", input->shape.at ? TH_INTS_OF(input->shape) : TH_NONE},
                              {"min", input->min}, {"max", input->max},
                              {"variadic", TH_BOOL(input->variadic)},
                              {"optional", TH_BOOL(input->optional)}));
}

static bool is_unsupervised(const th_component *c) {
  return c->unsupervised_loss || c->unsupervised_measure;
}

static const char *kind_of(const th_component *c) {
  int layer = !!c->forward + !!c->forward_many;
  int loss = !!c->loss + !!c->unsupervised_loss;
  int metric = !!c->measure + !!c->unsupervised_measure + !!c->tally;
  int optimizer = !!c->update + !!c->update_all;
  int method = !!c->step;
  int architecture = !!c->forward_tokens;
  if (layer + loss + metric + optimizer + method + architecture != 1) {
    th_fail("component \"%s\" must set exactly one of .forward, .forward_many, .loss, "
            ".measure, .unsupervised_loss, .unsupervised_measure, .tally, .update, .update_all, "
            ".step and .forward_tokens",
            c->name);
  }
  if (!c->tally != !c->result) {
    th_fail("component \"%s\" must set both .tally and .result, or neither", c->name);
  }
  if (c->forward && (c->inputs.count > 1 || c->outputs.count > 1)) {
    th_fail("layer \"%s\" has several inputs or outputs, so it needs .forward_many", c->name);
  }
  if ((c->loss || c->measure) && c->inputs.count == 1) {
    th_fail("\"%s\" has one input, so it needs .unsupervised_loss or .unsupervised_measure",
            c->name);
  }
  if (is_unsupervised(c) && c->inputs.count > 1) {
    th_fail("\"%s\" has several inputs, so it needs .loss or .measure", c->name);
  }
  if (layer) {
    return "layer";
  }
  if (optimizer) {
    return "optimizer";
  }
  if (method) {
    return "method";
  }
  if (architecture) {
    return "architecture";
  }
  return loss ? "loss" : "metric";
}

static void write_architecture(th_text *json, const th_component *c) {
  const char *tasks[2];
  size_t count = 0;
  if (c->class_names.causal_lm) {
    tasks[count++] = "causal_lm";
  }
  if (c->class_names.classification) {
    tasks[count++] = "classification";
  }
  th_value class_names = TH_RECORD({"causal_lm", TH_STRING(c->class_names.causal_lm)},
                                   {"classification", TH_STRING(c->class_names.classification)});
  write_members(json,
                TH_RECORD({"tasks", names((th_strings){tasks, count})},
                          {"class_names", class_names}, {"base_prefix", TH_STRING(c->base_prefix)},
                          {"positions_option", TH_STRING(c->positions_option)},
                          {"reserved_positions", TH_INT(c->reserved_positions)}));
}

static void write_component(th_text *json, const th_component *c) {
  th_append_char(json, '{');
  write_members(json, TH_RECORD({"name", TH_STRING(c->name)}, {"kind", TH_STRING(kind_of(c))},
                                {"doc", TH_STRING(c->doc)}, {"outputs", names(c->outputs)},
                                {"variables", names(c->variables)},
                                {"hooks", c->evaluation_weight ? TH_STRINGS("evaluation_weights")
                                          : c->gguf            ? TH_STRINGS("gguf")
                                                               : TH_NONE},
                                {"tally", TH_BOOL(c->tally)}, {"better", TH_STRING(c->better)},
                                {"requires", c->tally ? TH_STRINGS("tally") : TH_NONE},
                                {"sparse", TH_BOOL(c->update_sparse)},
                                {"lazy_sparse", TH_BOOL(c->lazy_sparse)},
                                {"learning_rate", TH_FLOAT(c->learning_rate)},
                                {"per_replica_statistics", TH_BOOL(c->per_replica_statistics)},
                                {"surrogate_gradient", TH_BOOL(c->surrogate_gradient)},
                                {"random_inference", TH_BOOL(c->random_inference)},
                                {"own_loss", TH_BOOL(c->own_loss)},
                                {"example_job", TH_STRING(c->example_job)}));
  if (c->forward_tokens) {
    write_architecture(json, c);
  }
  write_key(json, "options");
  WRITE_LIST(json, c->options, write_option(json, &c->options.at[i]));
  write_key(json, "inputs");
  th_inputs predictions = TH_INPUTS({.name = "predictions"});
  th_inputs inputs = is_unsupervised(c) && c->inputs.count == 0 ? predictions : c->inputs;
  WRITE_LIST(json, inputs, write_input(json, &inputs.at[i]));
  th_append_char(json, '}');
}

__attribute__((export_name("trainhost_describe"))) void trainhost_describe(void) {
  th_text json = {0};
  th_append(&json, th_format("{\"abi_minor\":%d,\"components\":[", TH_ABI_MINOR));
  for (const th_component *const *c = th_components; *c; c++) {
    separate(&json);
    write_component(&json, *c);
  }
  th_append(&json, "]}");
  th_raw_describe(json.data, json.length);
}
