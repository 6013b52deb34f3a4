// The C SDK for trainhost plugins.
//
// A component is a th_component: its description as data, and functions that state its mathematics
// on th_tensor handles. The host calls them once per input shape and replays the recorded graph
// natively, so they never loop over numbers.
//
//   static th_tensor forward(th_record options, th_tensor x) {
//     return th_scale(x, th_get_float(options, "factor"));
//   }
//
//   static const th_component scale = {
//       .name = "scale",
//       .doc = "Multiplies by a constant.",
//       .options = TH_OPTIONS({.name = "factor", .type = TH_TYPE_FLOAT, .preset = TH_FLOAT(2)}),
//       .forward = forward,
//   };
//
//   TH_EXPORT(&scale);
//
// Nothing here returns an error. A wrong call stops the plugin, and the host tells the user what
// was wrong. Handles, and the memory that the SDK returns, are valid until the function that the
// host called returns. Nothing is freed by hand, and all lasting state belongs in variables.
//
// Plugins are freestanding: there is no libc. The compiler's own headers, such as wasm_simd128.h,
// and builtins that need no library, such as __builtin_memcpy and __builtin_sqrtf, work.
#pragma once

#include "architecture.h"
#include "base.h"
#include "component.h"
#include "gguf.h"
#include "kernel.h"
#include "loops.h"
#include "mask.h"
#include "method.h"
#include "ops.h"
#include "record.h"
#include "scopes.h"
#include "tensor.h"
#include "variable.h"
