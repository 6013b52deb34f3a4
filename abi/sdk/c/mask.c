#include "internal.h"

th_tensor th_mask_of(th_tensor x) { return (th_tensor){th_raw_mask_of(x.handle)}; }

th_tensor th_with_mask(th_tensor x, th_tensor mask) {
  return (th_tensor){th_raw_with_mask(x.handle, mask.handle)};
}

th_split th_split_mask(th_tensor x) {
  return (th_split){th_with_mask(x, TH_NO_TENSOR), th_mask_of(x)};
}

th_tensor th_fill_masked(th_tensor x, th_tensor mask, double value) {
  return th_exists(mask) ? th_select(th_expand_to(mask, th_rank(x)), x, th_scalar(value)) : x;
}

th_tensor th_expand_to(th_tensor x, int rank) {
  int own = th_rank(x);
  if (own >= rank) {
    return x;
  }
  int64_t *shape = th_alloc(rank, sizeof *shape);
  for (int axis = 0; axis < rank; axis++) {
    shape[axis] = axis < own ? th_dim(x, axis) : 1;
  }
  return th_reshape(x, (th_ints){shape, rank});
}
