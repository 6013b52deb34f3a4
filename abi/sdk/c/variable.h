// Variables, slots and their initializers.
#pragma once

#include "record.h"

// State that the host keeps between steps. The zero value is none.
typedef struct {
  th_handle handle;
} th_variable;

// A variable's starting value. Random ones depend only on the job's seed and the variable's name.
// The zero value is TH_ZEROS.
typedef struct {
  const char *name;
  th_value options;
  th_tensor value;
} th_initializer;

#define TH_ZEROS ((th_initializer){.name = "zeros"})
#define TH_ONES ((th_initializer){.name = "ones"})
#define TH_GLOROT_UNIFORM ((th_initializer){.name = "glorot_uniform"})
#define TH_GLOROT_NORMAL ((th_initializer){.name = "glorot_normal"})
#define TH_HE_UNIFORM ((th_initializer){.name = "he_uniform"})
#define TH_HE_NORMAL ((th_initializer){.name = "he_normal"})
#define TH_INITIALIZER(kind, ...) \
  ((th_initializer){.name = (kind), .options = TH_RECORD(__VA_ARGS__)})
#define TH_CONSTANT(number) TH_INITIALIZER("constant", {"value", TH_FLOAT(number)})
#define TH_UNIFORM(low, high) \
  TH_INITIALIZER("uniform", {"minval", TH_FLOAT(low)}, {"maxval", TH_FLOAT(high)})
#define TH_NORMAL(mean, stddev) \
  TH_INITIALIZER("normal", {"mean", TH_FLOAT(mean)}, {"stddev", TH_FLOAT(stddev)})
#define TH_TRUNCATED_NORMAL(mean, stddev) \
  TH_INITIALIZER("truncated_normal", {"mean", TH_FLOAT(mean)}, {"stddev", TH_FLOAT(stddev)})
// A matrix [-1, last axis] whose rows or columns are orthogonal and have the length gain.
#define TH_ORTHOGONAL(gain) TH_INITIALIZER("orthogonal", {"gain", TH_FLOAT(gain)})

// Starts as a tensor of constants, random numbers and other variables. The host evaluates it once,
// after train.init, so a slot can start as a copy of its weight.
#define TH_FROM(tensor) ((th_initializer){.value = (tensor)})

// The zero value describes a trainable float32 scalar that starts at 0.
typedef struct {
  th_ints shape;
  th_dtype dtype;
  th_initializer initializer;
  // The coefficients of a regularizer.
  double l1, l2;
  // Keeps the optimizer away. Integer and replica-local variables always do.
  bool untrainable;
  th_strings collections;
  // Gives each replica its own copy, which it writes with no communication.
  bool replica_local;
  th_aggregation aggregation;
  // A variable whose placement this one follows.
  th_variable colocate_with;
  // Keeps the variable whole even if its layer has partitions.
  bool unpartitioned;
} th_variable_spec;

// The component's variable of that name, which is created if it is new.
th_variable th_create_variable(const char *name, th_variable_spec spec);

// The value of a trainable float32 variable, which is created if it is new.
th_tensor th_weight(const char *name, th_initializer initializer, th_ints shape);

// An optimizer's state for v, with v's placement and its shape or another, created if it is new.
th_variable th_slot(th_variable v, const char *name, th_initializer initializer);
th_variable th_slot_shaped(th_variable v, const char *name, th_initializer initializer,
                           th_ints shape);

// A snapshot of the value, in the variable's own dtype.
th_tensor th_read(th_variable v);

// Writes convert the value to the variable's dtype, take effect in program order, carry no
// gradient, and return the new value. A write to a mirrored variable in the replica context is
// first aggregated the variable's way. After th_merge_call, a write to a replica-local variable
// returns no tensor; call th_read for its aggregate.
th_tensor th_assign(th_variable v, th_tensor value);
th_tensor th_assign_add(th_variable v, th_tensor value);
th_tensor th_assign_sub(th_variable v, th_tensor value);

// Takes v a fraction rate of the way to target: a step of an exponential moving average.
th_tensor th_move_toward(th_variable v, th_tensor target, double rate);

// These write the rows at indices, and apply repeated indices in order.
th_tensor th_scatter_update(th_variable v, th_tensor indices, th_tensor rows);
th_tensor th_scatter_add(th_variable v, th_tensor indices, th_tensor rows);
th_tensor th_scatter_sub(th_variable v, th_tensor indices, th_tensor rows);
th_tensor th_scatter_mul(th_variable v, th_tensor indices, th_tensor rows);
th_tensor th_scatter_div(th_variable v, th_tensor indices, th_tensor rows);
th_tensor th_scatter_min(th_variable v, th_tensor indices, th_tensor rows);
th_tensor th_scatter_max(th_variable v, th_tensor indices, th_tensor rows);
