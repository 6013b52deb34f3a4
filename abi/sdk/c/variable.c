#include "internal.h"

static th_record new_spec(th_initializer initializer, th_ints shape) {
  th_record spec = th_new_record(TH_RECORD({"shape", TH_INTS_OF(shape)},
                                           {"initializer", TH_STRING(initializer.name)},
                                           {"initializer_options", initializer.options}));
  th_put_handle(spec, "initial_value", initializer.value.handle);
  return spec;
}

th_variable th_create_variable(const char *name, th_variable_spec spec) {
  th_record record = new_spec(spec.initializer, spec.shape);
  th_put(record, "dtype", spec.dtype ? TH_INT(spec.dtype) : TH_NONE);
  th_put(record, "l1", TH_FLOAT(spec.l1));
  th_put(record, "l2", TH_FLOAT(spec.l2));
  th_put(record, "trainable", spec.untrainable ? TH_BOOL(false) : TH_NONE);
  th_put(record, "collections", (th_value){TH_TYPE_STRINGS, .strings = spec.collections});
  th_put(record, "synchronization", spec.replica_local ? TH_STRING("replica_local") : TH_NONE);
  th_put(record, "aggregation", TH_INT(spec.aggregation));
  th_put(record, "partitionable", TH_BOOL(!spec.unpartitioned));
  th_put_handle(record, "colocate_with", spec.colocate_with.handle);
  return (th_variable){th_raw_create_variable(TEXT(name), record.handle)};
}

th_tensor th_weight(const char *name, th_initializer initializer, th_ints shape) {
  return th_read(
      th_create_variable(name, (th_variable_spec){.shape = shape, .initializer = initializer}));
}

th_variable th_slot(th_variable v, const char *name, th_initializer initializer) {
  return th_slot_shaped(v, name, initializer, th_shape(v));
}

th_variable th_slot_shaped(th_variable v, const char *name, th_initializer initializer,
                           th_ints shape) {
  return (th_variable){
      th_raw_create_slot(v.handle, TEXT(name), new_spec(initializer, shape).handle)};
}

th_tensor th_read(th_variable v) { return (th_tensor){th_raw_read_variable(v.handle)}; }

// Whether a write should return the new value. Reading a replica-local variable in the
// cross-replica context takes a collective, so there the caller has to ask with th_read.
static bool read_back(th_variable v) { return !th_in_cross_replica_context() || th_is_mirrored(v); }

#define ASSIGNMENT(write) \
  th_tensor th_##write(th_variable v, th_tensor value) { \
    return (th_tensor){th_raw_##write(v.handle, value.handle, read_back(v))}; \
  }
#define SCATTER(write) \
  th_tensor th_##write(th_variable v, th_tensor indices, th_tensor rows) { \
    return (th_tensor){th_raw_##write(v.handle, indices.handle, rows.handle, read_back(v))}; \
  }

ASSIGNMENT(assign)
ASSIGNMENT(assign_add)
ASSIGNMENT(assign_sub)
SCATTER(scatter_update)
SCATTER(scatter_add)
SCATTER(scatter_sub)
SCATTER(scatter_mul)
SCATTER(scatter_div)
SCATTER(scatter_min)
SCATTER(scatter_max)

th_tensor th_move_toward(th_variable v, th_tensor target, double rate) {
  return th_assign_sub(v, th_scale(th_sub(th_read(v), target), rate));
}
