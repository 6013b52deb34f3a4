#include "internal.h"

th_record th_new_record(th_value members) {
  if (members.type == TH_TYPE_NONE) {
    return (th_record){0};
  }
  if (members.type != TH_TYPE_RECORD) {
    th_fail("attributes and options are given as a TH_RECORD, or as TH_NONE");
  }
  th_record record = {th_raw_new_record()};
  for (size_t i = 0; i < members.members.count; i++) {
    th_put(record, members.members.at[i].name, members.members.at[i].value);
  }
  return record;
}

void th_put(th_record record, const char *key, th_value value) {
  switch (value.type) {
  case TH_TYPE_NONE:
  case TH_TYPE_LAYER:
    break;
  case TH_TYPE_BOOL:
  case TH_TYPE_INT:
    th_raw_put_int(record.handle, TEXT(key), value.integer);
    break;
  case TH_TYPE_FLOAT:
    th_raw_put_float(record.handle, TEXT(key), value.number);
    break;
  case TH_TYPE_STRING:
    if (value.string) {
      th_raw_put_string(record.handle, TEXT(key), TEXT(value.string));
    }
    break;
  case TH_TYPE_INTS:
    th_raw_put_ints(record.handle, TEXT(key), value.ints.at, value.ints.count);
    break;
  case TH_TYPE_FLOATS:
    th_raw_put_floats(record.handle, TEXT(key), value.floats.at, value.floats.count);
    break;
  case TH_TYPE_STRINGS:
    for (size_t i = 0; i < value.strings.count; i++) {
      th_put(record, key, TH_STRING(value.strings.at[i]));
    }
    break;
  case TH_TYPE_RECORD:
    th_put_handle(record, key, th_new_record(value).handle);
    break;
  }
}

void th_put_handle(th_record record, const char *key, th_handle value) {
  if (value != 0) {
    th_raw_put_handle(record.handle, TEXT(key), value);
  }
}

void th_put_tensors(th_record record, const char *key, th_tensors tensors) {
  for (size_t i = 0; i < tensors.count; i++) {
    th_put_handle(record, key, tensors.at[i].handle);
  }
}

th_field th_field_type(th_record record, const char *key) {
  return th_raw_field_type(record.handle, TEXT(key));
}

bool th_has(th_record record, const char *key) {
  return th_field_type(record, key) != TH_FIELD_ABSENT;
}

bool th_get_bool(th_record record, const char *key) { return th_get_int(record, key) != 0; }

int64_t th_get_int(th_record record, const char *key) {
  return th_raw_get_int(record.handle, TEXT(key), 0);
}

double th_get_float(th_record record, const char *key) {
  return th_raw_get_float(record.handle, TEXT(key), 0);
}

th_bytes th_get_bytes(th_record record, const char *key, int32_t index) {
  int32_t size = th_raw_get_string(record.handle, TEXT(key), index, NULL, 0);
  char *data = th_alloc(size + 1, 1); // A zero follows, so it is a string too.
  th_raw_get_string(record.handle, TEXT(key), index, data, size);
  return (th_bytes){data, size};
}

const char *th_get_string(th_record record, const char *key) {
  return th_get_bytes(record, key, 0).data;
}

th_record th_get_record(th_record record, const char *key) {
  return (th_record){th_raw_get_handle(record.handle, TEXT(key), 0)};
}

th_tensor th_get_tensor(th_record record, const char *key) {
  return (th_tensor){th_get_record(record, key).handle};
}

// Defines the function that reads a whole field, given the expression for its entry i.
#define LIST_READER(list, element, entry) \
  th_##list th_get_##list(th_record record, const char *key) { \
    int32_t count = th_raw_count(record.handle, TEXT(key)); \
    __typeof__(element) *values = th_alloc(count, sizeof(element)); \
    for (int32_t i = 0; i < count; i++) { \
      values[i] = (entry); \
    } \
    return (th_##list){values, count}; \
  }

LIST_READER(ints, int64_t, th_raw_get_int(record.handle, TEXT(key), i))
LIST_READER(floats, double, th_raw_get_float(record.handle, TEXT(key), i))
LIST_READER(strings, const char *, th_get_bytes(record, key, i).data)
LIST_READER(tensors, th_tensor, (th_tensor){th_raw_get_handle(record.handle, TEXT(key), i)})
LIST_READER(variables, th_variable, (th_variable){th_raw_get_handle(record.handle, TEXT(key), i)})
