// A PJRT library that passes its calls on to XLA's CPU library, at the path REAL, and writes a line
// for each to the file LOG. It has the habits of an accelerator's: it takes over signals, and a
// download arrives only when its event is awaited. With GPU defined it poses as XLA's CUDA library,
// and as NVIDIA's driver. Environment variables named MOCK_* steer it.
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pjrt_c_api.h"

static const PJRT_Api *real;
static PJRT_Api api;

static void record(const char *format, ...) {
  FILE *log = fopen(LOG, "a");
  va_list args;
  va_start(args, format);
  vfprintf(log, format, args);
  va_end(args);
  fclose(log);
}

static int setting(const char *name, int otherwise) {
  return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static void ignore(int signal) { (void)signal; }

static PJRT_Error *initialize(PJRT_Plugin_Initialize_Args *args) {
  record("initialize\n");
  signal(SIGTERM, ignore);
  return real->PJRT_Plugin_Initialize(args);
}

static void record_option(const PJRT_NamedValue *option) {
  record("option %.*s=", (int)option->name_size, option->name);
  switch (option->type) {
  case PJRT_NamedValue_kString:
    record("%.*s", (int)option->value_size, option->string_value);
    break;
  case PJRT_NamedValue_kInt64:
    record("%lld", (long long)option->int64_value);
    break;
  case PJRT_NamedValue_kInt64List:
    for (size_t i = 0; i < option->value_size; i++) {
      record("[%lld]", (long long)option->int64_array_value[i]);
    }
    break;
  case PJRT_NamedValue_kFloat:
    record("%.2f", option->float_value);
    break;
  case PJRT_NamedValue_kBool:
    record(option->bool_value ? "true" : "false");
    break;
  }
  record("\n");
}

static PJRT_Error *create(PJRT_Client_Create_Args *args) {
  signal(SIGINT, ignore);
  while (getenv("MOCK_WAIT_FOR") && access(getenv("MOCK_WAIT_FOR"), F_OK) != 0) {
    usleep(1000);
  }
  PJRT_NamedValue count = {.struct_size = sizeof count,
                           .name = "cpu_device_count",
                           .name_size = 16,
                           .type = PJRT_NamedValue_kInt64};
  count.int64_value = setting("MOCK_CARDS", 1);
  for (size_t i = 0; i < args->num_options; i++) {
    record_option(&args->create_options[i]);
    if (args->create_options[i].type == PJRT_NamedValue_kInt64List) { // visible_devices
      count.int64_value = (int64_t)args->create_options[i].value_size;
    }
  }
#ifdef GPU
  static int64_t first_count; // XLA keeps the cards of a process's first client
  if (setting("MOCK_KEEP_CARDS", 0)) {
    count.int64_value = first_count = first_count ? first_count : count.int64_value;
  }
  args->create_options = &count;
  args->num_options = 1;
#endif
  return real->PJRT_Client_Create(args);
}

static PJRT_Error *destroy(PJRT_Client_Destroy_Args *args) {
  record("destroy\n");
  return real->PJRT_Client_Destroy(args);
}

static PJRT_Error *compile(PJRT_Client_Compile_Args *args) {
  record("compile ");
  for (size_t i = 0; i < args->compile_options_size; i++) {
    record("%02x", (unsigned char)args->compile_options[i]);
  }
  record("\n");
  return real->PJRT_Client_Compile(args);
}

static atomic_int uploads;

static PJRT_Error *upload(PJRT_Client_BufferFromHostBuffer_Args *args) {
  PJRT_Error *error = real->PJRT_Client_BufferFromHostBuffer(args);
  record("upload\n");
  uploads++;
  return error;
}

// pending has the events that the device has yet to reach. An upload's is not among them, as it
// ends with its call.
static struct {
  PJRT_Event *_Atomic event;
  // A download waits in arrived. These are null for a program's event.
  void *arrived, *destination;
  size_t size;
} pending[4096];
static int uploads_at_launch;

static size_t slot_of(const PJRT_Event *event) {
  size_t slot = 0;
  while (slot < sizeof pending / sizeof *pending - 1 && pending[slot].event != event) {
    slot++;
  }
  return slot;
}

static PJRT_Error *execute(PJRT_LoadedExecutable_Execute_Args *args) {
  uploads_at_launch = uploads;
  record("execute\n");
  PJRT_Error *error = real->PJRT_LoadedExecutable_Execute(args);
  for (size_t i = 0; !error && i < args->num_devices; i++) {
    size_t slot = slot_of(NULL);
    pending[slot].arrived = NULL;
    pending[slot].event = args->device_complete_events[i];
  }
  return error;
}

static PJRT_Error *download(PJRT_Buffer_ToHostBuffer_Args *args) {
  record("download\n");
  size_t slot = slot_of(NULL);
  pending[slot].destination = memset(args->dst, 0xff, args->dst_size);
  pending[slot].size = args->dst_size;
  args->dst = pending[slot].arrived = malloc(args->dst_size);
  PJRT_Error *error = real->PJRT_Buffer_ToHostBuffer(args);
  pending[slot].event = error ? NULL : args->event;
  return error;
}

static const char full[] = "Out of memory while trying to allocate 3.00GiB.\nPeak buffers:";

static PJRT_Error *await(PJRT_Event_Await_Args *args) {
  PJRT_Error *error = real->PJRT_Event_Await(args);
  size_t slot = slot_of(args->event);
  if (pending[slot].event != args->event) {
    return error;
  }
  for (int ms = 0;
       setting("MOCK_RUN_UNTIL_UPLOAD", 0) && uploads == uploads_at_launch && ms < 10000; ms++) {
    usleep(1000);
  }
  record("await\n");
  pending[slot].event = NULL;
  if (pending[slot].arrived) {
    memcpy(pending[slot].destination, pending[slot].arrived, pending[slot].size);
    free(pending[slot].arrived);
  } else if (!error && setting("MOCK_FULL", 0)) {
    return (PJRT_Error *)full;
  }
  return error;
}

static void error_destroy(PJRT_Error_Destroy_Args *args) {
  if ((void *)args->error != full) {
    real->PJRT_Error_Destroy(args);
  }
}

static void error_message(PJRT_Error_Message_Args *args) {
  args->message = full;
  args->message_size = strlen(full);
  if ((void *)args->error != full) {
    real->PJRT_Error_Message(args);
  }
}

static PJRT_Error *error_code(PJRT_Error_GetCode_Args *args) {
  args->code = PJRT_Error_Code_RESOURCE_EXHAUSTED;
  return (void *)args->error == full ? NULL : real->PJRT_Error_GetCode(args);
}

#ifdef GPU
static PJRT_Error *platform_name(PJRT_Client_PlatformName_Args *args) {
  args->platform_name = "cuda";
  args->platform_name_size = 4;
  return NULL;
}

int cuInit(unsigned flags) {
  (void)flags;
  return setting("MOCK_INIT_ERROR", setting("MOCK_CARDS", 1) == 0 ? 100 : 0);
}

int cuDriverGetVersion(int *version) {
  *version = setting("MOCK_DRIVER", 12080);
  return 0;
}

int cuDeviceGetCount(int *count) {
  *count = setting("MOCK_CARDS", 1);
  return 0;
}
#endif

const PJRT_Api *GetPjrtApi(void) {
  if (real) {
    return &api;
  }
  real = ((const PJRT_Api *(*)(void))dlsym(dlopen(REAL, RTLD_NOW), "GetPjrtApi"))();
  memcpy(&api, real, real->struct_size < sizeof api ? real->struct_size : sizeof api);
  api.PJRT_Plugin_Initialize = initialize;
  api.PJRT_Client_Create = create;
  api.PJRT_Client_Destroy = destroy;
  api.PJRT_Client_Compile = compile;
  api.PJRT_Client_BufferFromHostBuffer = upload;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.PJRT_Buffer_ToHostBuffer = download;
  api.PJRT_Event_Await = await;
  api.PJRT_Error_Destroy = error_destroy;
  api.PJRT_Error_Message = error_message;
  api.PJRT_Error_GetCode = error_code;
#ifdef GPU
  static PJRT_Extension_Base custom_calls = {sizeof custom_calls,
                                             PJRT_Extension_Type_Gpu_Custom_Call, NULL};
  api.extension_start = &custom_calls;
  api.PJRT_Client_PlatformName = platform_name;
#endif
  return &api;
}
