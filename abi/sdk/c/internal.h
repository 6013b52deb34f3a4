// What the SDK's own files share.
#pragma once

#include "trainhost.h"

// The two arguments that pass a string, or a list of tensors, to the host.
#define TEXT(string) (string), th_length(string)
#define HANDLES(tensors) (th_handle *)(tensors).at, (tensors).count

_Static_assert(sizeof(th_tensor) == sizeof(th_handle), "a list of tensors is one of handles");

size_t th_length(const char *string);

// Takes back everything that th_alloc has returned.
void th_reset_memory(void);

// A string that grows, and always ends in a zero byte unless it is the zero value.
typedef struct {
  char *data;
  size_t length, capacity;
} th_text;

void th_append(th_text *text, const char *string);
void th_append_char(th_text *text, char c);

// A record with the members of a TH_RECORD, or no record for TH_NONE.
th_record th_new_record(th_value members);

// These append to a field, unless there is nothing to append.
void th_put(th_record record, const char *key, th_value value);
void th_put_handle(th_record record, const char *key, th_handle value);
void th_put_tensors(th_record record, const char *key, th_tensors tensors);

th_tensor th_get_tensor(th_record record, const char *key);
th_tensors th_get_tensors(th_record record, const char *key);
th_variables th_get_variables(th_record record, const char *key);
th_bytes th_get_bytes(th_record record, const char *key, int32_t index);

void th_run_kernel(const th_component *component, th_record call);
