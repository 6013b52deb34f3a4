// "Group Normalization" (Wu and He, 2018), with the options and variables of Keras.
#include "trainhost.h"

static th_tensor forward(th_record options, th_tensor x) {
  th_ints shape = th_shape(x);
  int64_t rank = th_rank(x);
  int64_t given = th_get_int(options, "axis");
  int64_t axis = given < 0 ? given + rank : given;
  if (axis < 1 || axis >= rank) {
    th_fail("axis %lld is not one after the batch axis of an input of rank %lld", given, rank);
  }
  int64_t channels = shape.at[axis];
  int64_t groups = th_get_int(options, "groups");
  if (channels % groups != 0) {
    th_fail("%lld groups do not divide %lld channels; set groups to a divisor", groups, channels);
  }
  int64_t batch = shape.at[0];
  int64_t before = th_product((th_ints){shape.at + 1, axis - 1});
  int64_t after = th_product((th_ints){shape.at + axis + 1, rank - axis - 1});

  // Everything is float32, because a variance can overflow 16 bits.
  th_tensor y = th_cast(x, TH_DTYPE_FLOAT32);
  y = th_reshape(y, TH_SHAPE(batch, before, groups, channels / groups * after));
  th_statistics group = th_moments(y, TH_AXES(1, 3));
  th_tensor variance = th_shift(group.variance, th_get_float(options, "epsilon"));
  y = th_mul(th_sub(y, group.mean), th_rsqrt(variance));

  y = th_reshape(y, TH_SHAPE(batch, before, channels, after));
  th_ints column = TH_SHAPE(channels, 1);
  if (th_get_bool(options, "scale")) {
    y = th_mul(y, th_reshape(th_weight("gamma", TH_ONES, TH_SHAPE(channels)), column));
  }
  if (th_get_bool(options, "center")) {
    y = th_add(y, th_reshape(th_weight("beta", TH_ZEROS, TH_SHAPE(channels)), column));
  }
  return th_cast(th_reshape(y, shape), th_dtype_of(x));
}

static const th_component group_norm = {
    .name = "group_norm",
    .doc = "gamma (x - mean) / sqrt(variance + epsilon) + beta, for each row's groups of channels.",
    .options = TH_OPTIONS(
        {
            .name = "groups",
            .doc = "How many groups the channels form.",
            .type = TH_TYPE_INT,
            .preset = TH_INT(32),
            .min = TH_INT(1),
            .example = TH_INT(2),
        },
        {
            .name = "axis",
            .doc = "The axis of the channels.",
            .type = TH_TYPE_INT,
            .preset = TH_INT(-1),
        },
        {
            .name = "epsilon",
            .doc = "Added to the variance.",
            .type = TH_TYPE_FLOAT,
            .preset = TH_FLOAT(0.001),
            .above = TH_FLOAT(0),
        },
        {
            .name = "center",
            .doc = "Whether to add the variable beta.",
            .type = TH_TYPE_BOOL,
            .preset = TH_BOOL(true),
        },
        {
            .name = "scale",
            .doc = "Whether to multiply by the variable gamma.",
            .type = TH_TYPE_BOOL,
            .preset = TH_BOOL(true),
        }),
    .inputs = TH_INPUTS({.name = "x", .shape = TH_SHAPE(2, 3, 4)}),
    .variables = TH_NAMES("gamma", "beta"),
    .forward = forward,
};

TH_EXPORT(&group_norm);
