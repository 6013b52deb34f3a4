// Values for the host, such as an op's attributes, and the records that it hands back.
#pragma once

#include "base.h"

// The type of a value, or of an option.
typedef enum {
  TH_TYPE_NONE,
  TH_TYPE_BOOL,
  TH_TYPE_INT,
  TH_TYPE_FLOAT,
  TH_TYPE_STRING,
  TH_TYPE_INTS,
  TH_TYPE_FLOATS,
  TH_TYPE_STRINGS,
  TH_TYPE_RECORD,
  // Only for an option: another layer, which a job writes as {type: lstm, units: 8}. Its example
  // and its value are records, with "type", perhaps "name", and that layer's options.
  TH_TYPE_LAYER,
} th_type;

typedef struct th_member th_member;
typedef struct {
  const th_member *at;
  size_t count;
} th_members;

// A value of any type, usually made by one of the macros below. The zero value is none.
typedef struct {
  th_type type;
  union {
    int64_t integer;
    double number;
    const char *string;
    th_ints ints;
    th_floats floats;
    th_strings strings;
    th_members members;
  };
} th_value;

struct th_member {
  const char *name;
  th_value value;
};

#define TH_NONE ((th_value){.type = TH_TYPE_NONE})
#define TH_BOOL(value) ((th_value){TH_TYPE_BOOL, .integer = (value) != 0})
#define TH_INT(value) ((th_value){TH_TYPE_INT, .integer = (value)})
#define TH_FLOAT(value) ((th_value){TH_TYPE_FLOAT, .number = (value)})
#define TH_STRING(value) ((th_value){TH_TYPE_STRING, .string = (value)})
#define TH_INTS(...) TH_INTS_OF(TH_SHAPE(__VA_ARGS__))
#define TH_INTS_OF(list) ((th_value){TH_TYPE_INTS, .ints = (list)})
#define TH_FLOATS(...) TH_FLOATS_OF(TH_NUMBERS(__VA_ARGS__))
#define TH_FLOATS_OF(list) ((th_value){TH_TYPE_FLOATS, .floats = (list)})
#define TH_STRINGS(...) TH_STRINGS_OF(TH_NAMES(__VA_ARGS__))
#define TH_STRINGS_OF(list) ((th_value){TH_TYPE_STRINGS, .strings = (list)})

// Named values, as in TH_RECORD({"axis", TH_INT(1)}, {"keep_dims", TH_BOOL(true)}).
#define TH_RECORD(...) \
  ((th_value){TH_TYPE_RECORD, .members = TH_LIST(th_members, th_member, __VA_ARGS__)})

// What a field holds. An option of ints with choices holds a string when the job gives a word.
th_field th_field_type(th_record record, const char *key);

// Whether a field exists. An option with no preset exists only if the job sets it.
bool th_has(th_record record, const char *key);

// These read a field's one value, which has to exist.
bool th_get_bool(th_record record, const char *key);
int64_t th_get_int(th_record record, const char *key);
double th_get_float(th_record record, const char *key);
const char *th_get_string(th_record record, const char *key);
th_record th_get_record(th_record record, const char *key);

// These read all of a field's values, and none if it is absent.
th_ints th_get_ints(th_record record, const char *key);
th_floats th_get_floats(th_record record, const char *key);
th_strings th_get_strings(th_record record, const char *key);
